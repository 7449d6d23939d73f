// Whatever breaks, the call ends with what to do, and browser_open_url works afterwards.
import assert from "node:assert/strict";
import { killAll, offspring, stillRunning } from "./support/processes.ts";
import { type Scene, scene } from "./support/scene.ts";
import { eventually, sleep } from "./support/wait.ts";

async function recovers(s: Scene): Promise<string | undefined> {
  const { changes, restarted } = await s.ok("open_url", { url: s.site.page("<p>Alive") });
  assert.equal(changes.text, "Alive");
  return restarted;
}

scene("faults: a killed browser, during a call; the pause outlives it", async (s) => {
  await s.open("<p>Here");
  const waiting = s.fails("wait_for", { selector_or_text: "Never", timeout_ms: 60_000 }, /browser.*browser_open_url/);
  await s.pauses("request_human", { reason: "Hold on" });
  killAll(offspring(s.host.process.pid));
  await waiting;
  await s.pauses("open_url", { url: "about:blank" });
  await s.ok("resume");
  await s.fails("click", "Here", /died/);
  assert.match((await recovers(s))!, /A new one was started/);
  assert.equal(await recovers(s), undefined);
});

scene("faults: a browser that stops answering is replaced", async (s) => {
  await s.open("<p>Here");
  const chrome = offspring(s.host.process.pid);
  for (const pid of chrome) Deno.kill(pid, "SIGSTOP");
  assert.match((await recovers(s))!, /stopped answering/);
  await eventually(() => !stillRunning(chrome).length);
});

scene("faults: the everyday browser's own folder is refused as a profile", async (s) => {
  const tabs = s.file("home/.config/chromium/Default/Sessions/Tabs_1", "open tabs");
  await s.start({ MINI_COMET_MODE: "persistent", MINI_COMET_PROFILE_DIR: "~/.config/chromium/" });
  await s.fails("open_url", { url: "about:blank" }, /Chromium's own folder/);
  assert.equal(Deno.readTextFileSync(tabs), "open tabs");
}, () => Deno.build.os === "linux");

scene("faults: a crashed tab", async (s) => {
  await s.open("<p>Here");
  killAll(offspring(s.host.process.pid, "--type=renderer"));
  await eventually(async () => /crashed/.test((await s.call("get_page_text")).error));
  assert.match((await recovers(s))!, /crashed/);
});

scene("faults: a frozen page, and a frozen frame", async (s) => {
  await s.open(
    `<button onclick="for (;;);">Spin</button><button onclick="setTimeout(() => { for (;;); }, 900)">Later</button>`,
  );
  await s.fails("click", "Spin", /timed out.*delivered.*frozen/);
  await s.ok("click", "Later");
  await sleep(1200);
  assert.match((await recovers(s))!, /frozen/);
  await s.open(
    `<button onclick="did('fine')">Fine</button><iframe src="${
      s.site.page("<script>setTimeout(() => { for (;;); }, 200)</script>", "localhost")
    }"></iframe>`,
  );
  await sleep(500);
  await s.ok("click", "Fine");
  s.saw("fine");
  await recovers(s);
});

scene("faults: a silent site, and a cancelled call that waits on one", async (s) => {
  const silent = s.site.silence("/silent");
  await s.open(`<a href="${silent}">Away</a>`);
  await s.fails("open_url", { url: silent, timeout_ms: 400 }, /timed out after 400 ms.*did not answer/);
  assert.equal(await s.text(), "Away");
  s.host.request("tools/call", { name: "browser_click", arguments: { selector_or_text: "Away" } }, "stuck");
  await sleep(600);
  s.host.notify("notifications/cancelled", { requestId: "stuck" });
  assert.equal(await s.text(), "Away");
  assert.equal(
    (await s.ok("open_url", { url: s.site.page(`<p>Busy<script>fetch("/silent")</script>`), timeout_ms: 1500 })).status,
    200,
  );
});

scene("faults: the person closes the agent's tab, or has a frozen one", async (s) => {
  const person = await s.attach();
  const frozen = s.site.page("<script>setTimeout(() => { for (;;); }, 300)</script>", "localhost");
  const ours = await s.open("<button>Go</button>");
  const tab = await person.tab(ours);
  await person.open(frozen);
  await tab.close();
  await eventually(async () => !(await s.call("status")).activeUrl);
  await s.fails("click", "Go", /closed/);
  assert.match((await recovers(s))!, /closed/);
  await sleep(400);
  const { index } = (await s.ok("list_tabs")).tabs.find((tab: { url: string }) => tab.url === frozen);
  await s.fails("read_tab", { index }, /frozen/);
});

scene("faults: no browser, one that cannot start, no display, nothing at the address", async (s) => {
  const broken = s.file("broken", "#!/bin/sh\necho 'libnss3.so is missing' >&2\nexit 127\n");
  Deno.chmodSync(broken, 0o755);
  const cases: [Record<string, string>, RegExp][] = [
    [{ CHROME_PATH: `${s.dir}/absent` }, /CHROME_PATH.*no program/],
    [{ CHROME_PATH: broken }, /code 127.*libnss3/],
    [{ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: s.site.page("") }, /No Chrome.*remote-debugging/],
    [{ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: "auto" }, /DevToolsActivePort/],
  ];
  if (Deno.build.os === "linux") {
    cases.push([{ CHROME_PATH: "", PATH: s.dir }, /No Chrome, Chromium, Edge or Brave/]);
    cases.push([{ MINI_COMET_HEADLESS: "0", DISPLAY: "", WAYLAND_DISPLAY: "" }, /no display.*MINI_COMET_HEADLESS/]);
    cases.push([{ MINI_COMET_HEADLESS: "0", DISPLAY: `${s.dir}/absent:0`, WAYLAND_DISPLAY: "" }, /no display/]);
  }
  for (const [env, message] of cases) {
    await s.start(env);
    await s.fails("open_url", { url: "about:blank" }, message);
  }
  assert.deepEqual([...Deno.readDirSync(`${s.dir}/tmp`)].filter(({ name }) => name.startsWith("meteordroid")), []);
});

scene("faults: on a signal, what is pending is answered and Chrome ends", async (s) => {
  await s.open("<p>Here");
  const chrome = offspring(s.host.process.pid);
  const waiting = s.fails("wait_for", { selector_or_text: "Never", timeout_ms: 60_000 }, /shutting down/);
  await s.host.request("ping");
  s.host.process.kill("SIGINT");
  await waiting;
  assert.equal((await s.host.ended).code, 0);
  await eventually(() => !stillRunning(chrome).length);
});

scene("no harm: a service worker registers, and replaced globals break nothing", async (s) => {
  s.site.serve("/worker.js", () => new Response("", { headers: { "content-type": "text/javascript" } }));
  await s.open(
    `<p id=o></p><script>navigator.serviceWorker.register("/worker.js").then(() => o.innerText = "Ready")</script>`,
  );
  await s.ok("wait_for", "Ready");
  for (const name of ["scheduler", "Event", "Response", "Reflect", "Proxy", "MessageChannel", "Set", "JSON"]) {
    await s.open(`<script>window.${name} = { own: true }</script>
      <button onclick="setTimeout(() => fetch('/worker.js').then((r) => r.text()).then(() => did('done'), did), 10)">Go</button>`);
    await s.ok("click", "Go");
    await eventually(() => s.site.deeds.length, name);
    s.saw("done");
  }
});

scene("no harm: a read that times out while paused leaves the person's navigation alone", async (s) => {
  const person = await s.attach();
  const bank = Promise.withResolvers<Response>();
  const receipt = s.site.serve("/pay", () => bank.promise);
  const url = await s.open(`<form method=post action=/pay><button>Pay now</button></form>`);
  await s.pauses("request_human", { reason: "Yours" });
  await person.press(url, "Pay now");
  await s.fails("wait_for", { selector_or_text: "Paid", timeout_ms: 100 }, /time/);
  bank.resolve(new Response("Paid"));
  await eventually(async () => (await person.urls()).includes(receipt));
});
