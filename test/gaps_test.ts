// Whatever a result leaves out, it says; and `changes` leads with what matters.
import assert from "node:assert/strict";
import type { Json } from "./support/host.ts";
import { scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { sleep } from "./support/wait.ts";

const times = (count: number, each: (n: number) => string) => Array.from({ length: count }, (_, n) => each(n)).join("");
const names = (items: Json[]) => items.map((item) => item.name);

scene("gaps: a virtual list, a canvas and a page that draws nothing are named, and a plain pane is not", async (s) => {
  const hintOf = async (page: string) => (await s.open(page), (await s.ok("get_page_text")).hint);
  const pane = (height: string) =>
    `<div style="height:100px;overflow:auto"><div style="height:${height}">${
      times(12, (n) => `<div>Entry ${n}</div>`)
    }</div></div>`;
  assert.match(await hintOf(pane("9000px")), /only the lines in view/);
  assert.equal(await hintOf(pane("auto")), undefined);
  assert.match(await hintOf(`<p>Chart</p><canvas width=600 height=300></canvas>`), /canvas/);
  assert.match(await hintOf(`<div id=app></div><script src=/missing.js></script>`), /script did not run/);
});

scene("gaps: a busy frame is said to be left out, and is not taken for gone", async (s) => {
  const inner = s.site.page(
    `<p>Working</p><script>onmessage = () => { for (const end = Date.now() + 7000; Date.now() < end;); }</script>`,
    "localhost",
  );
  await s.open(`<p>Outer</p><iframe src="${inner}"></iframe>`);
  await s.ok("wait_for", "Working");
  await s.js("void setTimeout(() => frames[0].postMessage(0, '*'), 600)");
  await sleep(900);
  assert.match((await s.ok("get_page_text")).hint, /frame is too busy/);
  await s.fails("wait_for", { selector_or_text: "Working", state: "hidden", timeout_ms: 200 }, /still not hidden/);
});

scene("gaps: a streaming document is read as far as it has come", async (s) => {
  const start = new TextEncoder().encode(`<!doctype html><p>Compiling</p>${" ".repeat(2_000)}`);
  const url = s.site.serve(
    "/log",
    () =>
      new Response(new ReadableStream({ start: (c) => c.enqueue(start) }), {
        headers: { "content-type": "text/html" },
      }),
  );
  const { changes, pending } = await s.ok("open_url", { url });
  assert.deepEqual([changes.text, pending], ["Compiling", "the document is still arriving"]);
});

scene(
  "gaps: controls that only a listener, a tabindex or a cursor marks are listed; their holders are not",
  async (s) => {
    await s.open(`<style>i { display:inline-block;width:16px;height:16px } .pin:hover { cursor:pointer }</style>
    <div id=all><p>Post <i class=flag></i> <i class=pin></i> <i class=plain></i> <span tabindex=0>More</span></p><button>Real</button></div>
    <script>for (const el of [all, document.querySelector(".flag")]) el.addEventListener("click", () => {})</script>`);
    assert.deepEqual((await s.items()).map((item) => item.name || item.class), ["flag", "pin", "More", "Real"]);
  },
);

scene("gaps: a closed root on a built-in element of a large page", async (s) => {
  await s.open(
    `${
      times(900, (n) => `<p>Line ${n}</p>`)
    }<div id=d>Light</div><script>d.attachShadow({ mode: "closed" }).innerHTML = "Inside"</script>`,
  );
  assert.match(await s.text({ query: "Inside" }), /Inside/);
});

scene("changes: the action's outcome before tickers, a field that was filled in, and what has gone", async (s) => {
  await s.open(
    `<div id=feed>${times(20, () => "<p style=margin:0></p>")}</div><p id=old>Draft 7</p><input id=to aria-label=To>
    <button onclick="old.remove(); to.value = 'Ghent'; setTimeout(() => out.innerText = 'Route found', 200)">Plan</button><p id=out></p>
    <script>setInterval(() => [...feed.children].forEach((p) => p.innerText = "A price that keeps moving " + Math.random()), 50)</script>`,
  );
  await sleep(400);
  const { text, gone, controls } = (await s.ok("click", "Plan")).changes;
  assert.match(text, /^Route found/);
  assert.deepEqual([gone, controls.map((item: Json) => item.value)], ["Draft 7", ["Ghent"]]);
});

scene("changes: after a navigation the form comes first, and a menu that was shown is not shown again", async (s) => {
  const menu = `<nav>${times(6, (n) => `<a href=/m${n}>Menu ${"ABCDEF"[n]}</a> `)}</nav>`;
  const url = s.site.serve("/home", () => html(`${menu}<main><a href=/new>New boat</a></main>`));
  s.site.serve("/new", () => html(`${menu}<main><input aria-label=Name></main>`));
  const first = (await s.ok("open_url", { url })).changes;
  assert.deepEqual(names(first.controls).slice(0, 2), ["New boat", "Menu A"]);
  const { controls, more } = (await s.ok("click", "New boat")).changes;
  assert.deepEqual([names(controls), more], [["Name"], 6]);
});

scene("within: a section, a row, a selector and a frame; also in a batch", async (s) => {
  await s.open(
    `<a href=#b>Crew</a><h2>Boats</h2><table><tr><td>Heron<td>9 m<tr><td>Tern<td>7 m</table><h2 id=b>Crew</h2><p>Two hands</p>
    <button>Hire</button><iframe srcdoc="Roster"></iframe><h2>End</h2><input type=file aria-label=Chart onchange="did(files[0].name)">`,
  );
  assert.equal(await s.text({ within: "Crew" }), "Crew\nTwo hands\nHire\nRoster");
  assert.equal(await s.text({ within: "Tern" }), "Tern\t7 m");
  assert.match(await s.text({ within: "Boats", format: "markdown" }), /^## Boats\n\n\| Heron[^]*7 m \|$/);
  assert.deepEqual(names(await s.items({ within: "Crew" })), ["Hire"]);
  await s.fails("get_page_text", { within: "Cargo" }, /given as within/);
  const steps = [{ action: "read", within: "css=p" }, {
    action: "upload",
    selector_or_text: "Chart",
    paths: [s.file("c.txt", "c")],
  }];
  assert.deepEqual((await s.ok("batch", { steps })).reads, ["Two hands"]);
  s.saw("c.txt");
});

scene("reading: indentation, formulas, pictures, and files in their own encodings", async (s) => {
  await s.open(`<div style="font-family:monospace"><div>if x:</div><div>&nbsp;&nbsp;y</div></div>
    <p>Area <math><msup><mi>r</mi><mn>2</mn></msup></math> <img alt="a circle" width=9 height=9></p>`);
  assert.match(await s.text(), /if x:\n {2}y/);
  const editor =
    `<div aria-hidden=true style="font-family:monospace"><div><div>1</div></div><div>n = <span>7</span></div></div>`;
  assert.equal((await s.ok("open_and_read_url", { url: s.site.page(editor), format: "text" })).text, "n = 7");
  assert.match(await s.text({ format: "markdown" }), /Area \$r\^\{2\}\$ !\[a circle\]/);
  const codes = [..."Zürich"].map((character) => character.charCodeAt(0));
  for (const body of [new Uint16Array([0xfeff, ...codes]), new TextEncoder().encode("Zürich")]) {
    const url = s.site.serve("/list", () => new Response(body, { headers: { "content-type": "text/plain" } }));
    assert.equal((await s.ok("open_and_read_url", { url })).text, "Zürich");
  }
  const latin = (type: string) => ({
    url: s.site.serve("/list", () => new Response(new Uint8Array(codes), { headers: { "content-type": type } })),
  });
  assert.equal((await s.ok("open_and_read_url", latin("text/csv; charset=iso-8859-1"))).text, "Zürich");
  assert.match((await s.ok("open_and_read_url", latin("text/csv"))).hint, /not UTF-8/);
});
