// What the person is shown of a held step, and what each of their answers lets through.
import assert from "node:assert/strict";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually, sleep } from "./support/wait.ts";

const HUMAN = { MINI_COMET_CONFIRM: "human" };

/** A shop whose order is a real POST, which the site records with its body. */
function shop(s: Scene): string {
  s.site.serve(
    "/order",
    async (request) => (s.site.deeds.push(`${request.method} ${await request.text()}`), html("<h1>Thanks</h1>")),
  );
  return `<title>Shop</title><form method=post action=/order><label>Crates <input name=n value=1></label>
    <label>Message <textarea name=m></textarea></label><p>Total <b id=total>€12.50</b></p><button>Buy now</button></form>`;
}

const BILLS = `<table>${
  ["Gas", "Water", "Rent"].map((name, n) =>
    `<tr><td>${name}<td>$${n + 1}10<td><button onclick="did('${name}')">Pay now</button>`
  ).join("")
}</table>`;
const pay = (within: string, confirm?: boolean) => ({ selector_or_text: "Pay now", within, confirm });

scene("approval: the card and the reason give site, amount and text, and the control is outlined", async (s) => {
  const person = await s.attach(HUMAN);
  const url = await s.open(`<div style="height:3000px"></div>${shop(s)}`);
  await s.type("Message", "Ring twice");
  const { reason } = await s.pauses("click", "Buy now");
  await person.findButton(url, "Allow once");
  const heard = (await person.hears(url)).split("Allow this step?").at(-1)!;
  for (const fact of [new URL(url).host, "Buy now", "€12.50", "Message: Ring twice"]) {
    assert.ok(reason.includes(fact) && heard.includes(fact), fact);
  }
  const tab = await person.tab(url);
  const outline = () => tab.evaluate("getComputedStyle(document.querySelector('button')).outlineWidth");
  assert.equal(await outline(), "3px");
  assert.match(await tab.title(), /^⏸ Your turn · \[mc\] Shop$/);
  await person.press(url, "Resume");
  await eventually(async () =>
    await tab.title() === "[mc] Shop" && await tab.evaluate("document.getAnimations().length") === 0
  );
  s.saw();
});

scene("approval: a POST form goes once, and neither a reload nor a script sends it again", async (s) => {
  await s.open(shop(s));
  await s.pauses("click", "Buy now");
  await s.ok("resume");
  s.saw();
  await s.ok("click", { selector_or_text: "Buy now", confirm: true });
  s.saw("POST n=1&m=");
  for (
    const [tool, args] of [["evaluate", { expression: "location.reload()" }], ["history", {
      action: "reload",
    }]] as const
  ) {
    assert.match((await s.pauses(tool, args)).reason, /form again/);
    await s.ok("resume");
  }
  s.saw();
  await s.ok("history", { action: "reload", confirm: true });
  s.saw("POST n=1&m=");
  await s.ok("history", { action: "back" });
  await s.ok("history", { action: "reload" });
  s.saw();
});

scene("approval: it is for one row, also where the page draws that row again", async (s) => {
  const person = await s.attach(HUMAN);
  const url = await s.open(BILLS);
  await s.pauses("click", pay("Water"));
  await person.press(url, "Allow once");
  assert.equal((await s.ok("status", { wait_ms: 5000 })).answer, "allowed");
  await s.pauses("click", pay("Rent"));
  await person.press(url, "Allow once");
  await s.ok("status", { wait_ms: 5000 });
  await (await person.tab(url)).evaluate("document.body.innerHTML += ''");
  await s.ok("click", pay("Rent"));
  assert.equal((await s.ok("status")).answer, undefined);
  s.saw("Rent");
});

scene("approval: a changed amount or value is asked about again, whatever the agent confirms", async (s) => {
  const person = await s.attach();
  const url = await s.open(shop(s));
  const tab = await person.tab(url);
  await s.pauses("click", "Buy now");
  for (const change of ["total.textContent = '€900.00'", "document.forms[0].n.value = 70"]) {
    await s.ok("resume");
    await tab.evaluate(change);
    assert.match((await s.pauses("click", { selector_or_text: "Buy now", confirm: true })).reason, /€900\.00/);
  }
  await tab.evaluate("total.textContent = '€1'");
  await eventually(async () => /page has changed/.test(await person.hears(url)));
  assert.doesNotMatch(await person.hears(url), /Allow once/);
  s.saw();
});

scene("approval: a no holds for that row by every route, until the person says otherwise", async (s) => {
  const person = await s.attach();
  const url = await s.open(BILLS);
  await s.pauses("click", pay("Gas"));
  await person.press(url, "Don't allow");
  assert.equal((await s.ok("status", { wait_ms: 5000 })).answer, "refused");
  await s.ok("click", pay("Water", true));
  await s.pauses("evaluate", { expression: "document.querySelector('button').click()", confirm: true });
  await s.ok("resume");
  assert.match((await s.pauses("click", pay("Gas", true))).hint, /refused this step before/);
  await person.press(url, "Allow once");
  await s.ok("status", { wait_ms: 5000 });
  await s.ok("click", pay("Gas"));
  s.saw("Water", "Gas");
});

scene("approval: an approved deed covers its confirmation, but no new form and no payment", async (s) => {
  const page = (inside: string) =>
    s.open(`<button onclick="d.showModal()">Delete account</button><dialog id=d>${inside}</dialog>`);
  const approve = () => s.ok("click", { selector_or_text: "Delete account", confirm: true });
  const named = `<p>Type quince to confirm</p><input aria-label=Name><button onclick="did('gone')">Destroy it</button>`;
  await page(named);
  await approve();
  await s.type("Name", "quince");
  await s.ok("click", "Destroy it");
  s.saw("gone");
  await page(named);
  await approve();
  await s.type("Name", "another account");
  await s.pauses("click", "Destroy it");
  await s.ok("resume");
  await page(`<p>Settle up first?</p><button onclick="did('paid')">Pay $40</button>`);
  await approve();
  await s.pauses("click", "Pay $40");
  await s.ok("resume");

  const next = s.site.page(
    `<form onsubmit="did('next page'); return false"><p>Are you sure?</p><button>Delete account</button></form>`,
  );
  await s.open(`<a href="${next}">Delete account</a>`);
  await approve();
  await s.ok("click", "Delete account");
  await s.pauses("click", "Delete account");
  await s.ok("resume");
  await s.open(`<button onclick="confirm('This cannot be undone.') && did('native')">Delete account</button>`);
  await approve();
  await s.ok("handle_dialog", { accept: true });
  s.saw("next page", "native");
});

scene("approval: a held native dialog names no button, and once dismissed is not offered", async (s) => {
  const person = await s.attach(HUMAN);
  const url = await s.open(`<button onclick="did(confirm('Delete your account?'))">More</button>`);
  const tab = await person.tab(url);
  const shown = new Promise<{ dismiss(): Promise<void> }>((resolve) => tab.once("dialog", resolve));
  await s.ok("click", "More");
  const { hint, reason } = await s.pauses("handle_dialog", { accept: true });
  assert.match(reason, /Delete your account/);
  assert.doesNotMatch(hint, /Allow once|Resume/);
  await (await shown).dismiss();
  await eventually(async () => /nothing left to allow/.test(await person.hears(url)));
  assert.doesNotMatch(await person.hears(url), /Allow once/);
  s.saw("false");
});

scene("approval: what the page submits by itself is sent once, without typing again", async (s) => {
  s.site.serve("/code", async (request) => (s.site.deeds.push(await request.text()), html("In")));
  await s.open(
    `<form method=post action=/code><input name=c aria-label=Code autocomplete=one-time-code oninput="did('input'); form.submit()"></form>`,
  );
  const args = { selector_or_text: "Code", text: "481516" };
  for (let n = 0; n < 2; n++) {
    assert.doesNotMatch((await s.pauses("type", args)).reason, /481516/);
    await s.ok("resume");
  }
  await s.ok("type", { ...args, confirm: true });
  s.saw("input", "c=481516");
});

scene("approval: the person's key ends the agent's typing, and their closing the tab is named", async (s) => {
  const person = await s.attach();
  const url = await s.open(`<input id=q>`);
  const tab = await person.tab(url);
  await s.ok("click", "#q");
  const typing = s.pauses("type_into_focused", { text: "e".repeat(200), delay_ms: 50 });
  await eventually(() => tab.evaluate("q.value"));
  await tab.keyboard.press("e");
  assert.match((await typing).reason, /person pressed a key/);
  await s.ok("resume");
  await tab.close();
  await sleep(200);
  await s.fails("click", "#q", /person closed/);
});

scene("approval: in a small window the card leaves the form free, and it folds away", async (s) => {
  const person = await s.attach();
  const url = await s.open(
    `<form onsubmit="did('in'); return false"><p><label>User <input></label><p><label>Password <input type=password></label><p><button>Log in</button></form>`,
  );
  await s.ok("resize", { width: 420, height: 380 });
  await s.pauses("click", "Log in");
  await person.findButton(url, "Allow once");
  const covered =
    `[...document.forms[0].elements].filter((el) => { const r = el.getBoundingClientRect(); return document.elementFromPoint(r.x + 5, r.bottom - 2) !== el; }).length`;
  assert.equal(await (await person.tab(url)).evaluate(covered), 0);
  await person.press(url, "Fold away");
  await person.findButton(url, "Show");
  assert.doesNotMatch(await person.hears(url), /Allow once/);
  await person.press(url, "Show");
  await person.press(url, "Allow once");
  await s.ok("status", { wait_ms: 5000 });
  await s.ok("click", "Log in");
  s.saw("in");
});

scene("approval: in human mode a script that reads cookies or storage is held", async (s) => {
  const { cdpUrl } = await s.person();
  for (const expression of ["document['coo' + 'kie']", "localStorage.k", "frames[0].document.cookie"]) {
    await s.start({ ...HUMAN, MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: cdpUrl });
    await s.open(`<iframe hidden></iframe><script>document.cookie = "k=crumb"; localStorage.k = "crumb"</script>`);
    assert.equal(await s.js("document.querySelectorAll('iframe').length"), 1);
    assert.doesNotMatch(JSON.stringify(await s.pauses("evaluate", { expression })), /crumb/);
  }
});

scene("approval: the host's form counts only with an explicit yes", async (s) => {
  const person = await s.person();
  const host = s.spawn({ ...HUMAN, MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: person.cdpUrl });
  await host.request("initialize", { protocolVersion: "2025-06-18", capabilities: { elicitation: {} } });
  await s.open(BILLS);
  await s.pauses("click", pay("Gas"));
  for (const content of [{}, { approve: "true" }, { approve: true }]) {
    const seen = host.lines.length;
    const resuming = s.call("resume");
    const { id, params } = JSON.parse(
      await eventually(() => host.lines.slice(seen).find((line) => /elicitation\/create/.test(line))),
    );
    assert.match(params.message, /Row: Gas/);
    host.write(JSON.stringify({ jsonrpc: "2.0", id, result: { action: "accept", content } }) + "\n");
    assert.equal((await resuming).answer, content.approve === true ? "allowed" : undefined);
  }
  await s.ok("click", pay("Gas"));
  s.saw("Gas");
});

scene("the card names no tile from further up, and takes the price right above its form", async (s) => {
  const tile = (name: string, price: number) => `<li><h3>${name}</h3>$${price} <button>Add</button>`;
  await s.open(
    `<ul>${
      tile("Chart", 12) + tile("Telescope", 149)
    }</ul><p>Chart: $12</p><form><input aria-label=Name><button>Place order</button></form>`,
  );
  assert.match((await s.pauses("click", "Place order")).reason, /^Place order, for \$12\?/);
});
