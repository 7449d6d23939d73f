// Random changes to a large page: each read afterwards is that of a fresh load of the same state.
import assert from "node:assert/strict";
import * as fc from "npm:fast-check@5.0.1";
import { type Scene, scene } from "./support/scene.ts";

const SEED = 1;
const [ROWS, SECTIONS, GROUPS] = [920, 12, 23];

function pageOf(changes: string[], replayed: number): string {
  const times = (length: number, part: (n: number) => string) => Array.from({ length }, (_, n) => part(n)).join("");
  const row = (n: number) =>
    `<tr class=g${n % GROUPS}><td><a href=/boats/${n}>Boat ${n}</a><td>Berth ${n} <i class=g${n % GROUPS}>free</i>`;
  const part = (n: number) =>
    `<section class=g${n % GROUPS}><h3>Part ${n}</h3><div><p>Tide ${n} <i class=g${n % GROUPS}>rising</i></p>
      <ul><li>Rope ${n}<li><button>Look ${n}</button></ul></div></section>`;
  const section = (n: number) => `<section><h2>Dock ${n}</h2>${times(4, (k) => part(4 * n + k))}</section>`;
  const docks = (from: number) => `<div>${times(SECTIONS / 2, (n) => section(from + n))}</div>`;
  return `<title>Harbour</title>
    <style>
      .gone, [data-state=shut] a, .marked + *, .quiet i.g1 { display: none }
      body:has(.flag) .g2 a, body:has(.flag) .g2 button, body:has(.sign) i.g3 { visibility: hidden }
      #only:checked ~ * .g4, body:has(#far:checked) i.g5, #lead.on ~ * .g6 { display: none }
    </style>
    <style id=ruled>.g7 a, .g7 button { visibility: hidden } i.g8 { display: none }</style>
    <style id=switched>.g9 a, .g9 button, i.g9 { visibility: hidden }</style>
    <nav>${times(changes.length, (n) => `<button id=step${n} onclick="changes[${n}]()">Step ${n}</button>`)}</nav>
    <input type=checkbox id=only aria-label=Only><p id=lead>Harbour</p>
    ${docks(0)}<table id=boats>${times(ROWS, row)}</table>${docks(SECTIONS / 2)}
    <p><input type=checkbox id=far aria-label=Far></p>
    <script>
      const pick = (selector, n) => { const all = document.querySelectorAll(selector); return all[n % all.length]; };
      const sheetOf = (text) => { const sheet = new CSSStyleSheet(); sheet.replaceSync(text); return sheet; };
      const changes = [${changes.map((change) => `() => { ${change}; }`).join(",\n")}];
      changes.slice(0, ${replayed}).forEach((change) => change());
    </script>`;
}

/** Each kind of change, as code for a random number. Most keep the height of what they hide, which is harder to notice. */
const KINDS: ((n: number) => string)[] = [
  (n) => `pick("tr", ${n}).insertAdjacentHTML("afterend", "<tr><td><button>New ${n}</button><td>Guest")`,
  (n) => `pick("ul", ${n}).insertAdjacentHTML("beforeend", "<li><a href=/new>Net ${n}</a>")`,
  (n) => `pick("tr", ${n}).remove(); pick("section section", ${n}).remove()`,
  (n) => `pick("td a", ${n}).firstChild.data = "Sold ${n}"; pick("h3", ${n}).textContent = "Quay ${n}"`,
  (n) => `pick("tr", ${n}).classList.add("gone"); pick("h3", ${n}).classList.add("marked")`,
  (n) => `pick("tr", ${n}).dataset.state = "shut"; pick("ul", ${n}).hidden = true`,
  (n) => `${n % 2 ? "document.body" : "boats"}.classList.toggle("quiet")`,
  (n) => `pick("td", ${n}).classList.add("flag")`,
  (n) => `pick("li", ${n}).insertAdjacentHTML("beforeend", "<b class=sign>!</b>")`,
  () => `lead.classList.toggle("on")`,
  (n) => `ruled.sheet.insertRule(".g${10 + n % 6} :is(a, button) { visibility: hidden }", ruled.sheet.cssRules.length)`,
  (n) => `ruled.sheet.deleteRule(${n % 2})`,
  (n) => `document.adoptedStyleSheets = [sheetOf(".g${16 + n % 6} :is(a, button, i) { visibility: hidden }")]`,
  () => "switched.sheet.disabled = true",
  (n) => n % 2 ? "only.click()" : "only.checked = true",
  (n) => n % 2 ? "far.click()" : "far.checked = true",
];

const saved = (format: string) => async (s: Scene) =>
  Deno.readTextFileSync((await s.ok("get_page_text", { format, save_as: "page" })).path);

const READS: Record<string, (s: Scene) => Promise<string>> = {
  "whole text": saved("text"),
  "whole markdown": saved("markdown"),
  "default read": (s) => s.text(),
  "count of controls": async (s) => String((await s.ok("dom_summary", { max_items: 1 })).total),
};

const shuffled = <T>(all: T[]) => fc.shuffledSubarray(all, { minLength: all.length });
const anyStep = fc.record({
  number: fc.nat(9_999),
  by: fc.constantFrom("click", "evaluate"),
  scrolls: fc.constantFrom("never", "never", "before", "after"),
  scroll: fc.record({ direction: fc.constantFrom("down", "down", "up"), pixels: fc.integer({ min: 300, max: 9_000 }) }),
  // One read may bring the next up to date, so each gets its turn at being the first.
  reads: shuffled(Object.keys(READS)),
});
const anyRun = fc.tuple(shuffled(KINDS), fc.array(anyStep, { minLength: KINDS.length, maxLength: KINDS.length }));

/** Compares a few lines from the first that differs, since a diff of the whole is too long to read. */
function assertSame(read: string, fresh: string): void {
  if (read === fresh) return;
  const [lines, freshLines] = [read.split("\n"), fresh.split("\n")];
  const differing = lines.findIndex((line, n) => line !== freshLines[n]);
  const at = differing < 0 ? lines.length : differing;
  assert.deepEqual(lines.slice(at, at + 3), freshLines.slice(at, at + 3));
}

scene("fresh reads: after each random change, a large page reads as a fresh load of that state does", async (s) => {
  const [[kinds, steps]] = await fc.sample(fc.noBias(anyRun), { seed: SEED, numRuns: 1 });
  const changes = kinds.map((kind, n) => kind(steps[n].number));
  const [changing, loading] = [await s.start(), await s.start()];
  s.host = changing;
  await s.open(pageOf(changes, 0));
  assert.ok(await s.js("document.querySelectorAll('*').length") > 3_000);
  await READS["whole text"](s);
  const story: string[] = [];
  for (const [n, { by, scrolls, scroll, reads }] of steps.entries()) {
    story.push(`${by}${scrolls === "never" ? "" : `, with a scroll ${scrolls}`}: ${changes[n]}`);
    s.host = loading;
    await s.open(pageOf(changes, n + 1));
    const fresh: Record<string, string> = {};
    for (const [name, read] of Object.entries(READS)) fresh[name] = await read(s);

    s.host = changing;
    if (scrolls === "before") await s.ok("scroll", scroll);
    await (by === "click" ? s.ok("click", `#step${n}`) : s.js(`changes[${n}]()`));
    if (scrolls === "after") await s.ok("scroll", scroll);
    for (const name of reads) {
      try {
        assertSame(await READS[name](s), fresh[name]);
      } catch (cause) {
        throw new Error(`Seed ${SEED}, the ${name} after:\n${story.join("\n")}`, { cause });
      }
    }
  }
});
