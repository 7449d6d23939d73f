// Who approves when nothing is set, and how a pause ends where only the person does.
import assert from "node:assert/strict";
import { scene } from "./support/scene.ts";
import { eventually } from "./support/wait.ts";

const UNSET = { MINI_COMET_CONFIRM: "" };
const SHOP =
  `<button onclick="did('order')">Place order</button><button>Look</button><input type=password aria-label=Key>`;
const confirmed = { selector_or_text: "Place order", confirm: true };

scene("defaults: a fresh browser trusts the agent until the person types a password, and says so once", async (s) => {
  const person = await s.person();
  await s.start(UNSET);
  const { ask, confirm } = await s.ok("status");
  assert.deepEqual([ask, confirm], ["basic", "agent"]);
  const url = await s.open(SHOP);
  await s.type("Key", "the agent's own");
  await s.ok("click", confirmed);
  s.saw("order");
  s.file("home/.minicomet/secrets.json", JSON.stringify({ [new URL(url).origin]: { key: "heron-Quilt-31" } }));
  assert.match((await s.type("Key", "{{secret:key}}")).warning, /changes.*only the human/);
  assert.equal((await s.ok("status")).warning, undefined);
  assert.match((await s.pauses("click", confirmed)).hint, /MINI_COMET_CONFIRM.*MINI_COMET_TRUSTED_ORIGINS/);
  await s.ok("resume");
  await s.pauses("evaluate", { expression: "btoa(document.querySelector('input').value)" });
  s.saw();
  await s.start({ ...UNSET, MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: person.cdpUrl });
  const theirs = await s.ok("status");
  assert.deepEqual([theirs.ask, theirs.confirm], ["changes", "human"]);
});

scene("defaults: resume in chat works once the person has acted, but never after their STOP", async (s) => {
  const person = await s.attach(UNSET);
  const url = await s.open(SHOP);
  await s.pauses("click", confirmed);
  await s.pauses("resume");
  await person.press(url, "Look");
  await eventually(async () => (await s.call("resume")).resumed);
  await s.pauses("click", confirmed);
  await person.press(url, "Resume");
  await s.ok("status", { wait_ms: 5_000 });
  await person.press(url, "STOP");
  await eventually(async () => (await s.call("status")).paused);
  // A pause of the agent's own must not take the place of theirs.
  await s.pauses("request_human", { reason: "Please look" });
  await person.press(url, "Look");
  assert.match((await s.pauses("resume")).reason, /STOP/);
  s.saw();
});

scene("defaults: a trusted key event without a key, as autofill sends, is not the person", async (s) => {
  const person = await s.attach(UNSET);
  const url = await s.open(SHOP);
  await s.pauses("click", "Place order");
  const cdp = await (await person.tab(url)).createCDPSession();
  await cdp.send("Input.dispatchKeyEvent", { type: "rawKeyDown" });
  await s.pauses("resume");
});
