// Finding a fault in one's own app: source maps, the network log and browser_inspect.
import assert from "node:assert/strict";
import { type Scene, scene } from "./support/scene.ts";
import { eventually, sleep } from "./support/wait.ts";

const typed = (s: Scene, path: string, type: string, body: string, headers = {}, host?: string) =>
  s.site.serve(
    path,
    () => (path.endsWith(".map") && s.site.deeds.push(path),
      new Response(body, { headers: { "content-type": type, ...headers } })),
    host,
  );
/** All of a file's first line comes from line 8 of its source. */
const mapTo = (source: string) => JSON.stringify({ version: 3, sources: [source], names: [], mappings: "AAOA" });

scene("source maps: by file, header or inline; fetched at need, once, and only from the page's site", async (s) => {
  const foreign = typed(s, "/foreign.map", "application/json", mapTo("Foreign.ts"), {}, "localhost");
  typed(s, "/js/file.map", "application/json", `)]}'\n${mapTo("../src/File.ts")}`);
  typed(s, "/header.map", "application/json", mapTo("Header.ts"));
  typed(s, "/broken.map", "application/json", "{");
  s.site.silence("/silent.map");
  const maps = {
    file: "js/file.map",
    inline: `data:application/json;base64,${btoa(mapTo("Inline.ts"))}`,
    foreign,
    broken: "broken.map",
    silent: "silent.map",
    header: "",
  };
  const parts = Object.entries(maps).map(([name, map]) => {
    const code = `function ${name}(){console.log("in ${name}");debugger;throw Error("no ${name}")}\n${
      map && `//# sourceMappingURL=${map}`
    }`;
    const src = typed(s, `/${name}.js`, "text/javascript", code, map ? {} : { sourcemap: "/header.map" });
    return `<script src="${src}"></script><button onclick="${name}()">${name}</button>`;
  });
  await s.open(parts.join(""));
  s.saw();
  const places = [];
  for (const name of [...Object.keys(maps), "file"]) {
    places.push((await s.ok("click", `text=${name}`)).errors[0].replace(/.* at |(?<=\.js:1):\d+/g, ""));
  }
  assert.deepEqual(places, [
    "/src/File.ts:8",
    "/Inline.ts:8",
    "/foreign.js:1",
    "/broken.js:1",
    "/silent.js:1",
    "/Header.ts:8",
    "/src/File.ts:8",
  ]);
  assert.equal((await s.ok("logs", { kind: "console", query: "in inline" })).entries[0].at, "/Inline.ts:8");
  s.saw("/js/file.map", "/broken.map", "/header.map");
});

scene("network log: durations, and headers without credentials", async (s) => {
  const headers = {
    "x-cache": "stale",
    "set-cookie": "a=walrus",
    "x-auth-token": "walrus",
    location: "/?access_token=walrus",
  };
  s.site.serve("/slow", async () => (await sleep(400), new Response("{}", { headers })));
  await s.open(`<button onclick="fetch('/slow').then((r) => r.text())">Load</button>`);
  await s.ok("click", "Load");
  const { entries: [entry] } = await s.ok("logs", { kind: "network", query: "slow", bodies: true });
  assert.ok(entry.ms >= 390 && entry.headers.includes("x-cache: stale"));
  assert.doesNotMatch(JSON.stringify(entry), /walrus/);
});

scene("inspect: why an element is unseen, covered or cut off, with the rule behind that", async (s) => {
  const sheet = typed(
    s,
    "/theme.css",
    "text/css",
    `.shut { visibility: hidden }\n.pane { overflow: hidden; width: 50px }\n${
      "#long { color: red; margin: 1px 2px 3px 4px }\n".repeat(200)
    }`,
  );
  typed(s, "/built.map", "application/json", mapTo("veil.scss"));
  const built = typed(
    s,
    "/built.css",
    "text/css",
    `.veil { position: fixed; inset: 0 0 90% }\n/*# sourceMappingURL=built.map */`,
  );
  await s.open(
    `<link rel=stylesheet href="${sheet}"><link rel=stylesheet href="${built}"><button>Under</button><div class=veil></div>
    <p class=shut style="margin-top:200px"><b>Folded</b></p><div class=pane><div id=long style="width:200px">Long</div></div><img src="/boat.png?v=1">`,
  );
  const causes = [["Under", /Covered by div.veil.*veil.scss:8/], ["Folded", /p.shut has visibility.*theme.css:1/], [
    "#long",
    /Cut off by div.pane.*px at the right.*theme.css:2"/,
  ]] as const;
  for (const [target, cause] of causes) {
    const text = JSON.stringify(await s.ok("inspect", target));
    assert.match(text, cause);
    assert.ok(text.length < 2_500);
  }
  const { unnamed, overflows, cls } = await s.ok("inspect");
  assert.deepEqual([unnamed, overflows, typeof cls], [["img boat.png"], undefined, "number"]);
});

scene("mocks and emulation: any status, an offset as the zone, and a locale beside the client hints", async (s) => {
  s.site.serve(
    "/said",
    ({ headers }) => new Response(`${headers.get("accept-language")!.slice(0, 5)} ${headers.has("sec-ch-ua")}`),
  );
  await s.open("<p>App");
  await s.ok("mock", { url: "/data", status: 599 });
  await s.ok("emulate", { locale: "de-DE", timezone: "-03:30" });
  await s.ok("history", { action: "reload" });
  const look =
    `[(await fetch("/data")).status, await (await fetch("/said")).text(), navigator.language, new Date().getTimezoneOffset()]`;
  assert.deepEqual(await s.js(look), [599, "de-DE true", "de-DE", 210]);
});

scene("source maps: a source root is a folder, and a worker's exception has its place", async (s) => {
  typed(s, "/a.map", "application/json", mapTo("A.ts").replace("{", '{"sourceRoot":"/app/src",'));
  typed(s, "/a.js", "text/javascript", `function fail(){throw Error("no")}\n//# sourceMappingURL=a.map`);
  typed(s, "/w.js", "text/javascript", `throw Error("sunk")`);
  await s.open(`<script src=/a.js></script><button onclick="new Worker('/w.js'); fail()">Go</button>`);
  assert.match((await s.ok("click", "Go")).errors[0], /\/app\/src\/A\.ts:8/);
  const [entry] = await eventually(async () => {
    const { entries } = await s.ok("logs", { kind: "console", query: "sunk" });
    return entries.length && entries;
  });
  assert.match(JSON.stringify(entry), /w\.js:1/);
});

scene("logs: a token is masked in a multipart form, in HTML and in nested JSON", async (s) => {
  const token = "Zx81Qw72Er63Ty54Ui45Op36";
  const json = JSON.stringify({ token: { value: token }, session: { id: token }, tokens: [token], boat: "Heron" });
  typed(
    s,
    "/data",
    "text/plain",
    `<meta name="csrf-token" content="${token}"><input name="csrf_token" value="${token}">\n<input name="password" value="walrus">\n${json}`,
  );
  await s.open(
    `<script>const fields = new FormData(); fields.set("token", "${token}"); fields.set("new_password", "walrus")</script>
    <button onclick="fetch('/data', { method: 'POST', body: fields }).then((answer) => answer.text())">Go</button>`,
  );
  await s.ok("click", "Go");
  const log = JSON.stringify(await s.ok("logs", { kind: "network", query: "/data", bodies: true }));
  assert.match(log, /new_password.*Heron|Heron.*new_password/);
  assert.doesNotMatch(log, new RegExp(`${token}|walrus`));
});

scene("evaluate: a script's strings stay as they are", async (s) => {
  await s.open("<p id=a>Heron");
  assert.equal(
    await s.js(`document.getElementById('a').innerText + ".getElementById('a')"`),
    "Heron.getElementById('a')",
  );
});
