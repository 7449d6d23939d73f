// The journal, and the command that prints it.
import assert from "node:assert/strict";
import { ROOT } from "./support/host.ts";
import { type Scene, scene } from "./support/scene.ts";

const FOLDER = "home/.minicomet/journal";
const files = (s: Scene) => [...Deno.readDirSync(`${s.dir}/${FOLDER}`)].map(({ name }) => `${s.dir}/${FOLDER}/${name}`);

scene("journal: calls, pauses and who allowed what; no typed text and no page text", async (s) => {
  s.site.serve("/orders", () => new Response());
  const person = await s.attach();
  const url = await s.open(
    `<p>Private memo</p><hr><p><input aria-label=Note></p><p><button onclick="fetch('/orders', { method: 'POST' })">Pay now</button>`,
  );
  await s.type("Note", "typed words");
  await s.text();
  await s.pauses("click", "Pay now");
  await person.press(url, "Allow once");
  await s.ok("status", { wait_ms: 5_000 });
  await s.ok("click", "Pay now");
  s.host.process.kill("SIGKILL");
  const [path] = files(s);
  assert.equal(Deno.statSync(path).mode! & 0o777, 0o600);
  assert.doesNotMatch(Deno.readTextFileSync(path), /memo|typed words/);
  assert.match(
    (await s.command(["log"])).stdout,
    /Type into Note[^]*PAUSED at Click Pay now[^]*You answered: allowed[^]*allowed by you[^]*sent POST \/orders 200/,
  );
});

scene(
  "journal: the stored sample prints, with a half-written line and escapes in it; a newer one is named",
  async (s) => {
    const sample = Deno.readTextFileSync(`${ROOT}fixtures/stored/journal-1.jsonl`);
    s.file(
      `${FOLDER}/1.jsonl`,
      `\ufeff${sample.replaceAll("Add to cart", "Add\\u001b[2J to cart").replaceAll("\n", "\r\n")}{"time":"20`,
    );
    s.file(`${FOLDER}/2.jsonl`, `{"version":99}\n`);
    const { code, stdout } = await s.command(["log"]);
    assert.equal(code, 0);
    assert.match(
      stdout,
      /Add \[2J to cart[^]*PAUSED at Click Place order \(\$149\)[^]*agent's word[^]*POST \/orders 200[^]*2\.jsonl is from a newer/,
    );
  },
);

scene("journal: an approved step is noted once, though it is gated before its tab opens and after", async (s) => {
  const url = `${s.site.page("<p>Gone")}?action=delete`;
  await s.start({ MINI_COMET_ASK: "careful" });
  await s.pauses("new_tab", { url });
  await s.ok("resume");
  await s.ok("new_tab", { url, confirm: true });
  assert.equal(Deno.readTextFileSync(files(s)[0]).match(/"pass"/g)?.length, 1);
});

scene("journal: old files go, and a run stops at 20 MB and says so", async (s) => {
  Deno.utimeSync(s.file(`${FOLDER}/old.jsonl`, ""), 0, 0);
  const host = await s.start();
  // Each of these is refused before it needs a browser, and is journaled with its target and its address.
  const args = {
    selector_or_text: "的".repeat(300),
    url: `https://a.example/${"的".repeat(300)}`,
    state: "的".repeat(60),
  };
  let replies: { text: string }[] = [];
  for (let round = 0; round < 40 && !replies.some(({ text }) => /20 MB/.test(text)); round++) {
    replies = await Promise.all(Array.from({ length: 500 }, () => host.call("browser_wait_for", args)));
  }
  assert.ok(replies.some(({ text }) => /20 MB/.test(text)));
  const [path, other] = files(s);
  assert.ok(!other && Deno.statSync(path).size <= 20_000_000);
  assert.match(Deno.readTextFileSync(path).slice(-80), /"event":"full"/);
});

scene("journal: while it cannot be written each result says so, and log shows the gap", async (s) => {
  const obstacle = s.file("home/.minicomet/journal", "");
  for (let n = 0; n < 2; n++) assert.match((await s.ok("status")).warning, /journal cannot be written/);
  Deno.removeSync(obstacle);
  assert.equal((await s.ok("status")).warning, undefined);
  assert.match((await s.command(["log"])).all, /GAP: 2 entries/);
});
