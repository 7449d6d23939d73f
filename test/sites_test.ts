// The sites that the agent is kept to, and kept from.
import assert from "node:assert/strict";
import { parseSettings } from "../meteordroid.ts";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually, sleep } from "./support/wait.ts";

const bankOf = (s: Scene) =>
  s.site.serve("/bank", () => (s.site.deeds.push("asked"), html("<title>Bank</title>Savings")), "localhost");

Deno.test("sites: lists as people write them", () => {
  const blocked = (value: string) =>
    parseSettings((name) => ({ HOME: "/h", MINI_COMET_BLOCKED_SITES: value })[name]).blockedSites.map((
      { host, port },
    ) => port ? `${host} ${port}` : host);
  const expected = ["a.example", "xn--bcher-kva.example 8080"];
  for (
    const value of [
      "A.example, bücher.example:8080",
      `"https://a.example/"; '*.bücher.example:8080'`,
      `["a.example.","bücher.example:8080"]`,
    ]
  ) {
    assert.deepEqual(blocked(value), expected);
  }
  assert.throws(() => blocked("a.example/mail"), /MINI_COMET_BLOCKED_SITES.*without a path/);
});

scene("sites: a blocked one is never requested, by any route", async (s) => {
  const bank = bankOf(s);
  const hop = s.site.serve("/hop", () => Response.redirect(bank));
  await s.start({ MINI_COMET_ALLOWED_SITES: "127.0.0.1, localhost", MINI_COMET_BLOCKED_SITES: "localhost" });
  for (const url of [bank, hop, bank.replace("//", "//www."), bank.replace("localhost", "LOCALHOST.")]) {
    for (const tool of ["open_url", "open_and_read_url", "new_tab"]) {
      await s.fails(tool, { url, confirm: true }, /BLOCKED_SITES/);
    }
  }
  for (
    const control of [
      `<a href=${hop} target=_blank>Go</a>`,
      `<form action=${bank}><button>Go</button></form>`,
      `<button onclick="location = '${hop}'">Go</button>`,
    ]
  ) {
    await s.open(control);
    await s.fails("click", "Go", /BLOCKED_SITES/);
  }
  await s.open(
    `<iframe src=${
      s.site.page(`<iframe src=${bank}></iframe>`)
    }></iframe><script>setTimeout(() => location = "${bank}", 900)</script>`,
  );
  await sleep(1_200);
  assert.match((await s.ok("press", { key: "Tab" })).errors[0], /BLOCKED_SITES/);
  await s.fails("open_url", { url: "data:text/html,Hi" }, /ALLOWED_SITES/);
  s.saw();
});

scene("sites: the person goes there, also in the agent's tab, and the agent sees nothing of it", async (s) => {
  const bank = bankOf(s);
  const person = await s.attach({ MINI_COMET_BLOCKED_SITES: `localhost:${new URL(bank).port}` });
  const url = await s.open(`<a href=${bank}>Bank</a>`);
  await (await person.tab(url)).click("a");
  await eventually(() => s.site.deeds.length);
  await person.tab(bank);
  for (const tool of ["get_page_text", "dom_summary", "screenshot", "read_active_tab"]) {
    if (tool === "read_active_tab") await person.open(bank);
    await s.fails(tool, {}, /BLOCKED_SITES/);
  }
  await s.fails("evaluate", { expression: "document.title" }, /BLOCKED_SITES/);
  const told = [
    await s.ok("list_tabs"),
    await s.ok("status"),
    await s.ok("open_url", { url: s.site.page("Back") }),
    await s.ok("logs", { kind: "network" }),
  ];
  assert.doesNotMatch(JSON.stringify(told), /bank|localhost/i);
});
