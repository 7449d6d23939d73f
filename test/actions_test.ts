// Clicks, keys and what a result tells.
import assert from "node:assert/strict";
import { scene } from "./support/scene.ts";

const imageSize = ({ data }: { data: string }) => {
  const view = new DataView(Uint8Array.fromBase64(data).buffer);
  return [view.getUint32(16), view.getUint32(20)];
};

scene("open_url: title, status, the top of the page, and failures", async (s) => {
  const url = s.site.page("<title>Home</title><h1>Welcome</h1><a href=#a>Start</a>");
  const { changes, ...result } = await s.ok("open_url", { url: url.replace("http://", "") });
  assert.deepEqual(result, { ok: true, url, status: 200, title: "Home" });
  assert.deepEqual([changes.text, changes.controls[0].name], ["Welcome\nStart", "Start"]);
  assert.equal(
    (await s.ok("open_url", { url: s.site.serve("/empty", () => new Response(null, { status: 500 })) })).status,
    500,
  );
  assert.equal((await s.ok("open_url", { url: s.site.serve("/moved", () => Response.redirect(url)) })).url, url);
  assert.equal((await s.ok("open_url", { url: s.site.page(`<script>location.replace("${url}")</script>`) })).url, url);
  assert.match(
    (await s.ok("open_url", { url: s.site.page("<form><input><input type=password></form>") })).hint,
    /browser_request_human/,
  );
  assert.match((await s.ok("open_url", { url: s.site.page("<div class=g-recaptcha>Check</div>") })).hint, /CAPTCHA/);
  await s.fails("open_url", { url: "http://nowhere.invalid/" }, /NAME_NOT_RESOLVED/);
  assert.equal((await s.ok("open_url", { url: "data:text/html,<p>Inline" })).changes.text, "Inline");
});

scene("click: below the fold, under a sticky header, late, and in motion", async (s) => {
  await s.open(`<style>html { scroll-behavior: smooth } @keyframes in { from { translate: 700px } }</style>
    <header style="position:sticky;top:0;height:55vh;background:#eee"></header><button onclick="did('top')">Top</button>
    <div style="height:4000px;overflow:auto"></div><div style="height:90px;overflow:auto"><button style="margin-top:900px" onclick="did(event.isTrusted); later()">Low</button></div>
    <script>const later = () => setTimeout(() => document.body.insertAdjacentHTML("beforeend",
      '<button style="position:fixed;bottom:9px;animation:in .8s" onclick="did(this.getAnimations().length)">Late</button>'), 900)</script>`);
  for (const target of ["Low", "Late", "Top"]) await s.ok("click", target);
  s.saw("true", "0", "top");
});

scene("click: a banner, a disabled control and a hidden one are named, and nothing is clicked", async (s) => {
  await s.open(
    `<button onclick="did('under')">Under</button><fieldset disabled style="margin-top:200px"><button>Off</button></fieldset>
    <button hidden>Gone</button><div onclick="did('banner')" style="position:fixed;inset:0 0 auto;height:99px;background:#ccc">We use cookies</div>`,
  );
  await Promise.all([
    s.fails("click", "Under", /covered by.*We use cookies/),
    s.fails("click", "Off", /disabled/),
    s.fails("click", "Gone", /hidden/),
  ]);
  s.saw();
});

scene("click: cancelled when the page shifts under the pointer, and aimed again", async (s) => {
  await s.open(`<div id=gap></div><button id=other hidden onclick="did('other')" style="display:none">Other</button>
    <button onmouseover="other.style.display = 'block'" onclick="did('meant')">Meant</button>`);
  await s.ok("click", "Meant");
  s.saw("meant");
});

scene(
  "click: a card is not clicked through its own button, and a transparent row action is hovered first",
  async (s) => {
    await s.open(`<style>li button { opacity: 0 } li:hover button { opacity: 1 }</style>
    <div onclick="did('card')" style="cursor:pointer;width:300px;text-align:center" aria-label=Invoice><button onclick="did('inner'); event.stopPropagation()">Void</button></div>
    <ul><li>Draft <button onclick="did('archive')">Archive</button></ul><button style="opacity:0" onclick="did('trap')">Unseen</button>`);
    await s.ok("click", "Invoice");
    await s.ok("click", "Archive");
    await s.fails("click", "Unseen", /hidden/);
    s.saw("card", "archive");
  },
);

scene("click: buttons, counts, points, options and toggles; hover", async (s) => {
  await s.open(
    `<style>body { margin: 0 } nav a { display: none } nav:hover a { display: block }</style><canvas onclick="did([event.offsetX, event.offsetY])"></canvas>
    <p ondblclick="did('twice')" oncontextmenu="did('menu'); return false">Cell</p><select onchange="did(value)"><option>Tea<option>Milk</select>
    <label><input type=checkbox> Agree</label><nav><span>Account</span><a href=#a>Profile</a></nav>`,
  );
  await s.ok("click", "xy=12,34");
  await s.ok("click", { selector_or_text: "Cell", count: 2 });
  await s.ok("click", { selector_or_text: "Cell", button: "right" });
  await s.ok("click", "Milk");
  assert.equal((await s.ok("click", "Agree")).checked, true);
  assert.equal((await s.ok("hover", "Account")).changes.controls[0].name, "Profile");
  await s.fails("click", "xy=9000,1", /outside the viewport/);
  s.saw("12,34", "twice", "menu", "Milk");
});

scene("changes: only what is new, also when a list is drawn again", async (s) => {
  await s.open(
    `<ul id=list></ul><button onclick="items.push('Third'); draw()">Add</button><button>Nothing</button><script>
    const items = ["First", "Second"]; const draw = () => list.innerHTML = items.map((item) => "<li>" + item + " <button>Drop</button>").join(""); draw()</script>`,
  );
  const { changes } = await s.ok("click", "Add");
  assert.deepEqual([changes.text, changes.controls.length], ["Third Drop", 1]);
  assert.equal((await s.ok("click", "Nothing")).changes, undefined);
});

scene("errors and logs: exceptions and failed requests, without credentials", async (s) => {
  s.site.serve(
    "/api",
    () => new Response("Quota exceeded", { status: 429, headers: { "set-cookie": "sid=topsecret" } }),
  );
  await s.open(`<script>console.log("ready", { n: 1 })</script>
    <button onclick="fetch('/api', { headers: { authorization: 'Bearer topsecret' } }).then((r) => r.text()); undefinedCall()">Break</button>`);
  const { errors } = await s.ok("click", "Break");
  assert.match(errors.join("\n"), /undefinedCall is not defined at \/page\d:\d+:\d+\n.*\/api answered 429/);
  const [{ at, ...ready }] = (await s.ok("logs", { kind: "console", query: "READY" })).entries;
  assert.match(at, /^\/page\d:\d+:\d+$/);
  assert.deepEqual([ready], [{
    level: "log",
    text: "ready {n: 1}",
  }]);
  const network = await s.ok("logs", { kind: "network", query: "api" });
  assert.deepEqual([network.entries[0].status, network.entries[0].body], [429, "Quota exceeded"]);
  assert.doesNotMatch(JSON.stringify(network), /topsecret/);
  await s.js("for (let n = 0; n < 5000; n++) console.log('x'.repeat(900))");
  assert.ok(JSON.stringify(await s.ok("logs", { kind: "console" })).length < 9000);
});

scene("dialogs: an alert is reported, and the others wait for an answer", async (s) => {
  const elsewhere = s.site.page("<p>Elsewhere");
  await s.open(
    `<p id=out></p><button onclick="alert('Note')">A</button><button onclick="out.innerText = prompt('Who?', 'nobody')">B</button>
    <button onclick="did(confirm('Go on?'))">C</button><script>onbeforeunload = (event) => event.preventDefault()</script>`,
  );
  assert.deepEqual((await s.ok("click", "A")).dialog, { type: "alert", message: "Note" });
  assert.equal((await s.ok("click", "B")).dialog.type, "prompt");
  await s.fails("click", "C", /browser_handle_dialog/);
  assert.equal((await s.ok("handle_dialog", { accept: true, text: "Ada" })).changes.text, "Ada");
  await s.ok("click", "C");
  await s.ok("handle_dialog", { accept: false });
  await s.fails("handle_dialog", { accept: true }, /No dialog/);
  assert.equal((await s.ok("open_url", { url: elsewhere })).dialog.type, "beforeunload");
  assert.equal((await s.ok("handle_dialog", { accept: true })).url, elsewhere);
  s.saw("false");
});

scene("keys: focus moves, text is typed key by key, shortcuts edit", async (s) => {
  await s.open(
    `<input id=a aria-label=A><input id=b aria-label=B onkeydown="window.keys = (window.keys ?? '') + event.code + ' '">`,
  );
  await s.fails("type_into_focused", { text: "x" }, /Nothing has the focus/);
  assert.equal((await s.ok("focus_next", { times: 2 })).focused.name, "B");
  assert.equal((await s.ok("type_into_focused", { text: "a1 é🚀" })).focused.value, "a1 é🚀");
  assert.deepEqual(await s.js("[b.value, keys.trim()]"), ["a1 é🚀", "KeyA Digit1 Space"]);
  for (const key of ["cmd+a", "Control+x"]) await s.ok("press", { key });
  assert.equal((await s.ok("focus_prev")).focused.name, "A");
  await s.ok("press", { key: "ctrl+v" });
  assert.deepEqual(await s.js("[a.value, b.value]"), ["a1 é🚀", ""]);
});

scene("drag: a native list puts the row in the other's place, both ways and far off", async (s) => {
  const rows = Array.from({ length: 40 }, (_, n) => `<li draggable=true style="height:40px">Row ${n}</li>`);
  await s.open(`<ul id=list>${rows.join("")}</ul><script>let held; list.ondragstart = (event) => held = event.target;
    list.ondragover = (event) => event.preventDefault();
    list.ondrop = ({ target, clientY }) => { const { top, height } = target.getBoundingClientRect(); target[clientY > top + height / 2 ? "after" : "before"](held); }</script>`);
  const placeOf = (name: string) => s.js(`[...list.children].findIndex((row) => row.innerText === "${name}")`);
  await s.ok("drag", { from: "Row 0", to: "Row 2" });
  assert.equal(await placeOf("Row 0"), 2);
  await s.ok("drag", { from: "Row 4", to: "Row 1" });
  assert.equal(await placeOf("Row 4"), 0);
  await s.ok("drag", { from: "Row 4", to: "Row 35" });
  assert.equal(await placeOf("Row 4"), 35);
});

scene("scroll: the pane that scrolls, a target's pane, and into view", async (s) => {
  await s.open(
    `<body style="margin:0;display:flex;height:100vh;overflow:hidden"><nav id=side style="width:150px;overflow:auto"><p style="height:3000px">Side</p></nav>
    <main id=main style="flex:1;overflow:auto"><p style="height:3000px;margin:0">Start</p><p id=end>End</p></main>`,
  );
  assert.equal((await s.ok("scroll", { direction: "down", pixels: 300 })).scrolled, 300);
  await s.ok("scroll", { selector_or_text: "Side", direction: "down", pixels: 50 });
  assert.deepEqual(await s.js("[main.scrollTop, side.scrollTop]"), [300, 50]);
  await s.ok("scroll", "End");
  const { scrolled, remaining } = await s.ok("scroll", { direction: "down" });
  assert.deepEqual([scrolled, remaining], [0, 0]);
});

scene("scroll: a canvas that listens for the wheel gets it", async (s) => {
  await s.open(`<canvas title=Map onwheel="did(event.deltaY)"></canvas>`);
  await s.ok("scroll", { selector_or_text: "Map", direction: "up", pixels: 120 });
  s.saw("-120");
});

scene("click: a label that changes harmlessly under the pointer is still clicked", async (s) => {
  await s.open(
    `<button style="width:200px" onmouseover="innerText = 'Unfollow'" onclick="did(innerText)">Following</button>`,
  );
  await s.ok("click", "Following");
  s.saw("Unfollow");
});

scene("history, resize and screenshots", async (s) => {
  const first = await s.open(
    `<div style="height:5000px"></div><div id=box style="width:90px;height:40px;background:red"></div><script>did("loaded")</script>`,
  );
  const second = await s.open("<p>Second");
  await s.fails("history", { action: "forward" }, /no page/);
  assert.equal((await s.ok("history", { action: "back" })).url, first);
  assert.equal((await s.ok("history", { action: "forward" })).url, second);
  await s.ok("history", { action: "back" });
  s.site.deeds.length = 0;
  await s.ok("history", { action: "reload" });
  s.saw("loaded");
  await s.ok("resize", { width: 400, height: 300 });
  assert.deepEqual(imageSize((await s.ok("screenshot")).image), [400, 300]);
  assert.deepEqual(imageSize((await s.ok("screenshot", "#box")).image), [90, 40]);
  assert.equal(imageSize((await s.ok("screenshot", { full_page: true })).image)[1], 2000);
  assert.equal((await s.ok("screenshot", { format: "jpeg" })).image.mimeType, "image/jpeg");
});

scene("wait_for: all four states, and a timeout", async (s) => {
  await s.open(`<p id=a>Busy</p><p id=b>Leaving</p><script>setTimeout(() => { a.hidden = true; b.remove();
    document.body.insertAdjacentHTML("beforeend", "<p>Done</p><p>Done</p><i id=c hidden></i>") }, 700)</script>`);
  await s.ok("wait_for", { selector_or_text: "Busy", state: "hidden" });
  assert.equal(await s.js("a.hidden"), true);
  await s.ok("wait_for", "Done");
  await s.ok("wait_for", { selector_or_text: "#c", state: "attached" });
  await s.ok("wait_for", { selector_or_text: "Leaving", state: "detached" });
  await s.fails(
    "wait_for",
    { selector_or_text: "Busy", state: "detached", timeout_ms: 100 },
    /still not detached.*100 ms/,
  );
  await s.fails("wait_for", { selector_or_text: "#c", timeout_ms: 100 }, /hidden/);
});

scene("evaluate: the forms that scripts come in, and the values that they give", async (s) => {
  await s.open("<title>Own</title><p id=p>Hi</p><script>var n = 1</script>");
  const cases = {
    "n + 1": 2,
    "() => n": 1,
    "async function () { return 3 }": 3,
    "(() => 4)()": 4,
    "const x = 5; x": 5,
    "const x = 6; return x": 6,
    "await Promise.resolve(7)": 7,
    "{ a: 1, b: 2 }": { a: 1, b: 2 },
    "undefined": null,
    "p": '<p id="p">Hi</p>',
    "new Map([['k', new Set([1n])]])": { k: ["1"] },
    "(a => (a.self = a))({})": { self: "[circular]" },
    "document.title": "Own",
  };
  for (const [expression, value] of Object.entries(cases)) assert.deepEqual(await s.js(expression), value, expression);
  await s.fails("evaluate", { expression: "n++; JSON.parse('{')" }, /SyntaxError/);
  assert.equal(await s.js("n"), 2, "a script that threw is not run again");
  await s.fails("evaluate", { expression: "Promise.reject(new Error('refused'))" }, /refused/);
  const long = await s.ok("evaluate", { expression: "Array(9999).fill('word')" });
  assert.deepEqual([long.result.length, long.truncated], [4000, true]);
});

scene("batch: a whole job in one call; it stops at a failure and is checked first", async (s) => {
  const url = s.site.page(
    `<input id=a aria-label=City><button onclick="did(a.value); out.innerText = 'Kept'">Keep</button><p id=out></p>`,
  );
  const keep = { action: "click", selector_or_text: "Keep" };
  const steps = [
    { action: "open_url", url },
    { action: "type", selector_or_text: "City", text: "Ay" },
    { action: "press", key: "r" },
    {
      action: "hover",
      selector_or_text: "Keep",
    },
    keep,
    { action: "wait_for", selector_or_text: "Kept" },
  ];
  const result = await s.ok("batch", { steps });
  assert.ok(result.done === 6 && result.changes.text.includes("Kept"));
  assert.equal(
    (await s.fails("batch", { steps: [keep, { ...keep, selector_or_text: "Absent" }, keep] }, /steps\[1\]/)).done,
    1,
  );
  await s.fails(
    "batch",
    { steps: [keep, { action: "type", selector_or_text: "City" }] },
    /steps\[1\]\.text is missing/,
  );
  s.saw("Ayr", "Ayr");
});

scene("drag: a pointer-driven list, by its handles, in a pane that must scroll", async (s) => {
  const rows = Array.from(
    { length: 16 },
    (_, n) => `<div class=row style="height:40px"><b style="cursor:grab">=</b> <span>Row ${n}</span></div>`,
  );
  await s.open(
    `<div id=list style="height:200px;overflow:auto;user-select:none">${
      rows.join("")
    }</div><p>Fixed</p><script>let held;
    onpointerdown = ({ target }) => held = target.matches("b") && target.parentElement; onpointerup = () => held = null;
    onpointermove = ({ x, y }) => { const over = document.elementFromPoint(x, y).closest(".row"); if (!held || !over || over === held) return;
      over[y > over.getBoundingClientRect().top + 20 ? "after" : "before"](held); }</script>`,
  );
  assert.equal((await s.ok("drag", { from: "Row 0", to: "Row 13" })).moved, true);
  assert.equal(await s.js("list.children[13].innerText"), "= Row 0");
  assert.equal((await s.ok("drag", { from: "Fixed", to: "Row 13" })).moved, false);
});

scene("scroll: a chat that starts at its end shows what comes into view", async (s) => {
  await s.open(
    `<div style="height:200px;overflow:auto;display:flex;flex-direction:column-reverse">${
      Array.from({ length: 20 }, (_, n) => `<div style="flex:0 0 50px">Note ${n}</div>`).join("")
    }</div>`,
  );
  const { scrolled, remaining, changes } = await s.ok("scroll", { direction: "up", pixels: 500 });
  assert.deepEqual([scrolled, remaining, changes.text.split("\n")[0]], [500, 300, "Note 10"]);
});
