// Several servers on one persistent profile.
import assert from "node:assert/strict";
import { killAll, offspring, stillRunning } from "./support/processes.ts";
import { scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually } from "./support/wait.ts";

const SHARED = { MINI_COMET_MODE: "persistent" };

scene("sharing: three that start at once get one Chrome, which outlives any one and ends with the last", async (s) => {
  const hosts = [await s.start(SHARED), await s.start(SHARED), await s.start(SHARED)];
  const url = s.site.serve(
    "/",
    (request) => html(`Cookie ${request.headers.get("cookie")}`, { headers: { "set-cookie": "who=me" } }),
  );
  const opened = await Promise.all(hosts.map((host, n) => host.call("browser_open_url", { url: `${url}?${n}` })));
  assert.deepEqual(opened.filter(({ isError }) => isError), []);
  const family = [s.keeper, ...offspring(s.keeper)];
  await eventually(() => hosts.every(({ process }) => !offspring(process.pid).length), "no server to have descendants");
  const { address } = JSON.parse(Deno.readTextFileSync(`${s.dir}/home/.minicomet/profile/meteordroid.json`));
  assert.deepEqual([address, `${address.replace(/\/socket$/, "")}`].map((path) => Deno.statSync(path).mode! & 0o077), [
    0,
    0,
  ]);
  await hosts[0].call("browser_request_human", { reason: "Only this one waits" });
  assert.match((await s.ok("history", { action: "reload" })).changes.text, /who=me/);
  hosts[0].process.kill("SIGKILL");
  await hosts[1].close();
  await eventually(async () => (await s.ok("list_tabs")).tabs.length === 1, "the others' tabs to close");
  assert.match((await s.ok("status")).activeUrl, /\?2$/);
  await s.host.close();
  await eventually(() => !stillRunning(family).length, "Chrome and its keeper to end");
  assert.deepEqual([...Deno.readDirSync(`${s.dir}/tmp`)], []);
});

scene("sharing: each gets its own downloads, also after the other has left", async (s) => {
  s.site.serve(
    "/file",
    () => new Response("rope", { headers: { "content-disposition": "attachment; filename=list.txt" } }),
  );
  const first = await s.start(SHARED);
  await s.open("First");
  await s.start(SHARED);
  await s.open("<a href=/file>Get</a>");
  assert.match((await s.ok("click", "Get")).downloads[0].path, /downloads\/list\.txt$/);
  assert.doesNotMatch((await first.call("browser_press", { key: "Tab" })).text, /downloads/);
  await first.close();
  assert.match((await s.ok("click", "Get")).downloads[0].path, /downloads\/list \(1\)\.txt$/);
});

scene("sharing: two that save under one name at once each get a file", async (s) => {
  const hosts = [await s.start(SHARED), await s.start(SHARED)];
  const save = { expression: "'x'.repeat(2e6)", save_as: "same" };
  const replies = await Promise.all(
    hosts.flatMap((host) => Array.from({ length: 8 }, () => host.call("browser_evaluate", save))),
  );
  assert.equal(new Set(replies.flatMap(({ text }) => JSON.parse(text).path ?? [])).size, 16);
});

scene("sharing: the socket gives nothing without the key", async (s) => {
  await s.start(SHARED);
  await s.open("Mine");
  const { address } = JSON.parse(Deno.readTextFileSync(`${s.dir}/home/.minicomet/profile/meteordroid.json`));
  using socket = await Deno.connect({ transport: "unix", path: address });
  await socket.write(new TextEncoder().encode('{"id":1,"method":"Target.getTargets"}\0'));
  assert.equal(await socket.read(new Uint8Array(100)).catch(() => null), null);
});

scene("sharing: after a crash the newest cookies are back, and none that was left", async (s) => {
  const as = s.site.serve(
    "/as/*",
    ({ url }) => html("", { headers: { "set-cookie": `user=${url.split("/").pop()}; Path=/; Max-Age=999` } }),
  );
  const who = s.site.serve("/who", ({ headers }) => html(`<p>${headers.get("cookie")}`));
  const first = await s.start({ MINI_COMET_MODE: "persistent" });
  await s.ok("open_url", { url: `${as}first` });
  await s.start({ MINI_COMET_MODE: "persistent" });
  await s.ok("open_url", { url: `${as}second` });
  await s.text();
  const chrome = offspring(s.keeper);
  killAll(chrome);
  await eventually(() => !stillRunning(chrome).length);
  s.host = first;
  await eventually(async () => (await s.call("get_page_text")).error);
  await s.ok("open_url", { url: who });
  assert.equal(await s.text(), "user=second");
  const preferences = JSON.parse(Deno.readTextFileSync(`${s.dir}/home/.minicomet/profile/Default/Preferences`));
  assert.equal(preferences.credentials_enable_service, false);
});
