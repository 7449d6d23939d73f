// Typing, uploads and downloads.
import assert from "node:assert/strict";
import { freeFileName } from "../meteordroid.ts";
import { scene } from "./support/scene.ts";
import { eventually } from "./support/wait.ts";

scene("type: every kind of native field", async (s) => {
  await s.open(
    `<form id=f><input name=text aria-label=Text value=old><input name=n type=number aria-label=Amount value=1><input name=d type=date aria-label=Day>
    <input name=t type=time aria-label=Time><input name=c type=color aria-label=Colour><input name=r type=range aria-label=Level>
    <select name=s multiple aria-label=Tags><option value=a>Alpha<option value=b>Beta<option value=g>Gamma</select><textarea name=e aria-label=Essay></textarea>
    <label><input name=k type=checkbox checked style="display:none"> Keep</label>
    <fieldset><legend>Size</legend><label><input type=radio name=z value=s> Small</label><label><input type=radio name=z value=l> Large</label></fieldset></form>`,
  );
  const values = {
    Text: " Zoë 🚀 ",
    Amount: "12.5",
    Day: "2027-02-28",
    Time: "09:30",
    Colour: "#00ff00",
    Level: "70",
    Tags: "alpha, g",
    Essay: "a\n\n\tb",
    Keep: "false",
    Size: "Large",
  };
  for (const [field, text] of Object.entries(values)) assert.equal((await s.type(field, text)).value, undefined, field);
  assert.deepEqual(await s.js("[...new FormData(f).values()]"), [
    " Zoë 🚀 ",
    "12.5",
    "2027-02-28",
    "09:30",
    "#00ff00",
    "70",
    "a",
    "g",
    "a\n\n\tb",
    "l",
  ]);
  await s.type("Essay", "line\n".repeat(20_000));
  await s.type("Text", "");
  assert.deepEqual(await s.js("[f.e.value.length, f.text.value]"), [100_000, ""]);
});

scene("type: what does not fit is refused, and the field is left alone", async (s) => {
  await s.open(
    `<form id=f onsubmit="did('sent'); return false"><input name=a type=date readonly aria-label=Booked value=2027-01-01><input name=b type=date aria-label=Day value=2027-01-02>
    <input name=c type=number aria-label=Amount value=3><input name=d aria-label=Line value=x><input name=e type=radio checked aria-label=Yes><button id=go>Go</button></form>`,
  );
  const refused: [string, string, RegExp][] = [
    ["Booked", "", /read-only/],
    ["Day", "2027-02-30", /YYYY-MM-DD/],
    ["Amount", "1,5", /a number/],
    ["Line", "y\n", /line break/],
    ["Yes", "false", /cannot be unset/],
    ["Yes", "blue", /true or false/],
    ["#go", "x", /not a field/],
  ];
  for (const [selector_or_text, text, why] of refused) await s.fails("type", { selector_or_text, text }, why);
  assert.deepEqual(await s.js("[...new FormData(f).values()]"), ["2027-01-01", "2027-01-02", "3", "x", "on"]);
  s.saw();
});

scene("type: one change event, and a value that differs is shown", async (s) => {
  await s.open(`<input aria-label=Plain onchange="did('change ' + value)"><input aria-label=Short maxlength=3>
    <input type=checkbox aria-label=Stuck onclick="return false"><input type=password aria-label=Pin maxlength=4>`);
  await s.type("Plain", "a");
  assert.equal((await s.type("Short", "abcdef")).value, "abc");
  assert.equal((await s.type("Stuck", "true")).value, "false");
  assert.equal((await s.type("Pin", "987654")).value, "[redacted]");
  s.saw("change a");
});

scene("type: an editor that indents and closes braces takes code as it is", async (s) => {
  await s.open(`<pre id=editor contenteditable aria-label=Code>old</pre><script>
    editor.onbeforeinput = (event) => { if (event.data) { event.preventDefault(); editor.textContent += event.data.replaceAll("{", "{}"); } };
    editor.onpaste = (event) => { event.preventDefault(); editor.textContent = event.clipboardData.getData("text"); }</script>`);
  await s.type("Code", "if (a) {\n  b();\n}");
  assert.equal(await s.js("editor.textContent"), "if (a) {\n  b();\n}");
});

scene("type: a script-made select and slider", async (s) => {
  await s.open(
    `<div role=combobox aria-label=Fruit tabindex=0 onclick="menu.hidden = false" onkeydown="menu.hidden = true">None</div>
    <ul id=menu role=listbox hidden onclick="did(event.target.innerText); hidden = true"><li role=option>Pineapple<li role=option data-value=p>Pine</ul>
    <div id=knob role=slider aria-label=Volume aria-valuenow=2 tabindex=0 onkeydown="ariaValueNow -= event.key === 'ArrowUp' ? -1 : 1">o</div>`,
  );
  await s.type("Fruit", "pine");
  await s.type("Fruit", "p");
  await s.fails("type", { selector_or_text: "Fruit", text: "Plum" }, /no option.*Pineapple, Pine/);
  await s.type("Volume", "6");
  assert.equal(await s.js("knob.ariaValueNow"), "6");
  s.saw("Pine", "Pine");
});

scene("upload: an input, a label, a picker, a zone's own input and a drop", async (s) => {
  const input = (name: string, more = "") =>
    `<input type=file hidden ${more} onchange="did('${name} ' + [...files].map((file) => file.name))">`;
  await s.open(
    `${input("direct", "id=direct")}<label>Choose photo ${input("label")}</label><div><p>Contract</p>${
      input("zone", "multiple")
    }</div>
    <button onclick="const i = document.createElement('input'); i.type = 'file'; i.onchange = () => did('picker ' + i.files[0].name); i.click()">Attach</button>
    <div ondragover="event.preventDefault()" ondrop="event.preventDefault(); did('drop ' + event.dataTransfer.files[0].size)">Drop it</div>`,
  );
  const paths = [s.file("ü 1.txt", "abc")];
  for (const selector_or_text of ["#direct", "Choose photo", "Contract", "Attach", "Drop it"]) {
    await s.ok("upload_file", { selector_or_text, paths });
  }
  await s.fails("upload_file", { selector_or_text: "#direct", paths: [...paths, ...paths] }, /takes one file/);
  await s.fails("upload_file", { selector_or_text: "#direct", paths: ["/dev/null"] }, /is not a file/);
  assert.match((await s.ok("click", "Attach")).hint, /browser_upload_file/);
  s.saw("direct ü 1.txt", "label ü 1.txt", "zone ü 1.txt", "picker ü 1.txt", "drop 3");
});

scene("upload: never into another zone's input", async (s) => {
  await s.open(`<section><div>Avatar <input type=file hidden onchange="did('avatar')"></div><div>Remarks</div>
    <div ondragover="event.preventDefault()" ondrop="event.preventDefault(); did('invoices')">Invoices</div></section>`);
  const paths = [s.file("a.txt", "a")];
  await s.ok("upload_file", { selector_or_text: "Invoices", paths });
  await s.fails("upload_file", { selector_or_text: "Remarks", paths }, /takes no drop/);
  s.saw("invoices");
});

scene("downloads: from a link, a script and a new tab, overwriting nothing", async (s) => {
  const url = s.site.serve(
    "/export",
    () => new Response("a,b", { headers: { "content-disposition": "attachment; filename=rows.csv" } }),
  );
  const kept = s.file("home/.minicomet/downloads/rows.csv", "mine");
  await s.open(
    `<a href="${url}">Link</a> <a target=_blank href="${url}">Tab</a><button onclick="const a = document.createElement('a');
    a.href = window.URL.createObjectURL(new Blob(['a,b'])); a.download = 'rows.csv'; a.click()">Script</button>`,
  );
  for (const [n, target] of ["Link", "Script", "Tab"].entries()) {
    const { downloads, newTab } = await s.ok("click", target);
    assert.deepEqual(
      [downloads, newTab],
      [[{ path: kept.replace(".csv", ` (${n + 1}).csv`), bytes: 3 }], undefined],
      target,
    );
  }
  assert.equal(Deno.readTextFileSync(kept), "mine");
  const names = ["../../.bashrc", "con.txt", "", "a\u202etxt.exe"].map((name) =>
    freeFileName(s.dir, name).slice(s.dir.length)
  );
  assert.deepEqual(names, ["/_.._.bashrc", "/_con.txt", "/download", "/a_txt.exe"]);
});

scene("downloads: a slow one is pending, holds up no later action, and is reported when it ends", async (s) => {
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  writer.write(new Uint8Array(2048));
  const headers = { "content-type": "application/zip", "content-disposition": "attachment; filename=big.zip" };
  await s.open(
    `<a href="${s.site.serve("/big", () => new Response(readable, { headers }))}">Get</a> <button>Other</button>`,
  );
  assert.match((await s.ok("click", "Get")).pending, /big\.zip/);
  assert.equal((await s.ok("click", "Other")).pending, undefined);
  await writer.close();
  assert.equal((await eventually(async () => (await s.ok("click", "Other")).downloads))[0].bytes, 2048);
});

scene("batch: each field is found and read back after what the one before it set off", async (s) => {
  s.site.serve("/region", () => new Promise((resolve) => setTimeout(() => resolve(new Response("")), 100)));
  const swap = (name: string) =>
    `${name}.outerHTML = '<input id=${name} aria-label=${name} data-is=new oninput=did(this.id+this.dataset.is)>'`;
  await s.open(
    `<input aria-label=first onchange="this.onchange = null; Promise.resolve().then(() => { this.value = 'kept'; ${
      swap("second")
    } })">
    <input id=second aria-label=second><input aria-label=third onchange="setTimeout(() => ${swap("fourth")}, 100)">
    <input id=fourth aria-label=fourth><input aria-label=fifth onchange="fetch('/region').then(() => ${swap("sixth")})">
    <input id=sixth aria-label=sixth>`,
  );
  const steps = "first second third fourth fifth sixth".split(" ")
    .map((name) => ({ action: "type", selector_or_text: name, text: "x", may_fail: true }));
  assert.match(String((await s.ok("batch", { steps })).warnings), /^steps\[0\].*has "kept"\.$/);
  s.saw("secondnew", "fourthnew", "sixthnew");
});

scene("batch: a value that a timer changes at once is never taken for kept", async (s) => {
  await s.open(
    `<input aria-label=Short onchange="setTimeout(() => this.value = this.value.slice(0, 3))"><input aria-label=Other>`,
  );
  const steps = Array.from(
    { length: 50 },
    (_, n) => ({ action: "type", selector_or_text: n % 2 ? "Other" : "Short", text: "abcdef", may_fail: true }),
  );
  assert.equal((await s.ok("batch", { steps })).warnings.length, 25);
});
