// Flows: saved by one server, run by another or by the replay command.
import assert from "node:assert/strict";
import { ROOT } from "./support/host.ts";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";

const stored = (s: Scene, name: string) =>
  JSON.parse(Deno.readTextFileSync(`${s.dir}/home/.minicomet/flows/${name}.json`));

scene("flows: refs become words that outlast new rows, and dialogs and tabs are kept", async (s) => {
  const boats = ["Heron"];
  const row = (name: string) => `<li>${name} <button onclick="confirm('Sure?') && did('${name}')">Moor</button>`;
  const url = s.site.serve(
    "/boats",
    async () => html(await (await fetch(s.site.page(`<ul>${boats.map(row).join("")}</ul>`))).text()),
  );
  const { changes } = await s.ok("open_url", { url });
  await s.ok("click", changes.controls[0].ref);
  await s.ok("handle_dialog", { accept: true });
  const { index } = await s.ok("new_tab", { url });
  await s.ok("close_tab", { index });
  await s.ok("flow", { action: "save", name: "moor" });
  assert.deepEqual(stored(s, "moor").steps[1], { selector_or_text: "Moor", within: "Heron", action: "click" });
  await s.fails("flow", { action: "save", name: "moor" }, /No step/);
  boats.unshift("Tern");
  await s.start();
  assert.equal((await s.ok("flow", { action: "run", name: "moor" })).done, 5);
  s.saw("Heron", "Heron");
});

scene("flows: the last few start where they began, and keep no password or approval", async (s) => {
  const url = await s.open(
    `<form onsubmit="did(p.value); return false"><input id=p type=password aria-label=Password><button>Sign in</button></form>`,
  );
  await s.type("Password", "first-Secret-1");
  await s.ok("click", { selector_or_text: "Sign in", confirm: true });
  assert.match((await s.ok("flow", { action: "save", name: "in", last: 2 })).hint, /\{\{secret:password\}\}/);
  assert.doesNotMatch(JSON.stringify(stored(s, "in")), /first-Secret|confirm/);
  s.file("home/.minicomet/secrets.json", JSON.stringify({ [new URL(url).origin]: { password: "second-Secret-2" } }));
  assert.equal((await s.command(["replay", "in"])).code, 2);
  await s.start();
  // An approval is for the first step that runs, and no later one.
  assert.equal((await s.pauses("flow", { action: "run", name: "in", confirm: true })).done, 1);
  await s.ok("resume");
  await s.ok("flow", { action: "run", name: "in", from: 1, confirm: true });
  s.saw("first-Secret-1", "second-Secret-2");
});

scene("flows: the stored sample replays; a broken or newer one is named and does not begin", async (s) => {
  const url = s.site.serve("/", () => html(Deno.readTextFileSync(`${ROOT}fixtures/shop.html`)));
  const sample = Deno.readTextFileSync(`${ROOT}fixtures/stored/flow-1.json`).replace("https://example.com/", url);
  const replay = (text: string) => s.command(["replay", s.file("flow.json", text)]);
  const { code, stdout } = await replay(`\ufeff${sample.replaceAll("\n", "\r\n")}`);
  assert.deepEqual([code, stdout.match(/^ok/gm)?.length], [0, 5], stdout);
  const many = JSON.stringify({ version: 1, steps: Array(501).fill({ action: "press", key: "Tab" }) });
  const faults = [[sample.slice(0, 60), /not valid JSON/], [sample.replace(": 1", ": 2"), /newer/], [
    sample.replace('"click"', '"buy"'),
    /steps\[2\]/,
  ], [many, /500/]] as const;
  for (const [text, cause] of faults) {
    const { code, stdout, all } = await replay(text);
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(all, cause);
    assert.match(all, /flow\.json/);
  }
  await s.fails("flow", { action: "run", name: "../flow" }, /no name/);
});

scene("flows: keystrokes across fields keep their Tab, and lose their short code", async (s) => {
  await s.open(`<input aria-label=User autofocus><input type=password aria-label=PIN>`);
  await s.ok("type_into_focused", { text: "crew\t4471" });
  await s.ok("flow", { action: "save", name: "keys", last: 3 });
  assert.deepEqual(stored(s, "keys").steps.map((step: Record<string, string>) => step.key ?? step.text), [
    "crew",
    "Tab",
    "{{secret:password}}",
  ]);
});

scene("flows: one may upload the file that it has just downloaded", async (s) => {
  const file = s.site.serve(
    "/list.csv",
    () => new Response("a,b", { headers: { "content-disposition": "attachment" } }),
  );
  const url = s.site.page(
    `<a href="${file}">List</a><input type=file aria-label=Import onchange="did(files[0].name)">`,
  );
  const steps = [
    { action: "open_url", url },
    { action: "click", selector_or_text: "List" },
    { action: "upload", selector_or_text: "Import", paths: ["~/.minicomet/downloads/list.csv"] },
  ];
  s.file("move.json", JSON.stringify({ version: 1, steps }));
  await s.ok("flow", { action: "run", name: "move.json" });
  s.saw("list.csv");
});
