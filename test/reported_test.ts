// Kinds of fault that people have met with browser agents, each in more than one build.
import assert from "node:assert/strict";
import { scene } from "./support/scene.ts";
import { sleep } from "./support/wait.ts";

scene(
  "refs: one whose element shows another item is stale; a count, a status or its own new name is no other item",
  async (s) => {
    const row = (n: number) =>
      `<tr><td id=t${n}>Invoice ${n}<td id=s${n}>Open<td><button onclick="did(t${n}.innerText)">Send off</button>`;
    await s.open(`<table>${[1041, 1042].map(row).join("")}</table><a id=inbox href=#>Inbox (3)</a>
    <button onclick="innerText = innerText == 'Play' ? 'Halt' : 'Play'">Play</button><button id=tile>March.pdf</button>`);
    const [first, second, inbox, play, tile] = (await s.items()).map(({ ref }) => ref);
    await s.js(
      `t1041.innerText = "Invoice 1077"; s1042.innerText = "Late"; inbox.innerText = "Inbox (4)"; tile.innerText = "Deed.pdf"`,
    );
    await s.fails("click", first, /another item.*Invoice 1077/);
    await s.fails("click", tile, /stale/);
    for (const ref of [second, inbox, play, play, play]) await s.ok("click", { selector_or_text: ref, confirm: true });
    s.saw("Invoice 1042");
  },
);

scene("twins: labels with repeated ids go by their own fields, and inert or covered ones lose", async (s) => {
  const group = (name: string) =>
    `<p>${name} <input type=radio name=${name} id=view onclick="did(name)"><label for=view>View</label>`;
  await s.open(
    `${
      ["Guests", "Staff"].map(group).join("")
    }<div inert><button>Next</button></div><a href=# onclick="did('live')">Next</a>
    <button style="position:absolute;top:200px">Rename</button><ul role=menu style="position:absolute;top:170px;width:300px;height:99px;margin:0">
    <li role=menuitem onclick="did('item')">Rename</ul>`,
  );
  await s.fails("click", "View", /2 elements/);
  await s.ok("click", { selector_or_text: "View", within: "Staff" });
  for (const words of ["Next", "Rename"]) await s.ok("click", words);
  s.saw("Staff", "live", "item");
});

scene("fields: a mask that heeds keys, a framed spin button, and a half-ticked box", async (s) => {
  await s.open(
    `<label>Card code <input id=m value="__/__"></label><div role=spinbutton aria-label=Crates><input id=n value=1></div>
    <label><input type=checkbox id=all> All</label><input aria-label=Hull class=is-invalid><script>all.indeterminate = true; let held = "";
    const draw = () => m.value = held.padEnd(4, "_").replace(/../, "$&/"); m.oninput = draw;
    m.onkeypress = (e) => { e.preventDefault(); held += e.key; draw() }</script>`,
  );
  const items = await s.items();
  assert.deepEqual([items.at(-2).checked, items.at(-1).invalid], ["mixed", true]);
  const steps = [["Card code", "0931"], ["Crates", "12"], ["All", "false"]].map(([selector_or_text, text]) => ({
    action: "type",
    selector_or_text,
    text,
  }));
  await s.ok("batch", { steps });
  assert.deepEqual(await s.js("[m.value, n.value, all.checked, all.indeterminate]"), ["09/31", "12", false, false]);
});

scene("uploads: a folder goes only into a folder field, and not with a key in it", async (s) => {
  const file = s.file("charts/old/south.txt", "s"), folder = `${s.dir}/charts`;
  await s.open(
    `<input type=file aria-label=One><input id=f hidden type=file webkitdirectory onchange="did(files[0].webkitRelativePath); value = ''">
    <button onclick="f.click()">Choose charts</button>`,
  );
  await s.fails("upload_file", { selector_or_text: "One", paths: [folder] }, /no folder/);
  await s.fails("upload_file", { selector_or_text: "Choose charts", paths: [file] }, /one folder/);
  await s.ok("upload_file", { selector_or_text: "Choose charts", paths: [folder] });
  s.saw("charts/old/south.txt");
  s.file("charts/old/.env", "KEY=1");
  assert.match((await s.pauses("upload_file", { selector_or_text: "Choose charts", paths: [folder] })).reason, /\.env/);
});

scene("between calls: a message and an exception are told once, and a clock is not told again", async (s) => {
  await s.open(`<p role=status id=clock>At 0</p><button onclick="setTimeout(fail, 700)">Keep</button><script>
    function fail() {
      const toast = Object.assign(document.createElement("div"), { innerHTML: "<p role=alert>Not saved</p>" });
      document.body.append(toast); setTimeout(() => toast.remove(), 400); setInterval(() => clock.innerText = "At " + Date.now(), 300);
      setInterval(() => { throw new Error("no berth") }, 100);
    }</script>`);
  await s.ok("click", "Keep");
  await sleep(2_500);
  const next = await s.ok("status");
  assert.ok(next.messages.includes("Not saved"));
  assert.match(String(next.errors), /no berth/);
  await sleep(800);
  const { messages, errors } = await s.ok("status");
  assert.deepEqual([messages, errors], [undefined, undefined]);
});

scene(
  "reading: code has no numbers, tabs or doubled breaks; pictures in cells and struck text are there",
  async (s) => {
    const lines = ["if tide:", "", "    wait()"];
    const builds = [
      `<pre>${
        lines.map((line, n) => `<span style="user-select:none">${n + 1} </span><span>${line}</span>`).join("\n")
      }</pre>`,
      `<pre>${
        lines.map((line, n) =>
          `<div style="display:flex"><span class=line-number>${n + 1}</span><span>${line}</span></div>`
        ).join("")
      }</pre>`,
      `<pre style="display:grid">${lines.map((line) => `<span>${line}\n</span>`).join("\n")}</pre>`,
      `<table><tr><td class=linenos><pre>1\n2\n3</pre><td><pre>${lines.join("\n")}</pre></table>`,
      `<table style="font-family:monospace;white-space:pre">${
        lines.map((line, n) => `<tr><td class=blob-num>${n + 1}<td>${line || "\n"}`).join("")
      }</table>`,
    ];
    for (const build of builds) {
      await s.open(`<p>Before</p>${build}`);
      assert.equal((await s.text()).trimEnd(), `Before\n${lines.join("\n")}`, build);
      assert.equal(await s.text({ format: "markdown" }), `Before\n\n\`\`\`\n${lines.join("\n")}\n\`\`\``, build);
    }
    await s.open(
      `<table style="font-family:monospace;user-select:none"><tr><td>7<td><svg width=9 height=9 aria-label=Paid></svg>
    <td><span style="text-decoration:line-through">$90</span> $60</table><embed src="data:application/pdf,%25PDF" width=300 height=300>`,
    );
    const { text, hint } = await s.ok("get_page_text");
    assert.equal(text, "7\tPaid\t~~$90~~ $60");
    assert.match(hint, /PDF/);
  },
);

scene("controls: an empty dropdown, a grip and an icon that a style draws are listed", async (s) => {
  await s.open(`<style>.star::before { content: "★" } div { width: 90px; height: 20px }</style>
    <div id=pick><input type=hidden><input style="opacity:0;width:0"><div></div><div></div><div></div></div>
    <div id=grip role=separator style="height:4px;cursor:row-resize"></div><p>Boat <i class=star></i></p>
    <script>pick.addEventListener("mousedown", () => {}); document.querySelector("i").addEventListener("click", () => {})</script>`);
  assert.deepEqual((await s.items()).map((item) => item.id ?? item.class), ["pick", "grip", "star"]);
});

scene(
  "pointer: a target that gets no input leaves its pane unscrolled, and a drawn wire is no failed move",
  async (s) => {
    await s.open(
      `<div id=pane style="height:99px;overflow:auto"><p style="margin-top:900px;position:relative"><button>Deep</button>
    <span style="position:absolute;inset:0"></span></div><svg id=d width=400 height=99><rect id=a width=30 height=30 /><rect id=b x=300 width=30 height=30 /></svg>
    <script>b.onmouseup = () => d.append(a.cloneNode())</script>`,
    );
    await s.fails("click", "Deep", /covered/);
    assert.equal(await s.js("pane.scrollTop"), 0);
    assert.equal((await s.ok("drag", { from: "#a", to: "#b" })).moved, undefined);
  },
);

scene("zoom: pictures and sizes are in the page's pixels", async (s) => {
  s.file(
    "profile/Default/Preferences",
    JSON.stringify({ partition: { default_zoom_level: { x: Math.log(0.75) / Math.log(1.2) } } }),
  );
  await s.start({ MINI_COMET_MODE: "persistent", MINI_COMET_PROFILE_DIR: `${s.dir}/profile` });
  await s.open(`<div id=b style="margin:1500px 400px;width:60px;height:40px;background:#00f"></div>`);
  await s.ok("resize", { width: 800, height: 600 });
  const { image } = await s.ok("screenshot", "#b");
  const look =
    `const bitmap = await createImageBitmap(await (await fetch("data:image/png;base64,${image.data}")).blob());
    const pen = new OffscreenCanvas(60, 40).getContext("2d"); pen.drawImage(bitmap, 0, 0);
    return [innerWidth, bitmap.width, ...[[3, 3], [56, 36]].map(([x, y]) => pen.getImageData(x, y, 1, 1).data.join())]`;
  assert.deepEqual(await s.js(look), [800, 60, "0,0,255,255", "0,0,255,255"]);
});

scene("between calls: a message that its own result has shown is not told again", async (s) => {
  await s.open(`<p role=alert id=m></p><button onclick="m.innerText = 'Berth taken'">Keep</button>`);
  assert.deepEqual(Object.keys(await s.ok("click", "Keep")), ["ok", "url", "changes", "strategy"]);
  await sleep(300);
  assert.equal((await s.ok("status")).messages, undefined);
});

scene("twins: a heading's words beat a landmark that is named after them", async (s) => {
  await s.open(
    `<main aria-label="No. 7 - Leaking hull"><h1 onclick="did('heading')">Leaking hull, again</h1><p>${
      "Prose. ".repeat(99)
    }</main>`,
  );
  await s.ok("click", "Leaking hull");
  s.saw("heading");
});

scene(
  "refs: a row goes by its subject, its fields or its picture, and not by what the agent typed into it",
  async (s) => {
    await s.open(
      `<ul><li><b>Harbour</b> <span id=subject>Your berth is ready</span> <button>Archive</button><li><b>Bank</b> <span>Statement</span> <button>Archive</button></ul>
    <table><tr><td><input id=a value=Heron><td><button>Up</button><tr><td><input id=b value=Tern><td><button>Up</button></table><a id=n href=#>1 reply, just now</a>`,
    );
    const [mail, , , first, field, second, link] = (await s.items()).map(({ ref }) => ref);
    await s.type(field, "Gull");
    await s.js(
      `subject.innerText = "Your bill is late"; a.value = "Stork"; n.innerText = "99+ replies, 2 minutes ago"`,
    );
    for (const ref of [mail, first]) await s.fails("click", ref, /stale/);
    for (const ref of [second, link]) await s.ok("click", ref);
  },
);

scene(
  "fields: a mask that keeps its own value gets keys, and a chosen one of several options stays chosen",
  async (s) => {
    await s.open(
      `<input aria-label=Price id=price onkeypress="value = kept += event.key; return false" onkeydown="if (event.key == 'Backspace') kept = ''">
    <div role=combobox id=days aria-label=Days aria-expanded=false tabindex=0 onclick="list.hidden = false; ariaExpanded = true"
      onkeydown="list.hidden = true; ariaExpanded = false">Mon</div>
    <ul role=listbox id=list aria-multiselectable=true hidden><li role=option aria-selected=true onclick="did('toggled')">Mon</ul>
    <script>var kept = ""</script>`,
    );
    await s.type("Price", "42");
    await s.type("Days", "Mon");
    assert.deepEqual(await s.js("[kept, list.hidden]"), ["42", true]);
    s.saw();
  },
);

scene("grids: a row in parts is one row, and columns that are not drawn are said", async (s) => {
  const row = (n: number, cells: string) => `<div role=row aria-rowindex=${n}>${cells}</div>`;
  const cell = (n: number, content: string, more = "") =>
    `<span role=gridcell aria-colindex=${n} ${more}>${content}</span>`;
  const rest = (n: number, name: string) =>
    row(n, cell(2, `<button onclick="did('${name}')">Open</button>`) + cell(3, "", `aria-checked=${n === 2}`));
  await s.open(
    `<div role=grid aria-colcount=9 style="display:flex"><div>${row(2, cell(1, "Rope")) + row(3, cell(1, "Mast"))}</div>
    <div style="width:200px;overflow:auto"><div style="width:900px">${
      rest(2, "Rope") + rest(3, "Mast")
    }</div></div></div>`,
  );
  await s.ok("click", { selector_or_text: "Open", within: "Mast" });
  s.saw("Mast");
  assert.match((await s.ok("get_page_text")).hint, /only the columns in view.*format csv/);
  assert.equal(await s.text({ format: "csv" }), "Rope,Open,true\nMast,Open,false");
});
