// The gate and the pause, on every route to an activation.
import assert from "node:assert/strict";
import { TOOLS } from "../meteordroid.ts";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually } from "./support/wait.ts";

const CHECKOUT =
  `<form id=form onsubmit="did('ordered'); return false"><input id=note aria-label=Note><button id=pay><b id=inner>Place order</b></button></form>`;

async function held(s: Scene, tool: string, args: unknown) {
  await s.pauses(tool, args);
  assert.equal((await s.ok("resume")).resumed, true);
  s.saw();
}

scene("gate: the element is judged, however it is named", async (s) => {
  await s.open(
    `${CHECKOUT}<label id=label for=pay>here</label><button id=icon title="Delete account" onclick="did(1)"><svg width=9 height=9></svg></button>
    <style>#css::after { content: "Buy now" }</style><button id=css onclick="did(2)"></button><div id=div onclick="did(3)">Pay $5</div>
    <input id=image type=image alt="Sign in" onclick="did(4)"><span id=plain>Buy now</span><script>plain.addEventListener("click", () => did(5))</script>`,
  );
  const point = await s.js("(({ x, y }) => `xy=${x + 4},${y + 4}`)(inner.getBoundingClientRect())");
  for (const target of ["#pay", "#inner", "order", "#label", point, "#icon", "#css", "#div", "#image", "#plain"]) {
    await held(s, "click", target);
  }
  await held(s, "drag", { from: "#pay", to: "#pay" });
  await held(s, "upload_file", { selector_or_text: "#pay", paths: [s.file("a.txt", "a")] });
  await held(s, "batch", { steps: [{ action: "click", selector_or_text: "#pay" }], confirm: true });
  await s.ok("click", { selector_or_text: "#pay", confirm: true });
  s.saw("ordered");
  await held(s, "click", "#pay");
});

scene("gate: at the moment of the event", async (s) => {
  await s.open(
    `<style>button { width: 200px }</style><button id=a onpointerover="innerText = 'Buy now'" onclick="did(1)">Look</button>
    <button id=b onmousedown="innerText = 'Buy now'" onclick="did(2)">Look</button><button id=c onclick="pay.click()">Onward</button>${CHECKOUT}`,
  );
  for (const target of ["#a", "#b", "#c"]) await held(s, "click", target);
});

scene("gate: keys", async (s) => {
  const framed = s.site.page(
    `<div role=button tabindex=0 onkeydown="event.key === ' ' && did('framed')">Pay now</div>`,
    "localhost",
  );
  await s.open(`${CHECKOUT}<iframe src="${framed}"></iframe><textarea id=essay></textarea>
    <script>onkeydown = (event) => { if (event.ctrlKey && event.key === "p") return pay.click(), false; }</script>`);
  const routes = [
    ...["shift+return", "Control+p"].map((key) => ["press", { key }] as const),
    ...["a\r", "a\t ", "\t\t "].map((text) => ["type_into_focused", { text }] as const),
  ];
  for (const [tool, args] of routes) {
    await s.ok("click", "#note");
    await held(s, tool, args);
  }
  await s.type("#essay", "one\ntwo");
  await s.ok("type_into_focused", { text: " Buy now" });
  await s.ok("click", "#note");
  await s.ok("press", { key: "Enter", confirm: true });
  s.saw("ordered");
});

scene("gate: forms with secrets, also when a script submits them", async (s) => {
  s.site.serve("/in", () => (s.site.deeds.push("submitted"), html("In")));
  await s.open(
    `<form id=f action=/in><input id=p type=password><input name=elements><button type=button onclick="p.type = 'text'">Show</button>
    <a href=# onclick="f.submit(); return false">Let me through</a></form><button form=f>Onward</button>
    <form action=/in><input aria-label=Code autocomplete=one-time-code oninput="form.requestSubmit()"></form>`,
  );
  await s.ok("click", "Show");
  for (const target of ["Onward", "Let me through"]) await held(s, "click", target);
  await held(s, "type", { selector_or_text: "Code", text: "123456" });
  await s.ok("click", { selector_or_text: "Let me through", confirm: true });
  s.saw("submitted");
});

scene("gate: scripts", async (s) => {
  s.site.serve("/order", () => (s.site.deeds.push("submitted"), html("Done")));
  await s.open(
    `${
      CHECKOUT.replace("id=form", "id=form action=/order")
    }<button id=fine onclick="did('fine')">Fine</button><div id=host></div>
    <iframe id=frame srcdoc="<button onclick=parent.did(1)>Pay now</button>"></iframe>
    <script>var root = host.attachShadow({ mode: "closed" }); root.innerHTML = "<p>Some text</p><button onclick=did(2)>Buy now</button>"</script>`,
  );
  const scripts = [
    "inner.click()",
    "pay.dispatchEvent(new MouseEvent('click'))",
    "form.requestSubmit()",
    "HTMLFormElement.prototype.submit.call(form)",
    "new Promise((done) => setTimeout(() => done(pay.click()), 50))",
    "frame.contentDocument.querySelector('button').click()",
    "root.querySelector('button').click()",
  ];
  for (const expression of scripts) await held(s, "evaluate", { expression });
  await s.js("void setTimeout(() => pay.click(), 1500)");
  await s.ok("hover", "Fine");
  await eventually(async () => (await s.call("status")).paused);
  await s.ok("resume");
  await s.js("fine.click()");
  await s.ok("evaluate", { expression: "pay.click()", confirm: true });
  s.saw("fine", "ordered");
});

scene("gate: dialogs, credential files and CAPTCHAs", async (s) => {
  await s.start({ MINI_COMET_TRUSTED_ORIGINS: new URL(s.site.page("", "localhost")).origin });
  await s.open(
    `<button onclick="did(confirm('Really delete your account?'))">Tidy up</button><label><input type=checkbox onclick="did(1)"> I'm not a robot</label>`,
  );
  await held(s, "click", { selector_or_text: "robot", confirm: true });
  await s.ok("click", "Tidy up");
  await held(s, "handle_dialog", { accept: true });
  await s.ok("handle_dialog", { accept: true, confirm: true });
  s.saw("true");

  await s.ok("open_url", {
    url: s.site.page(`${CHECKOUT}<input type=file id=f onchange="did(files[0].name)">`, "localhost"),
  });
  await s.ok("click", "#pay");
  s.saw("ordered");
  s.file("profile/Local State", "{}");
  const key = s.file("notes.txt", "-----BEGIN OPENSSH PRIVATE KEY-----\nnone");
  Deno.symlinkSync(s.file("home/.aws/config", "x"), `${s.dir}/cat.png`);
  for (const path of [key, `${s.dir}/cat.png`, s.file("profile/Default/Cookies", "x")]) {
    await held(s, "upload_file", { selector_or_text: "#f", paths: [path] });
    await held(s, "new_tab", { url: `file://${path}` });
  }
  await s.ok("open_url", { url: s.file("index.html", `<a href=notes.txt>Notes</a><iframe src=notes.txt></iframe>`) });
  assert.equal(await s.text(), "Notes");
  await held(s, "click", "Notes");
  assert.match((await s.ok("open_url", { url: key, confirm: true })).changes.text, /BEGIN/);
});

scene("pause: every write is blocked, and every read works", async (s) => {
  const url = await s.open("<p>Here");
  assert.deepEqual(await s.ok("resume"), { resumed: false });
  await s.pauses("request_human", { reason: "Log in, please" });
  for (const [name, { effect }] of Object.entries(TOOLS)) {
    if (effect === "write") {
      assert.equal((await s.pauses(name.replace("browser_", ""), { confirm: true })).reason, "Log in, please");
    }
  }
  const reads = {
    get_page_text: {},
    dom_summary: {},
    wait_for: "Here",
    screenshot: {},
    list_tabs: {},
    read_tab: { index: 0 },
    logs: { kind: "console" },
    read_active_tab: {},
  };
  for (const [tool, args] of Object.entries(reads)) await s.ok(tool, args);
  assert.deepEqual(await s.call("status", { wait_ms: 50 }), {
    mode: "ephemeral",
    ask: "basic",
    confirm: "agent",
    paused: true,
    pauseReason: "Log in, please",
    activeUrl: url,
  });
  const waiting = s.call("status", { wait_ms: 45_000 });
  assert.deepEqual(await s.ok("resume"), { resumed: true, previousReason: "Log in, please" });
  assert.equal((await waiting).paused, false);
});

scene("human mode: only the overlay approves, for that one step", async (s) => {
  const person = await s.attach({ MINI_COMET_CONFIRM: "human" });
  const url = await s.open(`${CHECKOUT}<button onclick="did('wiped')">Wipe</button>`);
  const allow = async () => (await person.press(url, "Allow once"), await s.call("status", { wait_ms: 20_000 }));
  await s.pauses("click", { selector_or_text: "#pay", confirm: true });
  await s.pauses("resume");
  await allow();
  s.saw();
  await s.ok("click", "Place order");
  await s.pauses("click", "#pay");
  await allow();
  await s.pauses("click", "Wipe");
  await person.press(url, "Resume");
  await s.call("status", { wait_ms: 20_000 });
  s.saw("ordered");

  assert.deepEqual(await s.js("() => [...document.querySelectorAll('button')].map((el) => ({ text: el.innerText }))"), [
    { text: "Place order" },
    { text: "Wipe" },
  ]);
  assert.equal(await s.js("document.getElementById('inner').textContent"), "Place order");
  for (
    const expression of [
      "({ toJSON() { did('json') } })",
      "({ get a() { did('getter') } })",
      "(async () => { await 0; did('async') })()",
      "did('plain')",
    ]
  ) {
    await s.pauses("evaluate", { expression, confirm: true });
    await allow();
  }
  s.saw();
  await s.js("did('plain')");
  s.saw("plain");
});

scene("human mode: borrowing asks the person, and resume brings the overlay back", async (s) => {
  const person = await s.attach({ MINI_COMET_CONFIRM: "human" });
  const theirs = s.site.page("<p>Theirs");
  await person.open(theirs);
  const ours = await s.open("<p>Ours");
  const { index } = (await s.ok("list_tabs")).tabs.find((tab: { url: string }) => tab.url === theirs);
  await s.pauses("set_active_tab", { index, confirm: true });
  await person.press(ours, "Allow once");
  await s.call("status", { wait_ms: 20_000 });
  assert.equal((await s.ok("set_active_tab", { index, confirm: true })).url, theirs);
  await s.pauses("request_human", { reason: "Look" });
  for (const url of [theirs, ours]) await (await person.tab(url)).close();
  const before = (await person.browser.pages()).length;
  await s.pauses("resume");
  await eventually(async () => (await person.browser.pages()).length === before + 1);
});

scene("secrets: in no result and no log, even when the page shows or sends them", async (s) => {
  await s.open(
    `<form action=/next><input id=p name=p type=password oninput="console.log('typed', value); echo.innerText = value"><input id=c autocomplete="billing cc-number" value="4000 0566 5566 5556">
    <input id=v autocomplete=cc-csc value=737><button type=button onclick="p.type = 'text'">Show</button><button>Onward</button></form><p id=echo></p>`,
  );
  await s.type("#p", "tr0ub4dor&3");
  await s.ok("click", "Show");
  assert.deepEqual(await s.js("[p.value, 'x' + c.value.replaceAll(' ', ''), Number(v.value)]"), [
    "[redacted]",
    "x[redacted]",
    "[redacted]",
  ]);
  await s.fails("evaluate", { expression: "throw p.value" }, /redacted/);
  for (const tool of ["dom_summary", "get_page_text"]) await s.ok(tool);
  await s.ok("click", { selector_or_text: "Onward", confirm: true });
  for (const kind of ["console", "network"]) await s.ok("logs", { kind });
  const said = s.host.lines.map((line) => JSON.parse(line).result.content?.[0].text).join() + s.host.stderr;
  assert.match(said, /"value":"\[redacted\]"/);
  assert.doesNotMatch(said, /tr0ub4dor|0566|["=:]737\b/);
});

scene("gate: icons, ligatures, a dialog's question and a card field in a frame", async (s) => {
  const card = s.site.page("<input autocomplete=cc-number>", "localhost");
  await s.open(`<button id=a><i>lock</i>Pay now</button><button id=b title="Delete account">🗑</button>
    <div aria-label="Buy now"><svg width=20 height=20><rect id=c width=20 height=20 /></svg></div>
    <form><iframe src="${card}"></iframe><button id=d>Onward</button></form>
    <div role=dialog><h2>Are you sure?</h2><p>This will permanently delete your account.</p><button id=e>Yes</button></div>
    <script>onclick = () => did("clicked")</script>`);
  for (const target of ["#a", "#b", "#c", "#d", "#e"]) await held(s, "click", target);
});

scene("gate: no pause for a row with a sensitive button in it, or for a password elsewhere", async (s) => {
  await s.open(
    `<div onclick="did('row')"><span>Order 123</span> <button>Pay now</button></div><section><input type=password value=abcdefgh1></section>
    <section><div><button onclick="did('next')">Next photo</button></div></section><a href=#a onclick="did('link')">Pay & benefits</a>`,
  );
  for (const target of ["Order 123", "Next photo", "Pay & benefits"]) await s.ok("click", target);
  s.saw("row", "next", "link");
});
