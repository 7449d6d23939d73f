// Batches and flows as jobs: when they stop, their checks, rows and tables, and replay.
import assert from "node:assert/strict";
import { api } from "./support/api.ts";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually, sleep } from "./support/wait.ts";

const click = (selector_or_text: string, more = {}) => ({ action: "click", selector_or_text, ...more });
const type = (selector_or_text: string, text: string) => ({ action: "type", selector_or_text, text });
const ONWARD = `<button type=button onclick="did('onward')">Onward</button>`;
const flowFile = (s: Scene, name: string, steps: object[]) => s.file(name, JSON.stringify({ version: 1, steps }));

/** The steps that add a boat through a form, which the server draws again with a mark for the name "Taken". */
function addBoat(s: Scene) {
  const form = (mark = "") =>
    html(
      `<form method=post><label>Boat <input name=boat ${mark}></label><button>Add</button></form><p id=why>${
        mark && "In use"
      }`,
    );
  const url = s.site.serve("/boats", async (request) => {
    const boat = request.method === "POST" && String((await request.formData()).get("boat"));
    if (boat && boat !== "Taken") s.site.deeds.push(boat);
    return form(boat === "Taken" ? "aria-invalid=true aria-describedby=why" : "");
  });
  return [{ action: "open_url", url }, type("Boat", "{{boat}}"), click("Add")];
}

scene("jobs: a step that did not take ends the run, also when its answer is slow", async (s) => {
  s.site.serve("/slow", async () => (await sleep(2_600), new Response("", { status: 409 })));
  const gone = s.site.serve("/gone", () => html("Gone", { status: 410 }));
  await s.open(`<button onclick="fetch('/slow', { method: 'PUT' })">Slow</button>${ONWARD}
    <form onsubmit="berth.className = 'is-invalid'; return false"><label>Berth <input id=berth></label><button>Check</button></form>
    <label>Depth <input oninput="value = value.replace('.', '')"></label><label>Lit <input type=checkbox onclick="return false"></label>
    <iframe srcdoc="<form method=post action=/frame><button>Inner</button></form>"></iframe><a href="${gone}">Away</a>`);
  s.site.serve("/frame", () => html("<input aria-label=Draught aria-invalid=true>"));
  const refused = [
    [click("Slow"), /PUT .*409/],
    [click("Check"), /marked \\"Berth/],
    [click("Check"), /marked \\"Berth/],
    [type("Depth", "1.5"), /Depth.*15/],
    [type("Lit", "true"), /Lit/],
    [click("Inner"), /Draught/],
    [click("Away"), /410/],
  ] as const;
  for (const [step, cause] of refused) {
    assert.equal((await s.fails("batch", { steps: [step, click("Onward")] }, cause)).done, 0);
  }
  s.saw();
});

scene("jobs: no stop at a retry, a formatting, a form that empties itself, or a login page", async (s) => {
  let tries = 0;
  s.site.serve("/save", () => new Response("", { status: tries++ ? 200 : 401 }));
  const login = s.site.serve("/login", () => html("<input type=password>", { status: 403 }));
  await s.open(`<script>const save = () => fetch("/save", { method: "POST" }).then((r) => r.ok || save())</script>
    <form onsubmit="save().then(() => (tag.value = '', tag.ariaInvalid = true)); return false"><label>Tag <input id=tag></label><button>Keep</button></form>
    <label>Fee <input onchange="value = '$' + Number(value).toLocaleString('en', { minimumFractionDigits: 2 })"></label>
    <label>Day <input onchange="value = value.split('-').reverse().join('.')"></label>${ONWARD}`);
  const steps = [type("Fee", "1234.5"), type("Day", "2026-03-09"), type("Tag", "red"), click("Keep"), click("Onward")];
  assert.equal((await s.ok("batch", { steps: [...steps, { action: "open_url", url: login }] })).done, 6);
  s.saw("onward");
});

scene("jobs: may_fail goes on, and a dialog cuts a run short unless its next step answers it", async (s) => {
  await s.open(`<button onclick="confirm('Tidy up?') && did('tidied')">Tidy</button>${ONWARD}`);
  const optional = { action: "wait_for", selector_or_text: "Banner", timeout_ms: 50, may_fail: true };
  const cut = await s.call("batch", { steps: [optional, click("Tidy"), click("Onward")] });
  assert.deepEqual([cut.ok, cut.done, cut.dialog.type], [undefined, 2, "confirm"]);
  assert.match(cut.hint, /browser_handle_dialog.*from:2/);
  assert.match(cut.warnings[0], /Banner/);
  await s.ok("handle_dialog", { accept: false });
  assert.equal(
    (await s.ok("batch", { steps: [click("Tidy"), { action: "handle_dialog", accept: true }, click("Onward")] })).ok,
    true,
  );
  s.saw("tidied", "onward");
});

scene("jobs: a check takes whole words and numbers, and says what is there", async (s) => {
  await s.open(`<p id=a>Total 12.50, not paid</p><p id=b>-3 boats</p><input id=c type=password value=Open-sesame-9>`);
  const check = (selector_or_text: string, text: string, state?: string) => ({
    selector_or_text,
    text,
    state,
    timeout_ms: 0,
  });
  for (const args of [check("#a", "total 12.50"), check("#b", "-3"), check("#a", "13", "hidden")]) {
    await s.ok("wait_for", args);
  }
  for (const text of ["12", "50", "paid", "Tot"]) await s.fails("wait_for", check("#a", text), /has \\"Total 12.50/);
  for (const text of ["3", "boat"]) await s.fails("wait_for", check("#b", text), /-3 boats/);
  await s.fails("wait_for", check("#c", "Open"), /redacted/);
});

scene("jobs: a refused row is named and skipped, and the steps are saved once, as a flow for rows", async (s) => {
  const job = {
    steps: addBoat(s),
    rows_file: s.file("boats.csv", "\ufeffFleet\r\nBoat;Owner\r\nHeron;A\r\nTaken;B\r\nTern;C\r\n"),
  };
  const stopped = await s.fails("batch", job, /row 2 \(Boat: Taken\).*In use.*from_row:1 and from:2/);
  assert.deepEqual([stopped.rowsDone, stopped.done], [1, 2]);
  assert.equal((await s.ok("batch", { ...job, from_row: 2 })).rowsDone, 3);
  assert.equal((await s.ok("flow", { action: "save", name: "jobs/add.json" })).steps, 3);
  await s.fails("flow", { action: "run", name: "jobs/add.json" }, /rows, with the columns boat/);
  await s.ok("flow", { action: "run", name: "jobs/add.json", rows: [["boat"], [7], [null]] });
  s.saw("Heron", "Tern", "7");
  assert.match((await s.command(["log"])).stdout, /Row 1: .*sent POST \/boats 200/);
});

scene(
  "jobs: a cell is no selector, script or secret, and a fault in any row stops the job before it begins",
  async (s) => {
    const item = (name: string) =>
      `<li data-name='${name}'><span>${name}</span> <button onclick="did(parentNode.dataset.name)">Moor</button>`;
    await s.open(`<ul id=all>${["#all", `a"]b`, "Rope ladder", "Hook"].map(item).join("")}</ul>`);
    const moor = (within: string, ...names: string[]) => ({
      steps: [click("Moor", { within })],
      rows: [["n", "x"], ...names.map((name) => [name, "x"])],
    });
    await s.ok("batch", moor("{{n}}", "#all"));
    await s.ok("batch", moor(`[data-name="{{n}}"]`, `a"]b`));
    await s.fails("batch", moor("{{n}}", "Hook", "Rope"), /row 2.*part of a longer name/);
    s.saw("#all", `a"]b`, "Hook");
    await s.fails("batch", moor("{{n}}", "Hook", " "), /Nothing was done.*row 2.*empty/);
    await s.fails("batch", moor(`//li[@data-name="{{n}}"]`, "Hook", `"] | //*["`), /XPath/);
    const rows = [["n"], ["{{secret:pin}}"]];
    await s.fails(
      "batch",
      { rows, steps: [{ action: "evaluate", expression: "did('{{n}}')" }] },
      /cannot go into expression/,
    );
    await s.fails("batch", { rows, steps: [type("Pin", "{{secret:a}}{{n}}")] }, /would name a secret/);
    await s.pauses("batch", { steps: [click("Moor")], rows_file: s.file("home/.aws/list.csv", "n\nHook") });
    s.saw();
  },
);

scene("jobs: Allow all rows covers the listed rows once, and is not offered for money", async (s) => {
  api(s);
  const person = await s.attach({ MINI_COMET_CONFIRM: "" });
  const row = (name: string) =>
    `<li>${name} <button onclick="fetch('/api/${name}', { method: 'POST' })">Moor</button><button>Pay now</button>`;
  const url = await s.open(["Ash", "Elm", "Oak"].map(row).join(""));
  const job = (words: string) => ({
    steps: [click(words, { within: "{{n}}" })],
    rows: [["n"], ["Ash"], ["Elm"], ["Oak"]],
  });
  await s.pauses("batch", job("Moor"));
  await eventually(async () => /Ash\nElm\nOak/.test(await person.hears(url)));
  await person.press(url, "Allow all 3 rows");
  await s.ok("status", { wait_ms: 5_000 });
  assert.equal((await s.ok("batch", job("Moor"))).rowsDone, 3);
  await s.pauses("batch", { ...job("Moor"), from_row: 2 });
  await person.press(url, "Don't allow");
  await s.ok("status", { wait_ms: 5_000 });
  await s.pauses("batch", job("Pay now"));
  await person.findButton(url, "Allow once");
  assert.doesNotMatch(await person.hears(url), /Allow all/);
  s.saw("POST /api/Ash", "POST /api/Elm", "POST /api/Oak");
});

scene("jobs: tables as CSV, and one file for a run that takes two calls", async (s) => {
  const cells = (row: number, ...texts: [number, string][]) =>
    `<div role=row aria-rowindex=${row}>${
      texts.map(([n, text]) => `<div role=gridcell aria-colindex=${n}>${text}</div>`).join("")
    }</div>`;
  await s.open(
    `<h2>Fees</h2><table><tr><th colspan=2>Fee<tr><td>@sum<br>more<td>+1,200.50<tr><td>-2+3<td><input type=checkbox checked></table>
    <div role=grid aria-label=Pinned>${
      cells(1, [2, "b"]) + cells(2, [2, "d"]) + cells(1, [1, "a"]) + cells(2, [1, "c"])
    }</div>`,
  );
  assert.equal(await s.text({ format: "csv" }), `Fee,Fee\n"'@sum\nmore","+1,200.50"\n'-2+3,true`);
  assert.equal(await s.text({ format: "csv", within: "Pinned" }), "a,b\nc,d");
  let isUp = false;
  const url = s.site.serve(
    "/list/*",
    ({ url }) =>
      url.endsWith("2") && !isUp
        ? html("", { status: 503 })
        : html(`<table><tr><th>No<th>Of<tr><td>${url.at(-1)}<td>3</table>`),
  );
  const job = {
    steps: [{ action: "open_url", url: `${url}{{p}}` }, { action: "read", format: "csv" }],
    rows: ["p", 1, 2, 3],
    save_as: "all",
  };
  await s.fails("batch", job, /503/);
  isUp = true;
  assert.equal(Deno.readTextFileSync((await s.ok("batch", { ...job, from_row: 1 })).path), "No,Of\n1,3\n2,3\n3,3\n");
  await s.open("<p>Prose");
  await s.fails("get_page_text", { format: "csv" }, /no table/);
});

scene("jobs: a project's flow stays in the project, replaces only a flow, and has no probes", async (s) => {
  await s.open("<p>Page");
  await s.js("document.title");
  await s.js("document.title = 'Set'");
  Deno.symlinkSync("/", `${s.dir}/out`);
  await s.fails("flow", { action: "save", name: "out/flow.json" }, /outside/);
  await s.fails("flow", { action: "save", name: s.file("deno.json", "{}") }, /no flow/);
  const { steps } = JSON.parse(Deno.readTextFileSync((await s.ok("flow", { action: "save", name: "a.json" })).path));
  assert.deepEqual(steps.map(({ action, expression }: Record<string, string>) => expression ?? action), [
    "open_url",
    "document.title = 'Set'",
  ]);
  flowFile(s, "typo.json", [click("Moor", { withn: "Ash" })]);
  await s.fails("flow", { action: "run", name: "typo.json" }, /steps\[0\]\.withn/);
});

scene("replay: several flows, another base, rows, the worst code and a report", async (s) => {
  const steps = addBoat(s), base = new URL(s.site.page("")).origin;
  const add = flowFile(s, "add.json", [{ action: "open_url", url: "https://boats.example/boats" }, ...steps.slice(1)]);
  const rows = s.file("rows.csv", "boat\n<b>Heron\nTaken\nTern");
  const failed = await s.command(["replay", add, "--base", base, "--rows", rows]);
  assert.equal(failed.code, 1);
  assert.ok(Deno.statSync(failed.stdout.match(/Picture: (.*)/)![1]).size > 1_000);
  assert.equal((await s.command(["replay", add, "--base", base, "--rows", rows, "--from-row", "2"])).code, 0);
  s.saw("<b>Heron", "Tern");
  const open = { action: "open_url", url: s.site.page(`<h1>&lt;script>1</h1><button>Pay now</button>`) };
  const flows = [[open, click("Pay now")], [open, {
    action: "wait_for",
    selector_or_text: "h1",
    text: "2",
    timeout_ms: 0,
  }], [open]]
    .map((own, n) => flowFile(s, `${n}.json`, own));
  const { code, stdout } = await s.command(["replay", ...flows, "--report", "out/run.html"]);
  assert.deepEqual([code, stdout.match(/^(ok|FAIL|PAUSE)/gm)], [2, ["ok", "PAUSE", "ok", "FAIL", "ok"]]);
  const report = Deno.readTextFileSync(`${s.dir}/out/run.html`);
  assert.equal(report.match(/data:image\/jpeg/g)!.length, 5);
  assert.match(report, /&#60;script&#62;1[^]*1 of 3 flows passed/);
});

scene("jobs: the result after a cancelled run says how far that got", async (s) => {
  await s.open(ONWARD);
  const steps = [click("Onward"), { action: "wait_for", selector_or_text: "Never" }];
  s.host.request("tools/call", { name: "browser_batch", arguments: { steps } }, "run").catch(() => {});
  await eventually(() => s.site.deeds.length);
  await sleep(1_000);
  s.host.notify("notifications/cancelled", { requestId: "run" });
  assert.match((await s.ok("get_page_text")).warning, /cancelled, with 1 steps done.*from:1/);
});

scene("jobs: a save that starts late is waited for, and its refusal ends the run", async (s) => {
  s.site.serve("/late", async (request) => {
    const boat = await request.text();
    return s.site.deeds.push(boat), new Response("", { status: boat === "Taken" ? 409 : 200 });
  });
  await s.open(`<input id=boat aria-label=Boat>
    <button onclick="setTimeout(() => fetch('/late', { method: 'POST', body: boat.value }), 900)">Keep</button>`);
  const job = { steps: [type("Boat", "{{boat}}"), click("Keep")], rows: ["boat", "Heron", "Taken", "Tern"] };
  assert.equal((await s.fails("batch", job, /409/)).rowsDone, 1);
  s.saw("Heron", "Taken");
  await s.fails("batch", { steps: [type("Boat", "Taken"), click("Keep")] }, /409/);
  s.saw("Taken");
  await s.open(`<button onclick="note.append('Copied'); setTimeout(() => note.replaceChildren(), 900)">Copy</button>
    <p id=note></p>`);
  assert.equal((await s.ok("batch", { steps: [click("Copy")] })).changes.text, "Copied");
});

scene("jobs: a field that turns its text down as it is left is not submitted", async (s) => {
  await s.open(`<p><input aria-label=Crew onblur="value = Math.min(value, 12)">
    <p><input aria-label=Port onblur="value = ''"><button onclick="did('chosen')">Bergen, Norway</button>
    <p><input aria-label=Day value=2026-01-01 onblur="value = value.includes('-') ? value.replaceAll('-', '.') : defaultValue">
    <p><input aria-label=Tags onblur="after(value); value = ''"><p><input aria-label=Fee value=1.234 onblur="value = '1.234'"><button onclick="did('onward')">Save</button>`);
  for (const [name, text] of [["Crew", "40"], ["Port", "Oslo"], ["Day", "soon"]]) {
    await s.fails("batch", { steps: [type(name, text), click("Save")] }, RegExp(`${name}.*as it was left.*no click`));
  }
  await s.fails("batch", { steps: [type("Crew", "30"), type("Fee", "1234"), click("Save")] }, /Crew.*12/);
  s.saw();
  const kept = [type("Crew", "7"), type("Day", "2026-03-09"), type("Tags", "red, blue"), type("Fee", "1234")];
  await s.ok("batch", { steps: [...kept, click("Save"), type("Port", "Berg"), click("Bergen, Norway")] });
  s.saw("onward", "chosen");
});

scene("jobs: a field that takes its text a moment after it is left is submitted with it", async (s) => {
  // As React does on a slow machine, the page works in slices of 5 ms, between which input gets through.
  for (const [event, slices] of [["blur", 0], ["focusout", 0], ["blur", 14]]) {
    await s.open(`<input id=due aria-label=Due><button onclick="did(taken)">Save</button><script>
      let taken = "nothing";
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = ({ data: left }) => {
        if (!left) return taken = due.value;
        for (const end = performance.now() + 5; performance.now() < end;);
        port2.postMessage(left - 1);
      };
      due.addEventListener("${event}", () => requestAnimationFrame(() => port2.postMessage(${slices})))</script>`);
    await s.ok("batch", { steps: [type("Due", "March"), click("Save")] });
    s.saw("March");
  }
});

scene("jobs: what a field shows a moment after it is left is in the answer", async (s) => {
  await s.open(`<input aria-label=Mail onblur="setTimeout(() => note.append('Address is free'), 200)">
    <input aria-label=Name><p id=note></p>`);
  const { changes } = await s.ok("batch", { steps: [type("Mail", "a@example.com"), type("Name", "A")] });
  assert.match(changes.text, /Address is free/);
});

scene("jobs: an autosave is waited for, a refetch hides no refusal, and lost signs are no formatting", async (s) => {
  s.site.serve("/rpc", async (request) => {
    const body = await request.text();
    return s.site.deeds.push(body), new Response("", { status: body === "write" ? 500 : 200 });
  });
  const url = s.site.page(`<script>const post = (body) => fetch("/rpc", { method: "POST", body })</script>
    <input aria-label=Note oninput="setTimeout(() => post(value), 900)"><button onclick="post('write').then(() => post('read'))">Keep</button>
    <input aria-label=Bare oninput="value = value.replace(/\\W/g, '')">`);
  await s.ok("batch", { steps: [{ action: "open_url", url }, type("Note", "{{n}}")], rows: ["n", "one", "two"] });
  await s.fails("batch", { steps: [click("Keep")] }, /500/);
  s.saw("one", "two", "write", "read");
  for (const text of ["1,234.50", "$12.50", "a.b@example.com", "C++"]) {
    await s.fails("batch", { steps: [type("Bare", text)] }, /did not keep/);
  }
  await s.ok("batch", { steps: [type("Bare", "555-0142"), type("Bare", "DE44 5001")] });
});

scene(
  "jobs: merged cells keep their columns beside hidden rows, and a dialog that no step answers fails a replay",
  async (s) => {
    const url = await s.open(`<table><tr><td rowspan=2>g1<td>a<tr hidden><td>b<tr><td rowspan=0>g2<td>c<tr><td>d</table>
    <button onclick="confirm('Sure?')">Tidy</button>`);
    assert.equal(await s.text({ format: "csv" }), "g1,a\ng2,c\ng2,d");
    assert.equal(
      (await s.command(["replay", flowFile(s, "tidy.json", [{ action: "open_url", url }, click("Tidy")])])).code,
      1,
    );
  },
);

scene("rows: a cell that the page lacks is not taken for a longer one, another column's, or a message's", async (s) => {
  const row = (...cells: string[]) =>
    `<tr><td>${cells.join("<td>")}<td><button onclick="did('${
      cells[0]
    }'); closest('tr').remove(); note.innerHTML = 'Gone: <b>${cells[1]}</b>'">Go</button>`;
  const steps = [click("Go", { within: "{{key}}" })];
  for (const keys of [["bo@x.org", "ann@x.org"], ["11", "13"], ["Rope", "Rope"]]) {
    await s.open(
      `<p id=note></p><table>${
        row("11", "Rope", "5", "Bo (bo@x.org)") + row("12", "Hook", "13", "Jo (jo.ann@x.org)")
      }</table>`,
    );
    assert.equal((await s.fails("batch", { steps, rows: ["key", ...keys] }, /row 2/)).rowsDone, 1);
    s.saw("11");
  }
});

scene(
  "jobs: a refusal by a login page, in the answer's body, in a new tab or of a download ends the run",
  async (s) => {
    s.site.serve("/login", () => html("<input type=password>"));
    s.site.serve("/expired", () => new Response(null, { status: 303, headers: { location: "/login?next=/" } }));
    s.site.serve("/logout", () => new Response(null, { status: 303, headers: { location: "/login" } }));
    s.site.serve("/graphql", () => Response.json({ data: { add: null }, errors: [{ message: "Taken" }] }));
    s.site.serve("/broken", () => html("Broken", { status: 500 }));
    const posts = (path: string) =>
      `<button onclick="fetch('${path}', { method: 'POST' }).then((r) => r.text())">Keep</button>`;
    const refused = [
      [posts("/expired"), /login has run out/],
      ["<form method=post action=/expired><button>Keep</button></form>", /login has run out/],
      [posts("/graphql"), /was refused.*Taken/],
      ["<form method=post action=/broken target=_blank><button>Keep</button></form>", /500, in a new tab/],
      ["<a download href=/broken>Keep</a>", /download.*failed/],
    ] as const;
    for (const [page, cause] of refused) {
      await s.open(page + ONWARD);
      assert.equal((await s.fails("batch", { steps: [click("Keep"), click("Onward")] }, cause)).done, 0);
    }
    await s.open(posts("/logout"));
    await s.ok("batch", { steps: [click("Keep")] });
    s.saw();
  },
);

scene("jobs: a read waits for slow data, and does not pass an old page off as the next", async (s) => {
  s.site.serve("/slow", async () => (await sleep(3_000), new Response("Heron")));
  s.site.serve("/broken", () => new Response("", { status: 500 }));
  const url = s.site.page(`<h1>Boats</h1><p id=list></p><button onclick="fetch('/broken')">Next</button>
    <script>fetch("/slow").then((answer) => answer.text()).then((text) => list.append(text))</script>`);
  const read = { action: "read", within: "#list" };
  const { reads } = await s.fails(
    "batch",
    { steps: [{ action: "open_url", url }, read, click("Next"), read] },
    /500.*read last/,
  );
  assert.deepEqual(reads, ["Heron"]);
});

scene("flows: a trial row before the real ones does not double the steps", async (s) => {
  const steps = addBoat(s);
  for (const rows of [["boat", "Trial"], ["boat", "Heron", "Tern"]]) await s.ok("batch", { steps, rows });
  assert.equal((await s.ok("flow", { action: "save", name: "add" })).steps, steps.length);
});

scene("replay: a slow download arrives before the browser closes", async (s) => {
  async function* slowly() {
    for (let n = 0; n < 4; n++) yield await sleep(900).then(() => new Uint8Array(5_000));
  }
  const headers = { "content-disposition": "attachment; filename=log.bin" };
  s.site.serve("/log", () => new Response(ReadableStream.from(slowly()), { headers }));
  const steps = [{ action: "open_url", url: s.site.page("<a href=/log>Export</a>") }, click("Export")];
  assert.equal((await s.command(["replay", flowFile(s, "export.json", steps)])).code, 0);
  assert.equal(Deno.statSync(`${s.dir}/home/.minicomet/downloads/log.bin`).size, 20_000);
});

scene("jobs: no stop at a short message, a stepper, a side check, equal reads or a grouped table", async (s) => {
  s.site.serve("/twin", () => Response.json({ success: false }));
  await s.open(
    `<button onclick="note.innerText = 'Listed'; setTimeout(() => note.innerText = '', 1_500)">Add</button><p id=note></p>
    <input id=crew aria-label=Crew oninput="fetch('/twin', { method: 'POST' }).then((r) => r.text())"><button onmousedown="crew.value++">More</button>
    <button onclick="fetch('/missing')">Look</button><table><tr><td rowspan=2>Deck<td>Rope<td><button>Go</button><tr><td>Mast<td><button>Go</button></table>`,
  );
  const read = { action: "read", within: "table" },
    check = { action: "wait_for", selector_or_text: "Listed", timeout_ms: 500 };
  await s.ok("batch", { steps: [click("Add"), check, type("Crew", "5"), click("More"), read, click("Look"), read] });
  await s.ok("batch", { steps: [click("Go", { within: "{{part}}" })], rows: ["part", "Rope", "Mast"] });
});
