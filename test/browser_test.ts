// Modes and tabs.
import assert from "node:assert/strict";
import type { Json } from "./support/host.ts";
import { killAll, offspring, stillRunning } from "./support/processes.ts";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually } from "./support/wait.ts";

const tabs = async (s: Scene): Promise<Json[]> => (await s.ok("list_tabs")).tabs;

async function logIn(s: Scene) {
  const headers = new Headers([["set-cookie", "lasting=1; Max-Age=9999"], ["set-cookie", "brief=1; HttpOnly"], [
    "content-type",
    "text/html",
  ]]);
  await s.ok("open_url", { url: s.site.serve("/login", () => new Response("<p>In", { headers })) });
}

async function cookies(s: Scene) {
  const url = s.site.serve("/me", (request) => html(`<p>${request.headers.get("cookie")?.split("; ").sort()}`));
  return (await s.ok("open_url", { url })).changes.text;
}

const preferencesOf = (profile: string) => JSON.parse(Deno.readTextFileSync(`${profile}/Default/Preferences`));

scene("ephemeral: keeps nothing, and sweeps what a killed run left", async (s) => {
  const profiles = () => [...Deno.readDirSync(`${s.dir}/tmp`)].filter(({ name }) => name.startsWith("meteordroid"));
  await logIn(s);
  const chrome = offspring(s.host.process.pid);
  s.host.process.kill("SIGKILL");
  await eventually(() => !stillRunning(chrome).length, "Chrome to end with its server");
  assert.equal(profiles().length, 1);
  assert.equal(preferencesOf(`${s.dir}/tmp/${profiles()[0].name}`).credentials_enable_service, false);
  await s.start();
  assert.equal(await cookies(s), "undefined");
  await logIn(s);
  await s.ok("close");
  assert.deepEqual(offspring(s.host.process.pid), []);
  assert.equal(await cookies(s), "undefined");
  assert.equal((await s.host.close()).code, 0);
  assert.deepEqual(profiles(), []);
});

scene("persistent: logins survive an exit, a signal and a killed browser; old tabs do not", async (s) => {
  const start = () => s.start({ MINI_COMET_MODE: "persistent" });
  await start();
  await logIn(s);
  await s.ok("list_tabs");
  killAll(offspring(s.keeper));
  await eventually(async () => !(await s.call("status")).activeUrl);
  assert.equal(await cookies(s), "brief=1,lasting=1");
  await s.ok("new_tab", { url: s.site.page("<p>Old tab") });
  s.host.process.kill("SIGTERM");
  await s.host.ended;
  await start();
  assert.equal(await cookies(s), "brief=1,lasting=1");
  assert.equal((await tabs(s)).length, 1);
  for (const folder of [".minicomet", ".minicomet/profile"]) {
    assert.equal(Deno.statSync(`${s.dir}/home/${folder}`).mode! & 0o777, 0o700);
  }

  await s.host.close();
  assert.equal(preferencesOf(`${s.dir}/home/.minicomet/profile`).credentials_enable_service, false);
  await s.person(["--headless"], {}, `${s.dir}/home/.minicomet/profile`);
  await start();
  await s.fails("open_url", { url: "about:blank" }, /in use.*MINI_COMET_PROFILE_DIR/);
});

scene("tabs: one is written, any is read, and indexes hold", async (s) => {
  const [a, b] = [
    s.site.page(`<button onclick="did('a')">Go</button> Alpha`),
    s.site.page(`<button onclick="did('b')">Go</button>`, "localhost"),
  ];
  assert.equal((await s.ok("new_tab", { url: a })).index, 0);
  assert.equal((await s.ok("new_tab", { url: b })).index, 1);
  assert.equal((await s.ok("read_tab", { index: 0 })).text, "Go Alpha");
  await s.ok("click", "Go");
  await s.fails("set_active_tab", { index: 0 }, /another origin.*confirm/);
  await s.ok("set_active_tab", { index: 0, confirm: true });
  await s.ok("click", "Go");
  await s.ok("close_tab", { index: 1 });
  assert.equal((await s.ok("new_tab")).index, 2);
  assert.deepEqual((await tabs(s)).map(({ index, isActive }) => [index, isActive]), [[0, false], [2, true]]);
  await s.fails("read_tab", { index: 1 }, /no tab 1/);
  await s.ok("close_tab", { index: 2 });
  await s.fails("click", "Go", /closed/);
  s.saw("b", "a");
});

scene("tabs: a popup is announced, and when it closes its opener is the target again", async (s) => {
  const popup = s.site.page(
    `<button onclick="opener.postMessage('Linked', '*'); window.close()">Done</button>`,
    "localhost",
  );
  const url = await s.open(
    `<button onclick="window.open('${popup}', 'auth', 'width=400,height=400')">Link up</button><a href="${popup}">Side</a>
    <p id=out></p><script>onmessage = ({ data }) => out.innerText = data</script>`,
  );
  const { newTab } = await s.ok("click", "Link up");
  assert.deepEqual([newTab, (await s.call("status")).activeUrl], [{ index: 1, url: popup }, url]);
  await s.ok("set_active_tab", { index: 1, confirm: true });
  await s.ok("click", "Done");
  await eventually(async () => (await s.call("status")).activeUrl === url);
  await s.ok("wait_for", "Linked");
  assert.deepEqual((await s.ok("click", { selector_or_text: "Side", button: "middle" })).newTab, {
    index: 2,
    url: popup,
  });
});

scene("cdp: the person's tabs keep their focus, size, title and dialogs, and stay at the end", async (s) => {
  const person = await s.attach();
  const theirs = s.site.page("<title>[mc] Notes</title><p>Private");
  const tab = await person.open(theirs);
  const state = "[document.title, innerWidth, document.documentElement.outerHTML].join()";
  const before = await tab.evaluate(state);
  await s.open(`<input aria-label=Name><a target=_blank href="${s.site.page("<p>Popup")}">Help</a>`);
  await s.type("Name", "Ada");
  await s.ok("resize", { width: 500, height: 400 });
  await s.ok("screenshot");
  await s.ok("click", "Help");
  await s.ok("new_tab");
  assert.equal(await person.frontUrl(), theirs);
  const { index, isAgent, title } = (await tabs(s)).find(({ url }) => url === theirs);
  assert.deepEqual([isAgent, title], [false, "[mc] Notes"]);
  assert.equal((await s.ok("read_tab", { index })).text, "Private");
  await s.fails("close_tab", { index }, /person's/);
  assert.equal(await tab.evaluate(state), before);

  await s.fails("set_active_tab", { index }, /person's.*confirm/);
  await s.ok("set_active_tab", { index, confirm: true });
  await person.findButton(theirs, "STOP");
  await s.fails("resize", { width: 500, height: 400 }, /person's/);
  await s.host.close();
  assert.equal(await tab.evaluate(state), before);
  assert.deepEqual(await person.urls(), [theirs]);
});

scene("cdp: by a ws address, and by auto past a stale file", async (s) => {
  const person = await s.person(undefined, {}, `${s.dir}/home/.config/chromium`);
  await person.open(s.site.page("<p>Found"));
  s.file("home/.config/google-chrome/DevToolsActivePort", `${new URL(s.site.page("")).port}\n/devtools/browser/stale`);
  for (const MINI_COMET_CDP_URL of [person.browser.wsEndpoint(), "auto"]) {
    await s.start({ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL });
    assert.equal((await s.ok("read_active_tab")).text, "Found");
  }
}, () => Deno.build.os === "linux");

scene("cdp: a Chrome that answers 404 and keeps its address in a file, as after chrome://inspect", async (s) => {
  const person = await s.person();
  await person.open(s.site.page("<p>Inspected"));
  const relay = s.site.serve("/devtools/*", (request) => {
    const { socket, response } = Deno.upgradeWebSocket(request);
    const chrome = new WebSocket(person.browser.wsEndpoint());
    const opened = new Promise((resolve) => chrome.onopen = resolve);
    socket.onmessage = ({ data }) => opened.then(() => chrome.send(data));
    chrome.onmessage = ({ data }) => socket.send(data);
    socket.onclose = () => chrome.close();
    return response;
  });
  s.file("home/.config/chromium/DevToolsActivePort", `${new URL(relay).port}\r\n/devtools/browser/id`);
  await s.start({ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: new URL(relay).host });
  assert.equal((await s.ok("read_active_tab")).text, "Inspected");
}, () => Deno.build.os === "linux");

scene("cdp: a download keeps Chrome's own folder, and is reported", async (s) => {
  await s.attach();
  const url = s.site.serve(
    "/file",
    () => new Response("abc", { headers: { "content-disposition": "attachment; filename=a.txt" } }),
  );
  await s.open(`<a href="${url}">Get</a>`);
  const [{ path }] = (await s.ok("click", "Get")).downloads;
  assert.ok(path.startsWith(s.dir) && !path.includes(".minicomet"), path);
  assert.equal(Deno.readTextFileSync(path), "abc");
}, () => Deno.build.os === "linux");

scene("tabs: a dialog in a popup is reported and answered from its opener", async (s) => {
  const popup = s.site.page(`<script>setTimeout(() => did(confirm("Link it?")))</script>`);
  await s.open(`<button onclick="window.open('${popup}')">Link up</button>`);
  assert.equal((await s.ok("click", "Link up")).newTab.index, 1);
  await eventually(async () => (await s.call("handle_dialog", { accept: true })).ok);
  assert.equal(await s.text(), "Link up");
  s.saw("true");
});
