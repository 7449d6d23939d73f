// Building and debugging one's own app.
import assert from "node:assert/strict";
import { hasDesktop, startDesktop } from "./support/desktop.ts";
import { residentMegabytes } from "./support/processes.ts";
import { scene } from "./support/scene.ts";
import { eventually } from "./support/wait.ts";

const sizeOf = ({ data }: { data: string }) => {
  const png = new DataView(Uint8Array.fromBase64(data).buffer);
  return [png.getUint32(16), png.getUint32(20)];
};

scene("save_as: whole, redacted, under a free name, and never elsewhere", async (s) => {
  await s.open(`<input type=password value=tide-Table-4471><p>${"wave ".repeat(9_000)}tide-Table-4471 end`);
  const [first, second] = [
    await s.ok("get_page_text", { save_as: "sea" }),
    await s.ok("get_page_text", { save_as: "sea" }),
  ];
  assert.match(Deno.readTextFileSync(first.path), /wave \[redacted\] end$/);
  assert.match(second.path, /downloads\/sea \(1\)\.txt$/);
  const { path } = await s.ok("evaluate", { expression: "[...Array(30000).keys()]", save_as: "n.json" });
  assert.equal(JSON.parse(Deno.readTextFileSync(path)).at(-1), 29_999);
  await s.fails("screenshot", { save_as: "../up.png" }, /without a path/);
});

scene("pdf: a page is printed, and read again, also as an attachment; a broken one is named", async (s) => {
  await s.open("<h1>Mooring fees</h1><p style='break-before:page'>Second sheet");
  const bytes = Deno.readFileSync((await s.ok("screenshot", { format: "pdf" })).path);
  const serve = (body: BodyInit, disposition: string) =>
    s.site.serve(
      "/fees",
      () => new Response(body, { headers: { "content-type": "application/pdf", "content-disposition": disposition } }),
    );
  assert.match(
    (await s.ok("open_and_read_url", { url: serve(bytes, "attachment") })).text,
    /^Mooring fees\s+Second sheet$/,
  );
  await s.ok("open_url", { url: serve(bytes, "inline") });
  assert.match(await s.text({ query: "second" }), /Second sheet/);
  await s.fails("open_and_read_url", { url: serve("%PDF-1.4 torn", "inline") }, /PDF cannot be read/);
});

scene("full_page: an app's pane is unfolded, and folded again", async (s) => {
  await s.open(
    `<body style="margin:0;height:100vh;overflow:hidden"><main style="height:100%;overflow:auto"><div style="height:1700px">`,
  );
  const before = await s.js("innerHeight");
  const { image, hint } = await s.ok("screenshot", { full_page: true }).then((r) => ({ ...r, image: r.image }));
  assert.deepEqual([sizeOf(image)[1], hint, await s.js("innerHeight")], [1700, undefined, before]);
});

scene("logs: depth without getters, frames, and bodies on request", async (s) => {
  s.site.serve("/api", () => Response.json({ berth: 12, access_token: "t-4471" }));
  await s.open(
    `<script>function inner() { null.x } console.log({ a: { b: { c: new Map([["deep", 1]]) } }, get trap() { did("getter") } })</script>
    <button onclick="fetch('/api', { method: 'POST', body: 'boat=Heron' }).then((r) => r.json()); inner()">Ask</button>`,
  );
  await s.ok("click", "Ask");
  assert.match(JSON.stringify(await s.ok("logs", { kind: "console" })), /c: \{deep: 1\}.*at inner/);
  const [{ requestBody, body }] = (await s.ok("logs", { kind: "network", query: "/api", bodies: true })).entries;
  assert.deepEqual([requestBody, body], ["boat=Heron", '{"berth":12,"access_token":"[redacted]"}']);
  s.saw();
});

scene("limits: memory comes back after a flood, and 20 MB of text is read in pages", async (s) => {
  await s.open("Quiet");
  const before = residentMegabytes(s.host.process.pid);
  await s.js("for (let n = 0; n < 100; n++) console.log(n + 'x'.repeat(1e6))");
  await eventually(() => residentMegabytes(s.host.process.pid) < before + 60, "the memory to come back");
  const rows = JSON.stringify(Array.from({ length: 500_000 }, (_, id) => ({ id, name: "A boat in the harbour" })));
  const url = s.site.serve("/rows", () => new Response(rows, { headers: { "content-type": "application/json" } }));
  const { text, fullLength } = await s.ok("open_and_read_url", { url, offset: rows.length - 50 });
  assert.deepEqual([text, fullLength], [rows.slice(-50), rows.length]);
});

scene("emulate: clicks land on a phone, pictures keep page pixels, and bad values are named", async (s) => {
  await s.open("Start");
  await s.ok("emulate", { device: "phone", locale: "de_DE", location: "52.5, 13.4" });
  await s.open(
    `<button style="margin:300px 0 0 700px" onclick="navigator.geolocation.getCurrentPosition((p) => did(p.coords.longitude))">Here</button>`,
  );
  await s.ok("click", "Here");
  s.saw("13.4");
  await s.open(`<meta name=viewport content="width=device-width">Narrow`);
  assert.deepEqual(sizeOf((await s.ok("screenshot")).image), [390, 844]);
  assert.deepEqual(await s.js("[/Mobile/.test(navigator.userAgent), (1.5).toLocaleString()]"), [true, "1,5"]);
  for (const [name, value] of [["timezone", "Mars/Base"], ["location", "north"], ["locale", "no such"]]) {
    await s.fails("emulate", { [name]: value }, new RegExp(`${name} takes`));
  }
});

scene(
  "mock: another origin, a JSON body, the overlay's mark; held in human mode, and gone from a borrowed tab",
  async (s) => {
    const api = s.site.serve(
      "/api",
      () => new Response("real", { headers: { "access-control-allow-origin": "*" } }),
      "localhost",
    );
    const ask = `fetch("${api}?n=1", { headers: { "x-app": "1" } }).then((r) => r.text(), () => "refused")`;
    const person = await s.attach();
    const url = s.site.page("Theirs");
    const tab = await person.open(url);
    const { index } = (await s.ok("list_tabs")).tabs.find((each: { url: string }) => each.url === url);
    await s.ok("set_active_tab", { index, confirm: true });
    await s.ok("mock", { url: "/api", body: { boats: 2 } });
    await s.ok("emulate", { color_scheme: "dark", location: "1,2" });
    assert.equal(await s.js(ask), '{"boats":2}');
    assert.match(await person.hears(url), /Mock on/);
    await s.ok("close");
    const facts =
      `Promise.all([${ask}, matchMedia("(prefers-color-scheme: dark)").matches, Object.keys(navigator.geolocation)])`;
    assert.deepEqual(await tab.evaluate(facts), ["real", false, []]);
    await s.start({ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: person.cdpUrl, MINI_COMET_CONFIRM: "human" });
    await s.open("Own");
    assert.match((await s.pauses("mock", { url: "*.js", body: "steal()" })).reason, /steal\(\)/);
  },
);

scene("window: print, a permission and a copy are named, and hang nothing", async (s) => {
  await s.start({ ...await startDesktop(s), MINI_COMET_HEADLESS: "0" });
  await s.open(
    `<button onclick="print()">Print</button><button onclick="Notification.requestPermission()">Alerts</button>
    <input id=f value=abc aria-label=Link><button onclick="f.select(); document.execCommand('copy')">Copy</button>`,
  );
  assert.match((await s.ok("click", "Print")).errors[0], /asked to print/);
  assert.equal((await s.ok("click", "Copy")).copied, "abc");
  assert.match((await s.ok("click", "Alerts")).hint, /permission \(notifications\)/);
}, hasDesktop);

scene("hosts: no raw line separator, and a default read fits in any script", async (s) => {
  const { text, nextOffset } = await s.ok("open_and_read_url", {
    url: s.site.page(`<pre>a\u2028b${"潮".repeat(20_000)}</pre>`),
    format: "text",
  });
  assert.ok(text.includes("\u2028") && nextOffset === text.length);
  const line = s.host.lines.at(-1)!;
  assert.ok(!line.includes("\u2028") && new TextEncoder().encode(line).length < 24_000);
});

scene("screenshot: a very long page comes every time from behind the person's tab", async (s) => {
  const [person, own] = [await s.attach(), s.site.page("<p>Own")];
  await person.open(own);
  await s.open(`<div style="height:30000px"></div>`);
  await s.ok("resize", { width: 390, height: 700 });
  for (let n = 0; n < 6; n++) {
    assert.equal(sizeOf((await s.ok("screenshot", { full_page: true })).image)[1], 2000);
  }
  assert.equal(await person.frontUrl(), own);
});
