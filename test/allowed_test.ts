// Always allow, its file and its command; and the card's words.
import assert from "node:assert/strict";
import { api } from "./support/api.ts";
import { ROOT } from "./support/host.ts";
import { scene } from "./support/scene.ts";
import { eventually } from "./support/wait.ts";

const UNSET = { MINI_COMET_CONFIRM: "" };
const row = (name: string, words: string, path: string, method = "POST") =>
  `<li>${name} <button onclick="fetch('/api/${path}', { method: '${method}' })">${words}</button></li>`;
const click = (selector_or_text: string, within: string) => ({ selector_or_text, within });

scene("always allow: is for these words and this route, whether the gate or the guard has held the step", async (s) => {
  api(s);
  const person = await s.attach(UNSET);
  for (const [words, method] of [["Rotate", "POST"], ["Delete", "DELETE"]]) {
    const url = await s.open(
      row("Oak", words, "notes/1", method) + row("Elm", words, "notes/22", method) +
        row("Kim", words, "users/3", method),
    );
    await s.pauses("click", click(words, "Oak"));
    await person.press(url, "Always allow");
    assert.equal((await s.ok("status", { wait_ms: 5_000 })).answer, "allowed");
    await s.ok("click", click(words, "Oak"));
    await s.ok("click", click(words, "Elm"));
    await s.pauses("click", click(words, "Kim"));
    await person.press(url, "Don't allow");
    await s.ok("status", { wait_ms: 5_000 });
    s.saw(`${method} /api/notes/1`, `${method} /api/notes/22`);
  }
  assert.equal(Deno.statSync(`${s.dir}/home/.minicomet/allowed.json`).mode! & 0o777, 0o600);
  assert.match(
    (await s.command(["allowed"])).all,
    /1\. "Rotate".*\n.*POST .*notes\/\*\n2\. "Delete".*\n.*DELETE .*notes\/\*\n$/,
  );
  assert.match(
    (await s.command(["log"])).all,
    /always allowed by you \("Rotate" on[^]*always allowed by you \("Delete" on/,
  );
  assert.match((await s.command(["allowed", "remove", "3"])).all, /no allowance 3/);
  assert.equal((await s.command(["allowed", "remove", "2"])).code, 0);
  await s.pauses("click", click("Delete", "Elm"));
});

scene("always allow: is not offered for money, a login, access or a large loss", async (s) => {
  const person = await s.attach(UNSET);
  for (const words of ["Pay now", "Sign in", "Add member", "Delete repository", "Enter"]) {
    const url = await s.open(`<button>${words}</button><form><input id=name><input type=password></form>`);
    if (words === "Enter") await s.ok("click", "#name");
    await (words === "Enter" ? s.pauses("press", { key: words }) : s.pauses("click", words));
    await person.findButton(url, "Allow once");
    assert.doesNotMatch(await person.hears(url), /Always allow/, words);
    await person.press(url, "Resume");
    await s.ok("status", { wait_ms: 5_000 });
  }
});

scene("always allow: the first format still opens, and a faulty file allows nothing and stays as it is", async (s) => {
  api(s);
  const person = await s.attach(UNSET);
  const url = await s.open(row("Oak", "Rotate", "notes/1"));
  const stored = Deno.readTextFileSync(`${ROOT}fixtures/stored/allowed-1.json`).replace(
    "http://127.0.0.1:1",
    new URL(url).origin,
  );
  s.file("home/.minicomet/allowed.json", `\ufeff${stored}`);
  await s.ok("click", "Rotate");
  s.saw("POST /api/notes/1");
  const faulty = stored.replace(/\]\n\}/, ",]\n}"), path = s.file("home/.minicomet/allowed.json", faulty);
  assert.match(
    (await s.pauses("click", "Rotate")).warning,
    /allowed\.json is not valid JSON at line \d+.*after a comma/,
  );
  await person.press(url, "Always allow");
  await s.ok("status", { wait_ms: 5_000 });
  assert.equal((await s.command(["allowed"])).code, 1);
  assert.equal(Deno.readTextFileSync(path), faulty);
});

scene("card: leads with a question that names the thing, and shows no menu or paging", async (s) => {
  const person = await s.attach();
  const pages = {
    "Delete Linen thread\\?":
      `<table><tr><td>17<td><a href=/t>Linen thread</a><td><button>Edit</button><button id=go>Delete</button></table>`,
    "Delete Brass hinge\\?.*Sku: H2":
      `<nav><h2>Home</h2></nav><h1>Brass hinge</h1><form><label>Sku: <input value=H2></label>
      <div class=pagination>Page 1 of 9</div><button id=go>Delete</button></form>`,
    "Remove the shelf\\? Answer: Yes": `<dialog open><p>Remove the shelf?</p><button id=go>Yes</button></dialog>`,
    "Place order, for \\$12\\?": `<form><p>Total $12</p><button id=go>Place order</button></form>`,
  };
  for (const [question, page] of Object.entries(pages)) {
    const url = await s.open(page);
    const { reason } = await s.pauses("click", "#go");
    assert.match(reason, new RegExp(`^${question}`));
    assert.doesNotMatch(reason, /Home|Page 1|Edit|::/);
    await eventually(async () => /Resume \(allows nothing\)/.test(await person.hears(url)));
    await s.ok("resume");
  }
  await s.open(`<p>Notes \u202eexe.txt <button id=go>Delete \u202enow</button>`);
  assert.doesNotMatch((await s.pauses("click", "#go")).reason.split("Site:")[0], /\u202e/);
});

scene("always allow: a thing's name is an id and a route's name is none; an earlier refusal is over", async (s) => {
  api(s);
  const person = await s.attach(UNSET);
  const paths = { Oak: "s3-buckets/oak/turn", Elm: "s3-buckets/elm/turn", Ash: "ec2-instances/ash/turn" };
  const url = await s.open(Object.entries(paths).map(([name, path]) => row(name, "Rotate", path)).join(""));
  for (const answer of ["Don't allow", "Always allow"]) {
    await s.pauses("click", click("Rotate", "Oak"));
    await person.press(url, answer);
    await s.ok("status", { wait_ms: 5_000 });
  }
  for (const name of ["Oak", "Oak", "Elm"]) await s.ok("click", click("Rotate", name));
  await s.pauses("click", click("Rotate", "Ash"));
  s.saw(...[paths.Oak, paths.Oak, paths.Elm].map((path) => `POST /api/${path}`));
});

scene("always allow: covers the confirmation each time, also where the page shows the same dialog again", async (s) => {
  api(s);
  const person = await s.attach(UNSET);
  const url = await s.open(
    `${["Oak", "Elm"].map((name) => `<li>${name} <button onclick="ask.showModal()">Delete</button></li>`).join("")}
    <dialog id=ask><p>Delete this note?</p><button onclick="fetch('/api/1', { method: 'DELETE' }); ask.close()">Yes</button></dialog>`,
  );
  await s.pauses("click", click("Delete", "Oak"));
  await person.press(url, "Always allow");
  await s.ok("status", { wait_ms: 5_000 });
  for (const name of ["Oak", "Elm"]) {
    await s.ok("click", click("Delete", name));
    await s.ok("click", "Yes");
  }
  s.saw("DELETE /api/1", "DELETE /api/1");
});
