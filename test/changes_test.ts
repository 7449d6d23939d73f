// The level `changes`, and the ways out of a page besides a form, a fetch and an XHR.
import assert from "node:assert/strict";
import { api, heldThenSent } from "./support/api.ts";
import { type Scene, scene } from "./support/scene.ts";
import { eventually, sleep } from "./support/wait.ts";

const CHANGES = { MINI_COMET_ASK: "changes" };
const go = { selector_or_text: "#go" };
const post = (path = "/api/1", body = "") => `fetch('${path}', { method: 'POST', body: '${body}' })`;

scene("changes: what a committing control sends is held, whatever it is called", async (s) => {
  api(s);
  await s.start(CHANGES);
  const controls = [
    `<button id=go onclick="${post()}">Tuo kaikki</button>`,
    `<form method=post action=/api/1><input aria-label=Title><button id=go>Save</button></form>`,
    `<div id=go role=switch aria-checked=false style="width:40px;height:20px" onclick="${post()}"></div>`,
    `<label><input id=go type=checkbox onchange="${post()}"> Open to all</label>`,
    `<a id=go href="#" onclick="${post()}">Hand over</a>`,
    `<div id=go style="cursor:pointer" onclick="${post()}">Hand over</div>`,
    `<div role=menu><div id=go role=menuitem onclick="${post()}">Hand the cart to Kim</div></div>`,
    `<p>Job 4 <button id=go onclick="${post()}">Cancel</button>`,
  ];
  for (const control of controls) {
    await s.open(control);
    await heldThenSent(s, "click", go, "POST /api/1");
  }
  await s.open(`<a id=go href="/api/1?_wpnonce=4f">Activate</a>`);
  await heldThenSent(s, "click", go, "GET /api/1");
  await s.open(`<select id=go onchange="${post()}"><option>Viewer<option>Steward</select>`);
  await heldThenSent(s, "type", { ...go, text: "Steward" }, "POST /api/1");
  await s.open(`<p>Inbox<script>onkeydown = () => ${post()}</script>`);
  await heldThenSent(s, "press", { key: "e" }, "POST /api/1");
});

scene("changes: looking around, and what is known to be harmless, pass", async (s) => {
  api(s);
  await s.start(CHANGES);
  const controls = [
    `<button id=go onclick="${post("/api/runs/filter")}">Näytä</button>`,
    `<button id=go onclick="${post("/api/rpc", `{&quot;method&quot;:&quot;torrent-get&quot;}`)}">Näytä</button>`,
    `<button id=go onclick="${post("/api/cart/add")}">Lisää</button>`,
    ...["Add to cart", "Save draft", "Load more", "Mark all as read", "Search products"].map((words) =>
      `<button id=go onclick="${post()}">${words}</button>`
    ),
    `<div role=dialog><p>Rename<button id=go onclick="${post()}">Cancel</button></div>`,
    `<div><p>We use cookies.</p><button id=go onclick="${post()}">Accept</button></div>`,
    `<button id=go role=tab onclick="${post()}">Runs</button>`,
    `<div id=go style="cursor:pointer" onclick="history.pushState(0, '', '/run'); ${post()}">Run 7</div>`,
    `<input id=go onclick="${post()}">`,
  ];
  for (const control of controls) {
    await s.open(control);
    assert.equal((await s.ok("click", go)).sent.length, 1, control);
  }
  await s.open(`<input id=go autofocus onkeydown="${post()}">`);
  await s.ok("type_into_focused", { text: "ab" });
});

scene("changes: a poll's second beat is not the step's, though the same request from its listener is", async (s) => {
  api(s);
  await s.start(CHANGES);
  // The page's own timer is started anew by the click, so that its beat falls into the step.
  const page = (onclick: string) =>
    `<button id=go onclick="${onclick}">Details</button>
    <script>const beat = () => ${post("/api/rpc", "7")}; beat()</script>`;
  await s.open(page("setTimeout(beat, 50)"));
  await s.ok("click", go);
  s.saw("POST /api/rpc", "POST /api/rpc");
  for (const onclick of ["beat()", `setTimeout(() => ${post("/api/rpc", "8")}, 50)`]) {
    await s.open(page(onclick));
    s.saw("POST /api/rpc");
    await heldThenSent(s, "click", go, "POST /api/rpc");
  }
});

scene("careful: what is chosen and ticked counts with the button, and a thing's name does not", async (s) => {
  api(s);
  await s.start({ MINI_COMET_ASK: "careful" });
  const form = (fields: string) => `<form method=post action=/api/1>${fields}<button id=go>Go on</button></form>`;
  await s.open(form(`<select><option>Send the reminder to all members</select>`));
  await heldThenSent(s, "click", go, "POST /api/1");
  await s.open(form(`<table><tr><th>Line<th>Remove<tr><td>Nails<td><input id=box type=checkbox></table>`));
  await s.ok("click", "#box");
  await heldThenSent(s, "click", go, "POST /api/1");
  await s.open(`<dialog open><h2>Retry payments_june?</h2><button id=go>Retry</button></dialog>`);
  await s.ok("click", go);
});

/** A page with an open `socket` that beats. Its other messages are deeds, and "hang up" closes it. */
async function openWithSocket(s: Scene, body: string) {
  const state = { beats: 0, hangUp: () => {} };
  const url = s.site.serve("/socket", (request) => {
    const { socket, response } = Deno.upgradeWebSocket(request);
    state.hangUp = () => socket.close();
    socket.onmessage = ({ data }) => {
      if (/heartbeat/.test(data)) return state.beats++;
      s.site.deeds.push(typeof data === "string" ? data : String(new Uint8Array(data)));
      socket.send("done");
    };
    return response;
  });
  await s.open(`${body}<script>var socket = new WebSocket("${url.replace("http", "ws")}");
    socket.onopen = () => setInterval(() => socket.send('[null,"9","phoenix","heartbeat",{}]'), 50)</script>`);
  await eventually(() => state.beats);
  return state;
}

scene("sockets: messages are held as they were and in order, while heartbeats pass", async (s) => {
  await s.start(CHANGES);
  const state = await openWithSocket(
    s,
    `<button id=go>Onward</button><button id=find>Hae</button><script>
    go.onclick = () => { const bytes = new Uint8Array([7, 8, 9, 10]); socket.send('42["grant",1]'); socket.send(bytes); bytes[0] = 0; socket.send('42["search"]') };
    document.getElementById("find").onclick = () => socket.send('{"type":"get_states"}')</script>`,
  );
  assert.match((await s.pauses("click", go)).reason, /WS grant/);
  const { beats } = state;
  await eventually(() => state.beats > beats + 2);
  await s.ok("resume");
  s.saw();
  assert.equal((await s.ok("click", { ...go, confirm: true })).sent[0], "WS grant");
  await eventually(() => s.site.deeds.length === 3);
  s.saw('42["grant",1]', "7,8,9,10", '42["search"]');
  await s.ok("click", "#find");
  s.saw('{"type":"get_states"}');
});

scene("sockets: one that closes during the pause leaves nothing to allow", async (s) => {
  const person = await s.attach(CHANGES);
  const state = await openWithSocket(s, `<button id=go onclick="socket.send('restart')">Onward</button>`);
  const { url } = await s.ok("get_page_text");
  await s.pauses("click", go);
  state.hangUp();
  await eventually(async () => /nothing left to allow/.test(await person.hears(url)));
  assert.match((await s.call("status")).warning, /never sent/);
});

scene("workers: a dedicated and a service worker's requests are held, and a page's are not held twice", async (s) => {
  api(s);
  await s.start(CHANGES);
  const source = `onmessage = () => fetch("/api/7", { method: "POST" });
    onactivate = (event) => event.waitUntil(clients.claim()); onfetch = (event) => event.respondWith(fetch(event.request))`;
  s.site.serve("/worker.js", () => new Response(source, { headers: { "content-type": "text/javascript" } }));
  await s.open(
    `<script>var worker = new Worker("/worker.js")</script><button id=go onclick="worker.postMessage(1)">Onward</button>`,
  );
  await sleep(300);
  await heldThenSent(s, "click", go, "POST /api/7");
  await s.open(`<script>const { serviceWorker } = navigator; serviceWorker.register("/worker.js");
    serviceWorker.oncontrollerchange = () => document.body.append("Ready")</script>
    <button id=go onclick="serviceWorker.controller.postMessage(1)">Onward</button><button onclick="${post()}">Own</button>`);
  await s.ok("wait_for", "Ready");
  await heldThenSent(s, "click", go, "POST /api/7");
  await heldThenSent(s, "click", { selector_or_text: "Own" }, "POST /api/1");
});

scene("late: a payment long after an approved login is held", async (s) => {
  api(s);
  await s.open(`<button id=go onclick="setTimeout(() => ${post("/api/payments")}, 900)">Sign in</button>`);
  await s.ok("click", { ...go, confirm: true });
  await eventually(async () => (await s.call("status")).paused);
  s.saw();
});

scene(
  "changes: a step's request is held also when it comes late, is tried again, or looks like an autosave",
  async (s) => {
    api(s);
    await s.start(CHANGES);
    await s.open(`<label><input id=go type=checkbox onchange="setTimeout(() => ${post()}, 900)"> Dock</label>`);
    await s.call("click", go);
    await eventually(async () => (await s.call("status")).paused);
    await s.ok("resume");
    await s.ok("hover", go);
    await s.fails("type", { ...go, text: "true" }, /never left/);

    await s.open(`<button id=go>Save</button><script>var tries = 0;
    go.onclick = function save() { fetch("/api/1", { method: "POST", body: ++tries }); tries < 3 && setTimeout(save, 1_200) }</script>`);
    await s.pauses("click", go);
    await s.ok("resume");
    await sleep(3_000);
    await s.ok("resume");
    s.saw();

    await s.open(`<button id=go onclick="put(5)">Save</button>
    <script>const put = (n) => fetch("/api/1", { method: "PUT", body: n }); put(1); put(2)</script>`);
    await eventually(() => s.site.deeds.length === 2);
    s.saw("PUT /api/1", "PUT /api/1");
    await heldThenSent(s, "click", go, "PUT /api/1");

    await s.open(
      `<form method=post action=/api/1><select id=go onchange="form.submit()"><option>Open<option>Shut</select></form>`,
    );
    await heldThenSent(s, "type", { ...go, text: "Shut" }, "POST /api/1");
  },
);

scene("changes: pagers, sorting headers and filters commit nothing", async (s) => {
  api(s);
  await s.start(CHANGES);
  const controls = [
    `<nav aria-label=Pagination><button id=go onclick="${post()}">Next</button></nav>`,
    `<table><tr><th aria-sort=none><button id=go onclick="${post()}">Name</button></table>`,
    `<fieldset><legend>Filters</legend><label><input id=go type=checkbox onchange="${post()}"> In stock</label></fieldset>`,
  ];
  for (const control of controls) {
    await s.open(control);
    assert.equal((await s.ok("click", go)).sent.length, 1, control);
  }
});
