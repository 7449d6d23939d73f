// The gate's levels on live pages: context, held requests, and what results say was sent.
import assert from "node:assert/strict";
import { api, heldThenSent } from "./support/api.ts";
import { scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually, sleep } from "./support/wait.ts";

const CAREFUL = { MINI_COMET_ASK: "careful" };
const WRITES = { MINI_COMET_ASK: "writes" };

const go = { selector_or_text: "#go" };

scene("levels: a deletion passes without logins and is held with them, and a wrong value names the four", async (s) => {
  api(s);
  const page = `<li>Notes.txt <button id=go onclick="fetch('/api/notes/1', { method: 'DELETE' })">Delete</button>`;
  await s.open(page);
  assert.deepEqual((await s.ok("click", go)).sent, ["DELETE /api/notes/1 200"]);
  s.saw("DELETE /api/notes/1");
  await s.start({ MINI_COMET_MODE: "persistent" });
  await s.open(page);
  await heldThenSent(s, "click", go, "DELETE /api/notes/1");
  await s.start({ MINI_COMET_ASK: "always" });
  await s.fails("status", {}, /basic, careful, changes, writes/);
});

scene("requests: held by whatever means the page sends them, and then sent once", async (s) => {
  api(s);
  await s.start(WRITES);
  const ways = [
    `early("/api/x", { method: "POST" })`,
    `fetch(new Request("/api/x", { method: "POST", body: "{}", headers: { "content-type": "application/json" } }))`,
    `fetch("/api/x", { method: "POST", signal: AbortSignal.timeout(20) })`,
    `setTimeout(() => { const x = new XMLHttpRequest(); x.open("POST", "/api/x"); x.send(new FormData()); }, 50)`,
    `const x = new XMLHttpRequest(); x.open("POST", "/api/x", false); x.send()`,
    `const f = Object.assign(document.createElement("form"), { method: "post", action: "/api/x" }); document.body.append(f); f.submit(); f.remove()`,
    `frames[0].postMessage(1, "*"); fetch("/slow")`,
    `for (let n = 0; n < 4; n++) setTimeout(() => fetch("/api/x", { method: "POST" }), n * 20)`,
  ];
  s.site.serve("/slow", () => sleep(300).then(() => html("")));
  const relay = s.site.page(`<script>onmessage = () => fetch("/api/x", { method: "POST" })</script>`, "localhost");
  for (const way of ways) {
    await s.open(
      `<iframe hidden src="${relay}"></iframe><button id=go>Onward</button><script>const early = fetch; go.onclick = () => { ${way}; go.remove(); }</script>`,
    );
    await sleep(200);
    assert.match((await heldThenSent(s, "click", go, "POST /api/x")).paused.reason, /POST \/api\/x/, way);
  }
});

scene("requests: a script gets its answer once its request is let go, and does not run again", async (s) => {
  api(s);
  await s.start(WRITES);
  await s.open("<script>let runs = 0</script>");
  const expression = "fetch('/api/' + ++runs, { method: 'PUT' }).then((response) => response.text())";
  const { result } = await heldThenSent(s, "evaluate", { expression }, "PUT /api/1");
  assert.deepEqual([result.result, result.sent], ["fine", ["PUT /api/1 200"]]);
});

scene("requests: a dropped one stays unsent when the page retries, and the agent is warned", async (s) => {
  api(s);
  const person = await s.attach();
  const url = await s.open(`<button id=go>…</button><script>
    const remove = (left) => fetch("/api/files/2", { method: "DELETE" }).catch(() => left ? remove(left - 1) : did("gave up"));
    go.onclick = () => remove(2);</script>`);
  await s.pauses("click", go);
  await person.press(url, "Don't allow");
  assert.match((await s.ok("status", { wait_ms: 5000 })).warning, /DELETE \/api\/files\/2 was held and never sent/);
  await eventually(() => s.site.deeds.length);
  s.saw("gave up");
  await s.pauses("click", go);
  await person.press(url, "…");
  await eventually(async () => /nothing left to allow/.test(await person.hears(url)));
  await eventually(() => s.site.deeds.length);
  s.saw("DELETE /api/files/2");
});

scene("requests: after a native dialog, in a batch, and by an address that acts", async (s) => {
  api(s);
  await s.start(CAREFUL);
  await s.open(`<button id=go onclick="confirm('Sure?') && fetch('/api/rows/3', { method: 'DELETE' })">…</button>`);
  await s.ok("click", go);
  await heldThenSent(s, "handle_dialog", { accept: true }, "DELETE /api/rows/3");

  await s.open(
    `<input aria-label=Why><button id=go onclick="fetch('/api/rows/4', { method: 'DELETE' }); remove()">…</button>`,
  );
  const steps = [{ action: "type", selector_or_text: "Why", text: "old" }, { action: "click", ...go }];
  assert.equal((await s.pauses("batch", { steps })).done, 1);
  await s.ok("resume");
  await s.ok("click", { ...go, confirm: true });
  s.saw("DELETE /api/rows/4");

  await s.open(`<button id=go onclick="location = '/api/post?action=delete&nonce=1'">…</button>`);
  await heldThenSent(s, "click", go, "GET /api/post");
});

scene("requests: a large raw upload and many at once go through at every level", async (s) => {
  s.site.serve("/blob", async (request) => (s.site.deeds.push(String((await request.bytes()).length)), html("")));
  s.site.serve("/many/*", () => html(""));
  for (const level of ["basic", "careful", "writes"]) {
    await s.start({ MINI_COMET_ASK: level });
    await s.open(`<button id=go onclick="fetch('/blob', { method: 'PUT', body: new Uint8Array(1e8) })">Keep</button>
      <button onclick="Promise.all(Array.from({ length: 100 }, (_, n) => fetch('/many/' + n, { method: 'POST' }))).then(() => did('all'))">Many</button>`);
    const confirm = level === "writes";
    await s.ok("click", { ...go, confirm });
    await eventually(() => s.site.deeds.length);
    assert.equal((await s.ok("click", { selector_or_text: "Many", confirm })).sent.length, 5);
    await eventually(() => s.site.deeds.length > 1);
    s.saw("100000000", "all");
    await s.host.close();
  }
});

scene("context: a bland control takes its meaning from a dialog with no role, or from the chosen option", async (s) => {
  await s.start(CAREFUL);
  await s.open(`<p>Servers</p><div style="position:fixed;inset:0;background:black;opacity:.4"></div>
    <div style="position:fixed;inset:20%;background:white"><b>Erase the volume?</b><p>This is irreversible.</p><button onclick="did('no')">No</button><button id=go onclick="did('yes')">Yes</button></div>`);
  await s.ok("click", "No");
  s.saw("no");
  assert.match((await heldThenSent(s, "click", go, "yes")).paused.reason, /Asks: Erase the volume/);
  await s.open(
    `<div><select aria-label=Bulk><option>Export<option>Move to Trash</select><button id=go onclick="did('applied')">Apply</button></div>`,
  );
  await s.ok("click", go);
  s.saw("applied");
  await s.type("Bulk", "Move to Trash");
  await heldThenSent(s, "click", go, "applied");
});

scene("enter: free in a search field and a code editor, and nowhere else", async (s) => {
  const code = `spellcheck=false style="font-family:monospace"`;
  await s.open(`<input id=a placeholder="Filter rows"><textarea id=b ${code}></textarea>
    <div class=terminal><textarea id=c ${code}></textarea></div><textarea id=d></textarea>`);
  for (
    const [id, key, isFree] of [["a", "Enter", true], ["b", "Enter", true], ["b", "Shift+Enter"], ["c", "Enter"], [
      "d",
      "Enter",
    ]]
  ) {
    await s.ok("click", `#${id}`);
    assert.equal((await s.call("press", { key })).ok, isFree, `${key} in ${id}`);
    await s.ok("resume");
  }
});

scene(
  "requests: what the pointer's arrival sets off is the click's, also where no press follows at once",
  async (s) => {
    api(s);
    for (const control of ["button", "div role=button"]) {
      await s.start(CAREFUL);
      await s.open(
        `<${control} id=go style="width:80px">Go</${control}><div id=cover hidden style="position:fixed;inset:0"></div>
      <script>go.addEventListener("mouseenter", () => {
        cover.hidden = false;
        setTimeout(() => fetch("/api/payments", { method: "POST" }), 200);
        setTimeout(() => cover.hidden = true, 400);
      }, { once: true })</script>`,
      );
      assert.match((await s.pauses("click", "Go")).reason, /payments/);
      s.saw();
    }
  },
);
