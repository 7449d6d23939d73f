// Driving the person's own Chrome through the real extension and native host.
import assert from "node:assert/strict";
import { api } from "./support/api.ts";
import { hasDesktop, startDesktop, xdotool } from "./support/desktop.ts";
import type { Person } from "./support/person.ts";
import { killAll, offspring } from "./support/processes.ts";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually, sleep } from "./support/wait.ts";

const EVERYDAY = { MINI_COMET_MODE: "everyday", MINI_COMET_CONFIRM: "" };
const HELD =
  `<button onclick="fetch('/api/7', { method: 'DELETE' })">Onward</button><button onclick="did('looked')">Look</button>`;

async function everyday(s: Scene, env = {}, desktop?: Record<string, string>, more = "") {
  assert.equal((await s.command(["extension", "install", "--drive", "--user-data-dir", `${s.dir}/person`])).code, 0);
  const person = await s.person([
    ...desktop ? [] : ["--headless"],
    `--load-extension=${s.dir}/home/.minicomet/extension${more}`,
  ], desktop);
  await s.start({ ...EVERYDAY, ...env });
  await eventually(async () => (await s.call("list_tabs")).tabs, "the extension to connect");
  return person;
}

async function inWorker(person: Person, code: string) {
  const target = await person.browser.waitForTarget((target) => target.url().endsWith("/worker.js"));
  return await (await target.worker())!.evaluate(code);
}

scene(
  "everyday: the agent's tab is behind, in a group, and alone has the debugger; doctor checks each link",
  async (s) => {
    const person = await everyday(s), theirs = s.site.page("<p>My reading");
    await person.open(theirs);
    await s.open("<button>Work</button>");
    await s.ok("click", "Work");
    assert.equal(await person.frontUrl(), theirs);
    assert.deepEqual(
      await inWorker(person, "chrome.tabGroups.query({}).then((groups) => groups.map((g) => g.title))"),
      ["MeteorDroid"],
    );
    await inWorker(person, "chrome.debugger.attach = () => Promise.reject(new Error('attached'))");
    const { text, warning } = await s.ok("read_active_tab");
    assert.deepEqual([text, warning], ["My reading", undefined]);
    const { code, stdout } = await s.command(["doctor"], EVERYDAY);
    assert.deepEqual(
      [code, stdout.match(/^ok +(extension|native host|permission|running extension|connection):/gm)?.length],
      [0, 5],
      stdout,
    );
    await s.host.close();
    await eventually(async () => String(await person.urls()) === theirs);
    await s.command(["extension", "install", "--user-data-dir", `${s.dir}/person`]);
    assert.match((await s.command(["doctor"], EVERYDAY)).stdout, /FAIL +permission[^]*--drive/);
  },
);

scene("everyday: what is larger than a native message arrives whole", async (s) => {
  await everyday(s, { MINI_COMET_CONFIRM: "agent" });
  await s.open(
    `<textarea id=note aria-label=Note hidden></textarea><input type=file aria-label=Chart onchange="did(files[0].size)">`,
  );
  await s.ok("upload_file", { selector_or_text: "Chart", paths: [s.file("chart.txt", "x".repeat(5e6))] });
  s.saw("5000000");
  assert.equal(await s.js(`(note.value = "${"名😀".repeat(400_000)}").length`), 1_200_000);
  const { path } = await s.ok("evaluate", { expression: "note.value.repeat(5)", save_as: "note.txt" });
  assert.ok(Deno.readTextFileSync(path) === "名😀".repeat(2_000_000));
});

scene("everyday: a popup keeps to the sites, beside a mock, and a popup's file is reported", async (s) => {
  await everyday(s, { MINI_COMET_BLOCKED_SITES: "localhost", MINI_COMET_CONFIRM: "agent" });
  const bank = s.site.serve("/bank", () => (s.site.deeds.push("asked"), html("")), "localhost");
  const file = s.site.serve(
    "/list.csv",
    () => new Response("a,b", { headers: { "content-disposition": "attachment" } }),
  );
  await s.open(
    `<a target=_blank href="${bank}">Pop</a> <a href="${bank}">Go</a> <a target=_blank href="${file}">List</a> <a href=/mocked>Mocked</a>`,
  );
  await s.ok("mock", { url: "/mocked", body: "<p>From the mock" });
  for (const link of ["Pop", "Go"]) await s.fails("click", link, /MINI_COMET_BLOCKED_SITES/);
  const clicked = await s.ok("click", "List");
  const [{ path }] = clicked.downloads ?? await eventually(async () => (await s.ok("status")).downloads);
  assert.equal(Deno.readTextFileSync(path), "a,b");
  assert.equal((await s.ok("click", "Mocked")).changes.text, "From the mock");
  s.saw();
});

scene("everyday: whichever link breaks, nothing held leaves, and the next call works", async (s) => {
  api(s);
  let person = await everyday(s);
  const breaks = [
    () => killAll(offspring(person.process.pid, "extension host")),
    () => inWorker(person, "chrome.runtime.reload()").catch(() => {}),
    async () => {
      await person.quit();
      person = await s.person(["--headless", `--load-extension=${s.dir}/home/.minicomet/extension`]);
    },
  ];
  for (const [n, cause] of breaks.entries()) {
    await s.start({ ...EVERYDAY, MINI_COMET_CONFIRM: "agent" });
    await s.open(HELD);
    await s.pauses("click", "Onward");
    const waiting = s.fails("wait_for", "Never", /Chrome was closed, or the extension/);
    await sleep(300);
    await cause();
    await waiting;
    await s.ok("resume");
    // An extension from the command line does not come back after a reload.
    if (n === 1) await breaks[2]();
    const url = s.site.page("<p>Back");
    await eventually(async () => (await s.call("open_url", { url })).ok, `a call after break ${n}`);
    await eventually(async () => String(await person.urls()) === url);
    await s.host.close();
  }
  s.saw();
});

scene("everyday: another extension's frame hands the tab over, and afterwards it is guarded again", async (s) => {
  api(s);
  s.file(
    "vault/manifest.json",
    JSON.stringify({
      manifest_version: 3,
      name: "Vault",
      version: "1",
      content_scripts: [{ matches: ["http://*/*"], js: ["page.js"] }],
      web_accessible_resources: [{ resources: ["menu.html"], matches: ["http://*/*"] }],
    }),
  );
  s.file("vault/menu.html", "<p>Saved logins");
  s.file(
    "vault/page.js",
    `addEventListener("menu", () => document.body.append(Object.assign(document.createElement("iframe"), { src: chrome.runtime.getURL("menu.html") })))`,
  );
  const person = await everyday(s, {}, undefined, `,${s.dir}/vault`);
  const url = await s.open(HELD), tab = await person.tab(url);
  // About once in a hundred starts, Chrome lets the debugger stay. The agent then works on, and must be guarded as well.
  const end = Date.now() + 10_000;
  const outcome = await eventually(async () => {
    await tab.evaluate("document.querySelector('iframe') ?? dispatchEvent(new Event('menu')); 0");
    const result = await s.call("hover", "Look");
    return result.reason || (result.ok && Date.now() > end) ? result : undefined;
  });
  await tab.evaluate("document.querySelector('iframe').remove()");
  if (outcome.paused) {
    assert.match(outcome.reason, /another extension/);
    await person.press(url, "Resume");
    await eventually(async () => !(await s.call("status")).paused);
  }
  await s.pauses("click", "Onward");
  assert.equal(await tab.evaluate("document.querySelectorAll('meteordroid-overlay').length"), 1);
  s.saw();
  await person.press(url, "Allow once");
  await s.ok("status", { wait_ms: 5_000 });
  await s.ok("click", "Onward");
  s.saw("DELETE /api/7");
});

scene("everyday: the toolbar button is STOP", async (s) => {
  const person = await everyday(s);
  await s.open(HELD);
  await inWorker(person, "chrome.action.onClicked.dispatch({})");
  assert.match(await eventually(async () => (await s.call("status")).pauseReason), /extension's button/);
  await s.fails("read_active_tab", {}, /toolbar button/);
});

scene("everyday: in a window, the person loses no key, and Cancel on the bar drops what was held", async (s) => {
  api(s);
  const desktop = await startDesktop(s), person = await everyday(s, {}, desktop);
  const theirs = await person.open(s.site.page("<textarea id=note style='width:99%;height:90vh'></textarea>"));
  await xdotool(desktop, "mousemove", 600, 500, "click", 1);
  const letter = "the quick brown fox ".repeat(12), typing = xdotool(desktop, "type", "--delay", 30, letter);
  for (let n = 0; n < 4; n++) {
    await s.open(`<input aria-label=Boat>${HELD}`);
    await s.type("Boat", "Heron");
    await s.ok("screenshot");
    await s.ok("click", "Look");
  }
  await typing;
  assert.equal(await theirs.evaluate("note.value"), letter);
  const { url } = await s.ok("get_page_text");
  await s.pauses("click", "Onward");
  s.site.deeds.length = 0;
  // Cancel is somewhere on the bar above the page.
  const top = await theirs.evaluate("screenY + outerHeight - innerHeight") as number;
  for (let x = 300; x < 1_200 && !/Cancel/.test((await s.call("status")).pauseReason); x += 30) {
    await xdotool(desktop, "mousemove", x, top - 28, "click", 1);
  }
  assert.match((await s.pauses("click", "Look")).reason, /Cancel/);
  await person.press(url, "Resume");
  await s.ok("status", { wait_ms: 5_000 });
  await s.ok("click", "Look");
  s.saw("looked");
}, hasDesktop);
