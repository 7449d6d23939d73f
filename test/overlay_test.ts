import assert from "node:assert/strict";
import { hasDesktop, startDesktop, xdotool } from "./support/desktop.ts";
import type { Json } from "./support/host.ts";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually, sleep } from "./support/wait.ts";

const isPaused = async (s: Scene) => (await s.call("status")).paused;

scene("overlay: each button under a real pointer, also above a modal dialog", async (s) => {
  const desktop = await startDesktop(s);
  const person = await s.person([], desktop);
  await s.start({ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: person.cdpUrl });
  const url = await s.open(
    `<button onclick="d.showModal()">Open</button><dialog id=d><button onclick="did('bought')">Buy now</button></dialog>`,
  );
  const tab = await person.tab(url);
  await tab.bringToFront();
  const press = async (name: string) => {
    const { x, y } = await person.findButton(url, name);
    const [left, top] = await tab.evaluate(
      "[screenX + (outerWidth - innerWidth) / 2, screenY + outerHeight - innerHeight]",
    ) as number[];
    // Chrome ignores real input on a page that it has only just shown.
    await sleep(600);
    await xdotool(desktop, "mousemove", Math.round(left + x), Math.round(top + y), "click", 1);
    if (/Fold|Show/.test(name)) return;
    await eventually(async () => await isPaused(s) === (name === "STOP"), `the effect of ${name}`);
  };
  await press("STOP");
  await press("Resume");
  await s.ok("click", "Open");
  await press("STOP");
  await press("Resume");
  await s.pauses("click", "Buy now");
  await press("Allow once");
  s.saw();
  await s.ok("click", "Buy now");
  await s.pauses("click", "Buy now");
  s.saw("bought");
  await press("Don't allow");
  await s.pauses("click", { selector_or_text: "Buy now", confirm: true });
  for (const name of ["Fold away", "Show", "Trust this site"]) await press(name);
  for (let n = 0; n < 2; n++) await s.ok("click", "Buy now");
  s.saw("bought", "bought");
}, hasDesktop);

scene("overlay: a launched window shows the marker, and works", async (s) => {
  const desktop = await startDesktop(s);
  await s.start(desktop);
  const next = s.site.page(
    `<title>Second</title><button onclick="did(navigator.webdriver)">Check</button>`,
    "localhost",
  );
  await s.open(`<a href="${next}">Next</a>`);
  for (const target of ["Next", "Check"]) await s.ok("click", target);
  s.saw("false");
  await eventually(() => xdotool(desktop, "search", "--name", "^\\[mc\\] Second"));
  assert.ok((await s.ok("screenshot")).image.data.length > 100);
}, hasDesktop);

scene("overlay: STOP works whatever the page does", async (s) => {
  const person = await s.attach();
  const strict = { headers: { "content-security-policy": "default-src 'none'; require-trusted-types-for 'script'" } };
  const pages = [
    s.site.serve("/strict", () => html("<p>Strict", strict)),
    s.site.page(
      `<style>* { pointer-events: none !important; visibility: hidden !important; transform: scale(.5) !important } html > :not(body) { display: none !important }</style><p>Styled`,
    ),
    s.site.page(
      `<p>Deaf<script>for (const type of ["pointerdown", "mousedown", "click"]) addEventListener(type, (event) => event.stopImmediatePropagation(), true)</script>`,
    ),
    s.site.page(
      `<p>Old<script>onload = () => setTimeout(() => { document.open(); document.write("<p>New"); document.close(); })</script>`,
    ),
    s.site.page(
      `<p>Tidy<script>onload = () => setTimeout(() => [...document.documentElement.children].slice(2).forEach((el) => { el.inert = true; el.remove(); }), 100)</script>`,
    ),
    s.site.page(
      `<div id=p popover=manual style="width:100vw;height:100vh">Cover</div><script>setTimeout(() => p.showPopover(), 100)</script>`,
    ),
    s.site.page(
      `<div id=h></div><script>h.attachShadow({ mode: "open" }).innerHTML = "<dialog>Modal</dialog>"; setTimeout(() => h.shadowRoot.firstChild.showModal(), 100)</script>`,
    ),
    s.site.page(
      `<iframe src="${
        s.site.page("<p>Framed", "localhost")
      }" style="position:fixed;inset:0;width:100%;height:100%;z-index:2147483647"></iframe>`,
    ),
  ];
  for (const url of pages) {
    await s.ok("open_url", { url });
    await sleep(700);
    await person.press(url, "STOP");
    await eventually(() => isPaused(s), `STOP on ${url}`);
    await s.ok("resume");
  }
});

scene("overlay: STOP ends the call in flight and those queued", async (s) => {
  const person = await s.attach();
  const url = await s.open(`<input id=q><button onclick="did('queued')">Next</button>`);
  const tab = await person.tab(url);
  await s.ok("click", "#q");
  const calls = [
    s.pauses("type_into_focused", { text: "x".repeat(500), delay_ms: 100 }),
    s.pauses("click", "Next"),
    s.pauses("wait_for", "Never"),
  ];
  await eventually(() => tab.evaluate("q.value"));
  await person.press(url, "STOP");
  for (const { reason } of await Promise.all(calls)) assert.match(reason, /STOP/);
  const typed = await tab.evaluate("q.value");
  await s.ok("resume");
  await sleep(400);
  assert.equal(await tab.evaluate("q.value"), typed);
  s.saw();
});

scene("overlay: out of the way of the agent, and out of reach of it and the page", async (s) => {
  const person = await s.attach();
  const url = await s.open(`<body style="height:100vh;margin:0" onclick="did('page')"><p>Plain`);
  const { x, y } = await person.findButton(url, "STOP");
  await s.ok("click", `xy=${x},${y}`);
  s.saw("page");
  const moved = await person.findButton(url, "STOP");
  await s.js(`for (const type of ["pointerdown", "click"]) document.elementFromPoint(${moved.x}, ${moved.y})
    .dispatchEvent(new PointerEvent(type, { bubbles: true, composed: true, clientX: ${moved.x}, clientY: ${moved.y} }))`);
  assert.equal((await s.ok("focus_next")).focused, null);
  assert.equal(await isPaused(s), false);
  assert.equal(await s.text(), "Plain");

  const { mouse } = await person.tab(url);
  await mouse.move(moved.x - 110, moved.y);
  await mouse.down();
  await mouse.move(moved.x + 190, moved.y - 200, { steps: 3 });
  await mouse.up();
  const dragged = await person.findButton(url, "STOP");
  assert.deepEqual([dragged.x - moved.x, dragged.y - moved.y].map((by) => Math.round(by / 10)), [30, -20]);
});

scene("overlay: the true state on every page, as text, and not in screenshots", async (s) => {
  const person = await s.attach({ MINI_COMET_TAB_MARKER: "[bot]" });
  const url = await s.open(`<title>Shop</title><input type=password aria-label=Key>`);
  await s.ok("resize", { width: 600, height: 400 });
  const plain = (await s.ok("screenshot")).image.data;
  await s.pauses("request_human", { reason: "<img src=x onerror=did(1)> wanted" });
  assert.ok((await s.ok("screenshot")).image.data === plain);
  const next = s.site.page("<title>Bank</title>", "localhost");
  const tab = await person.tab(url);
  await tab.goto(next);
  await eventually(async () => (await person.hears(next)).includes("<img src=x onerror=did(1)> wanted"));
  assert.doesNotMatch(await person.hears(next), /STOP|Allow once/);
  await tab.evaluate("document.title = '(1) ' + document.title");
  await eventually(async () => await tab.title() === "⏸ Your turn · [bot] (1) Bank");
  await s.ok("resume");
  await tab.goBack();
  await person.findButton(url, "STOP");
  await s.type("Key", "opensesame");
  assert.match(await person.hears(url), /Type into Key/);
  assert.doesNotMatch(await person.hears(url), /opensesame/);
  await eventually(async () => !(await person.hears(url)).includes("Type into Key"));
  s.saw();
});

scene("overlay: a step's label is shown on the page that it leads to", async (s) => {
  const person = await s.attach();
  const next = s.site.page("<p>Second");
  const url = await s.open(`<a href="${next}">Onward</a>`);
  await eventually(async () => /Open 127/.test(await person.hears(url)));
  await s.ok("click", "Onward");
  await eventually(async () => /Click Onward/.test(await person.hears(next)));
});

scene("overlay: the pill opens the last steps, as text, and closes them", async (s) => {
  const person = await s.attach();
  const url = await s.open("<button>&lt;b&gt;Plain&lt;/b&gt;</button>");
  await s.ok("click", "css=button");
  assert.doesNotMatch(await person.hears(url), /\d\d:\d\d/);
  await person.press(url, "MeteorDroid");
  await eventually(async () => /Open 127[^]*\d\d:\d\d +Click <b>Plain<\/b>/.test(await person.hears(url)));
  assert.equal((await s.ok("status")).paused, false);
  await new Promise((resolve) => setTimeout(resolve, 600));
  await person.press(url, "MeteorDroid");
  await eventually(async () => !/\d\d:\d\d/.test(await person.hears(url)));
});

scene("overlay: it pulses and flashes with no animation running, which would hold back each frame", async (s) => {
  const person = await s.attach();
  const cdp = await (await person.tab(await s.open("<p>Still</p>"))).createCDPSession();
  const { result } = await cdp.send("Runtime.evaluate", {
    expression: "document.querySelector('meteordroid-overlay')",
  });
  const { node } = await cdp.send("DOM.describeNode", { objectId: result.objectId, pierce: true });
  const { object } = await cdp.send("DOM.resolveNode", { backendNodeId: node.shadowRoots![0].backendNodeId });
  const functionDeclaration = `function () {
    const opacity = (part) => getComputedStyle(this.querySelector(part)).opacity;
    return { dot: opacity(".dot"), flash: opacity(".flash"), animations: this.getAnimations().length } }`;
  const shows = (wanted: (seen: Json) => boolean) =>
    eventually(async () => {
      const request = { objectId: object.objectId, functionDeclaration, returnByValue: true };
      const seen = (await cdp.send("Runtime.callFunctionOn", request)).result.value;
      return wanted(seen) && seen;
    });
  await shows(({ flash }) => flash === "0");
  const [lit] = await Promise.all([shows(({ flash }) => flash === "1"), s.ok("press", { key: "Shift" })]);
  assert.equal(lit.animations, 0);
  assert.equal((await shows(({ dot }) => dot !== lit.dot)).animations, 0);
});
