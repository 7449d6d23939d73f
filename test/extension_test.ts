// The real extension, in a real Chromium, through the real native host.
import assert from "node:assert/strict";
import { killAll, offspring } from "./support/processes.ts";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually, sleep } from "./support/wait.ts";

async function install(s: Scene, env = {}) {
  assert.equal((await s.command(["extension", "install", "--user-data-dir", `${s.dir}/person`], env)).code, 0);
}

async function startWithExtension(s: Scene, env: { HOME?: string } = {}) {
  const person = await s.person(["--headless", `--load-extension=${env.HOME ?? `${s.dir}/home`}/.minicomet/extension`]);
  await s.start({ MINI_COMET_MODE: "extension", ...env });
  await eventually(async () => (await s.call("list_tabs")).tabs, "the extension to connect");
  return person;
}

scene("extension: reads behind a cookie, frames and closed roots too, and leaves the tabs as they were", async (s) => {
  await install(s);
  const person = await startWithExtension(s);
  const inbox = s.site.serve(
    "/inbox",
    () => html("<title>Inbox</title><p>Three letters", { headers: { "set-cookie": "who=me; HttpOnly" } }),
  );
  await person.open(inbox);
  s.site.serve("/data", async () => (await sleep(300), new Response("Drawn")));
  const url = s.site.serve(
    "/private",
    (request) =>
      html(
        `<h1>${request.headers.get("cookie")}</h1><iframe src="${
          s.site.page("<p>Framed", "localhost")
        }"></iframe><div id=h></div><input type=password value=hunter22>
      <script>fetch("/data").then((r) => r.text()).then((text) => requestAnimationFrame(() => h.attachShadow({ mode: "closed" }).append(text)))</script>`,
      ),
  );
  const { text, status } = await s.ok("open_and_read_url", { url });
  assert.deepEqual([text, status], ["# who=me\n\nFramed\n\nDrawn", 200]);
  assert.equal((await s.ok("read_active_tab")).text, "Three letters");
  const { index } = (await s.ok("list_tabs")).tabs.find((tab: { isActive: boolean }) => tab.isActive);
  assert.equal((await s.ok("read_tab", { index })).title, "Inbox");

  const typed = (type: string) => ({
    url: s.site.serve(`/${type.replace("/", "-")}`, () => new Response("a,b", { headers: { "content-type": type } })),
  });
  assert.equal((await s.ok("open_and_read_url", typed("text/csv"))).text, "a,b");
  await s.fails("open_and_read_url", typed("application/pdf"), /PDF/);
  await s.fails("open_and_read_url", { url: "http://nowhere.invalid/" }, /NAME_NOT_RESOLVED/);
  const silent = s.site.serve("/silent", () => (s.site.deeds.push("asked"), new Promise(() => {})));
  s.host.request("tools/call", { name: "open_and_read_url", arguments: { url: silent } }, "read");
  await eventually(() => s.site.deeds.pop());
  s.host.notify("notifications/cancelled", { requestId: "read" });
  await eventually(async () => (await s.ok("list_tabs")).tabs.length === 2, "the cancelled read's tab to close");
  assert.deepEqual([await person.urls(), await person.frontUrl()], [[inbox], inbox]);
  await assert.rejects(s.call("click", "Three letters"), /only reads/);
});

scene("extension: a private socket in a long path, several servers, and restarts on either side", async (s) => {
  const env = { HOME: `${s.dir}/${"long".repeat(25)}` };
  await s.start({ MINI_COMET_MODE: "extension", ...env });
  const early = s.host;
  await s.fails("read_active_tab", {}, /extension install/);
  await install(s, env);
  const person = await startWithExtension(s, env);
  await person.open(s.site.page("<p>Shared"));
  for (const reply of await Promise.all([early, s.host].map((host) => host.call("read_active_tab")))) {
    assert.match(reply.text, /Shared/);
  }
  for (const path of [".minicomet", ".minicomet/extension.sock"]) {
    assert.equal(Deno.statSync(`${env.HOME}/${path}`).mode! & 0o077, 0);
  }
  const hosts = offspring(person.process.pid, "extension host");
  assert.equal(hosts.length, 1);
  killAll(hosts);
  await eventually(async () => (await s.call("read_active_tab")).text === "Shared", "the host to be started again");
  assert.equal((await s.command(["doctor"], { MINI_COMET_MODE: "extension", ...env })).code, 0);
});

scene("extension: an older one still reads, and says how to refresh it; uninstall removes it", async (s) => {
  await install(s);
  const manifest = `${s.dir}/home/.minicomet/extension/manifest.json`;
  Deno.writeTextFileSync(
    manifest,
    JSON.stringify({ ...JSON.parse(Deno.readTextFileSync(manifest)), version: "0.0.1" }),
  );
  await startWithExtension(s);
  const { text, warning } = await s.ok("open_and_read_url", { url: s.site.page("<p>Still read") });
  assert.equal(text, "Still read");
  assert.match(warning, /older.*extension install.*Reload/);
  await s.command(["extension", "uninstall", `--user-data-dir=${s.dir}/person`]);
  assert.throws(() => Deno.statSync(manifest));
  assert.deepEqual([...Deno.readDirSync(`${s.dir}/person/NativeMessagingHosts`)], []);
});

scene("extension: its button shows a read, and stops and restarts all reading", async (s) => {
  await install(s);
  const person = await startWithExtension(s);
  await person.open(s.site.page("<p>Private"));
  const worker = (await (await person.browser.waitForTarget((target) =>
    target.url().endsWith("/worker.js")
  )).worker())!;
  const badge = () => worker.evaluate("chrome.action.getBadgeText({})");
  const press = () => worker.evaluate("chrome.action.onClicked.dispatch({})");
  assert.equal(await badge(), "");
  await s.ok("read_active_tab");
  assert.equal(await badge(), "read");
  await press();
  await eventually(async () => await badge() === "off");
  for (const tool of ["read_active_tab", "list_tabs"]) await s.fails(tool, {}, /toolbar button/);
  await press();
  await eventually(async () => await badge() === "");
  assert.equal((await s.ok("read_active_tab")).text, "Private");
});

scene("extension: a blocked site is not listed, read or requested", async (s) => {
  await install(s);
  const person = await startWithExtension(s);
  const bank = s.site.serve(
    "/bank",
    () => (s.site.deeds.push("asked"), html("<title>Bank</title>Savings")),
    "localhost",
  );
  await person.open(bank);
  s.saw("asked");
  await s.start({ MINI_COMET_MODE: "extension", MINI_COMET_ALLOWED_SITES: "127.0.0.1" });
  assert.doesNotMatch(JSON.stringify(await s.ok("list_tabs")), /bank/i);
  await s.fails("read_active_tab", {}, /ALLOWED_SITES/);
  await s.fails("open_and_read_url", { url: s.site.serve("/hop", () => Response.redirect(bank)) }, /ALLOWED_SITES/);
  assert.equal(
    (await s.ok("open_and_read_url", { url: s.site.page(`<p>Outer</p><iframe src="${bank}"></iframe>`) })).text,
    "Outer",
  );
  s.saw();
});
