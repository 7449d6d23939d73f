// The walk, names and the locator.
import assert from "node:assert/strict";
import { scene } from "./support/scene.ts";

const button = (label: string, deed = label) => `<button onclick="did('${deed}')">${label}</button>`;

scene("text: nothing hidden, however it is hidden", async (s) => {
  const hiders = [
    "hidden",
    'style="display:none"',
    'style="visibility:hidden"',
    'style="opacity:0"',
    'style="height:0;overflow:hidden"',
    'style="position:absolute;left:-9999px"',
    'style="position:absolute;width:1px;height:1px;overflow:hidden;clip:rect(0,0,0,0)"',
    'style="position:fixed;top:0;left:100%;width:200px"',
    'style="transform:scaleY(0)"',
    'style="clip-path:inset(100%)"',
    'style="text-indent:-9999px"',
    'style="font-size:0"',
    'style="color:transparent"',
    'style="content-visibility:hidden"',
  ];
  await s.open(`<p>Shown</p>${hiders.map((how) => `<div role=alert ${how}>Payment <b>failed</b></div>`).join("")}
    <details><summary>More</summary>Folded</details><template>Template</template><noscript>No script</noscript>
    <div style="visibility:hidden"><span style="visibility:visible">Peeks out</span></div>
    <div style="height:0;overflow:hidden"><p style="position:fixed;top:300px">Escapes</p></div>`);
  assert.equal(await s.text(), "Shown\nMore\nPeeks out\nEscapes");
});

scene("text: blocks on their own lines, cells apart, frames and shadow trees in place", async (s) => {
  const inner = s.site.page(`<p>Far</p><iframe srcdoc="<p>Deep"></iframe>`, "localhost");
  await s.open(
    `<p>A <b>bo</b>ld<br>word</p><table><tr><td>Bob<td><div>2</div><td><td>20<td><button>Edit</button><button>Copy</button>
    <tr><td>Eve<td>3</table><iframe src="${inner}"></iframe><div id=host>slotted</div><pre>a\n  b</pre>
    <script>host.attachShadow({ mode: "closed" }).innerHTML = "<p>Sealed <slot></slot></p>"</script>`,
  );
  assert.equal(await s.text(), "A bold\nword\nBob\t2\t\t20\tEdit Copy\nEve\t3\nFar\nDeep\nSealed slotted\na\n  b");
});

scene("text: pages without loss, never splits a character, and finds passages", async (s) => {
  await s.open(`<p>${"ab🚀".repeat(10)}`);
  let whole = "";
  for (let offset = 0; offset !== undefined;) {
    const part = await s.ok("get_page_text", { max_chars: 3, offset });
    assert.ok(part.text.isWellFormed());
    [whole, offset] = [whole + part.text, part.nextOffset];
  }
  assert.equal(whole, "ab🚀".repeat(10));
  await s.open(
    `${"<p>Filler line of some length.</p>".repeat(300)}<p>The refund takes 5 days.</p>${"<p>More.</p>".repeat(300)}`,
  );
  const found = await s.ok("get_page_text", { query: "REFUND" });
  assert.ok(found.matches === 1 && found.text.includes("The refund takes 5 days.") && found.text.length < 500);
  assert.equal((await s.ok("get_page_text", { query: "absent" })).matches, 0);
});

scene("summary: accessible roles, names and states", async (s) => {
  await s.open(
    `<span id=l>Town</span><input aria-labelledby=l value=Wick><label>Size <select><option>S<option selected>M</select></label>
    <a href=/x><img alt=Home width=9 height=9></a><button aria-expanded=false><svg aria-hidden=true></svg><span style="position:absolute;left:-9999px">Menu</span></button>
    <label><input type=checkbox checked style="display:none"> Keep</label><input type=submit disabled>
    <div style="cursor:pointer">Card <b>one</b></div><form><input name=id aria-label=Id><input name=children hidden></form>
    <button style="margin-top:3000px">Low</button>`,
  );
  const items = (await s.items()).map(({ ref: _, tag: __, type: ___, ...rest }) => rest);
  assert.deepEqual(items, [
    { role: "textbox", name: "Town", value: "Wick" },
    { role: "combobox", name: "Size", value: "M" },
    { role: "link", name: "Home" },
    { role: "button", name: "Menu", expanded: false },
    { role: "checkbox", name: "Keep", checked: true },
    { role: "button", name: "Submit", disabled: true },
    { role: "button", name: "Card one" },
    { role: "textbox", name: "Id" },
    { role: "button", name: "Low", offscreen: true },
  ]);
});

scene("summary: on screen first when cut, paged, searched, and only a modal's", async (s) => {
  await s.open(
    `${
      Array.from({ length: 300 }, (_, n) => `<p>Row ${n} <a href=#${n}>Link ${n}</a> <button>Open</button></p>`).join(
        "",
      )
    }
    <div id=m role=dialog aria-modal=true hidden style="position:fixed;top:9px;background:white"><button>Inside</button></div>`,
  );
  await s.ok("scroll", "Link 200");
  const first = await s.ok("dom_summary", { max_items: 10 });
  assert.ok(
    first.total === 600 && first.count === 10 && first.items.every((item: { offscreen?: true }) => !item.offscreen),
  );
  const refs = new Set();
  for (const offset of [0, 250, 500]) for (const { ref } of await s.items({ max_items: 250, offset })) refs.add(ref);
  assert.equal(refs.size, 600);
  assert.deepEqual((await s.items({ query: "link 299" })).map((item) => item.name), ["Link 299"]);
  await s.js("m.hidden = false");
  assert.deepEqual((await s.items()).map((item) => item.name), ["Inside"]);
});

scene("locator: each strategy, and words that look like selectors", async (s) => {
  await s.open(
    `<button id=b>Go</button><a href=#a>Guide</a><input aria-label=Who placeholder="Your name"><img alt=Logo width=9 height=9>
    <section aria-label=Totals>12</section><abbr title=Weight>kg</abbr><p>Just words</p><select><option>Ripe</select>
    <address><i>x</i></address><label>Address * <input></label>${
      ["Node.js", "#general", "Details", "a > b"].map((label) => button(label)).join("")
    }<details></details>`,
  );
  const strategies = {
    "Go": "role:button",
    "guide": "role:link",
    "Who": "role:textbox",
    "Ripe": "role:option",
    "Totals": "label",
    "Your name": "placeholder",
    "Logo": "alt",
    "Weight": "title",
    "words": "text",
    "Address *": "role:textbox",
    "#b": "selector",
    "abbr": "selector",
    "//a": "selector",
    "text=just WORDS": "selector",
    "role=link[name='Guide']": "selector",
    'button:has-text("Go")': "selector",
  };
  for (const [target, strategy] of Object.entries(strategies)) {
    assert.equal((await s.ok("wait_for", target)).strategy, strategy, target);
  }
  for (const words of ["Node.js", "#general", "Details", "a > b"]) await s.ok("click", words);
  s.saw("Node.js", "#general", "Details", "a > b");
  await s.fails("click", "css=div[", /not a valid selector/);
});

scene("locator: Name is not Company name, and Niger is not Nigeria", async (s) => {
  await s.open(`<label>Company name <input id=company></label><label>Name * <input id=own></label>
    <label>Country <select id=country><option>-<option>Nigeria<option>Niger</select></label>
    <label>Origin <select id=origin2><option>-<option>Romania</select></label>${button("Unsubscribe")}`);
  await s.type("Name", "Ada");
  await s.type("Country", "Niger");
  await s.fails("type", { selector_or_text: "Origin", text: "Roman" }, /no such option.*Romania/);
  assert.deepEqual(await s.js("[company.value, own.value, country.value, origin2.value]"), ["", "Ada", "Niger", "-"]);
  assert.equal((await s.type("Company", "Acme")).matched, "Company name");
  await s.fails("click", "Subscribe", /candidates.*Unsubscribe/);
  s.saw();
});

scene("locator: fifty Edit buttons are candidates, and within picks the row", async (s) => {
  const rows = Array.from({ length: 50 }, (_, n) => `<tr><td>User ${n}<td>${button("Edit", `edit ${n}`)}`);
  await s.open(`<a href=#me>User 7</a><table>${rows.join("")}<tr><td>Locked user<td></table>`);
  const { candidates } = await s.fails("click", "Edit", /50 elements match/);
  assert.equal(candidates[2].context, "User 2 Edit");
  await s.ok("click", candidates[2].ref);
  for (const within of ["User 4", "User 7", "tr:nth-child(50)"]) {
    await s.ok("click", { selector_or_text: "Edit", within });
  }
  await s.fails("click", { selector_or_text: "Edit", within: "Locked user" }, /Nothing matches .*within/);
  s.saw("edit 2", "edit 4", "edit 7", "edit 49");
});

scene("locator: within a card, a flat section, a fieldset and a frame", async (s) => {
  const card = (name: string, has = true) =>
    `<div class=card><h3>${name}</h3><div>${has ? button("Pick", name) : ""}</div></div>`;
  const framed = s.site.page(button("Pick", "framed"), "localhost");
  await s.open(
    `<div>${card("Basic", false)}${card("Pro")}</div><h2>Billing</h2><label>City <input id=a></label><h2>Shipping</h2>
    <label>City <input id=b></label><fieldset><legend>Gift</legend><label>City <input id=c></label></fieldset><iframe title=Extras src="${framed}"></iframe>`,
  );
  await s.ok("click", { selector_or_text: "Pick", within: "Pro" });
  await s.ok("click", { selector_or_text: "Pick", within: "Extras" });
  await s.fails("click", { selector_or_text: "Pick", within: "Basic" }, /Nothing matches/);
  await s.type("City", "Ayr", "Billing");
  await s.type("City", "Oban", "Gift");
  assert.deepEqual(await s.js("[a.value, b.value, c.value]"), ["Ayr", "", "Oban"]);
  s.saw("Pro", "framed");
});

scene("locator: captions that are not tied to their fields", async (s) => {
  await s.open(`<div><span>Street:</span> <input id=a></div><table><tr><td>Zip<td><input id=b></table>
    <form>First <input id=c> Last <input id=d></form><div><label>Notes</label><p>Shown on the slip</p><textarea id=e></textarea></div>
    <div><input type=checkbox id=f> Gift wrap</div><div contenteditable id=g><p>Dear reader</p></div>`);
  const values = { Street: "a", Zip: "b", First: "c", Last: "d", Notes: "e", "Gift wrap": "true", "Dear reader": "g" };
  for (const [caption, text] of Object.entries(values)) await s.type(caption, text);
  assert.equal(await s.js("[a, b, c, d, e].map((el) => el.value).join('') + f.checked + g.innerText"), "abcdetrueg");
});

scene("refs: bound to their element, in frames too, and never reused", async (s) => {
  const framed = s.site.page(button("Inner"), "localhost");
  const body = `<p id=list>${button("One")}${button("Two")}</p><iframe src="${framed}"></iframe>`;
  await s.open(body);
  const [one, two, inner] = (await s.items()).map((item) => item.ref);
  await s.js("list.firstChild.replaceWith(list.firstChild.cloneNode(true))");
  await s.ok("click", two);
  await s.ok("click", inner);
  await s.fails("click", one, /stale/);
  await s.open(body);
  for (const ref of [two, inner, "@e9999"]) await s.fails("click", ref, /stale/);
  s.saw("Two", "Inner");
});

scene("reach: nested frames of other sites, and closed roots inside closed roots", async (s) => {
  const deepest = s.site.page(`<div style="height:900px"></div><x-a></x-a><script>
    const seal = (name, content) => customElements.define(name, class extends HTMLElement {
      constructor() { super(); this.attachShadow({ mode: "closed" }).innerHTML = content; } });
    seal("x-b", \`<input aria-label=Code oninput="did(value)">${button("Deep")}${button("Buy now")}\`);
    seal("x-a", "Outer <x-b></x-b>")</script>`);
  const middle = s.site.page(
    `<div style="height:700px"></div><iframe src="${deepest}" style="border:9px solid;padding:7px"></iframe>`,
    "localhost",
  );
  await s.open(
    `<div style="height:2000px"></div><iframe src="${middle}" width=600 height=400 style="transform:scale(.8)"></iframe>`,
  );
  await s.ok("click", "Deep");
  await s.type("Code", "42");
  await s.pauses("click", "Buy now");
  s.saw("Deep", "42");
});

scene("a page of 100,000 elements gives small answers", async (s) => {
  await s.open(`${"<p><a href=#x>link</a> words</p>".repeat(50_000)}${button("Last")}`);
  for (const [tool, args] of [["dom_summary", {}], ["get_page_text", {}], ["click", "Last"]] as const) {
    assert.ok(JSON.stringify(await s.ok(tool, args)).length < 10_000, tool);
  }
  s.saw("Last");
});

scene("locator: captions after their fields, before their radios, and in a row above", async (s) => {
  await s.open(`<div><input id=a><label>Given</label></div><div><input id=b><label>Family</label></div>
    <p><label>Yes</label><input type=radio name=r id=c> <label>No</label><input type=radio name=r id=d></p>
    <table><tr><th>From<th>To<tr><td><input id=e><td><input id=f></table>`);
  for (const [caption, text] of Object.entries({ Given: "a", Family: "b", No: "true", To: "f", From: "e" })) {
    await s.type(caption, text);
  }
  assert.deepEqual(await s.js("[a.value, b.value, c.checked, d.checked, e.value, f.value]"), [
    "a",
    "b",
    false,
    true,
    "e",
    "f",
  ]);
});

scene("locator: a form's rows are no twins, a negation is no part, and a term has its definition", async (s) => {
  await s.open(
    `<form>${["Ann", "Bob"].map((name) => `<div><b>${name}</b> <button>Remove</button></div>`).join("")}</form>${
      button("Don’t save", "no")
    }
    <dl><dt>Mail<dd>${button("Change", "mail")}<dt>Phone<dd>555<dd>${
      button("Change", "phone")
    }</dl><p>$49<sup>99</sup>`,
  );
  await s.fails("click", "Remove", /2 elements match/);
  await s.fails("click", "Save", /Nothing matches/);
  await s.ok("click", { selector_or_text: "Change", within: "Phone" });
  assert.match(await s.text(), /\$49\^99/);
  s.saw("phone");
});

scene(
  "locator: a transparent field under its floating label counts, and a widget's unseen select does not",
  async (s) => {
    await s.open(`<div><span>Email</span><input id=mail aria-label=Email style="opacity:0"></div>
    <div><span>Tags</span><select aria-label=Tags tabindex=-1 style="opacity:0"><option>Red</select></div>`);
    assert.deepEqual((await s.items()).map((item) => item.name), ["Email"]);
    await s.type("Email", "a@b.example");
    assert.equal(await s.js("mail.value"), "a@b.example");
  },
);

scene("a large page: what is taken over from the last walk reads as a new walk does", async (s) => {
  const rows = Array.from(
    { length: 1_500 },
    (_, n) => `<tr class=r${n % 3}><td><a href=#>Boat ${n}</a> <b>now</b><td><span>Berth</span>`,
  );
  await s.open(
    `<style>.few .r1 { display: none } .quiet span { visibility: hidden } #only:checked ~ table .r2 { display: none }</style>
    <label for=only>Only</label><input type=checkbox id=only><input id=f aria-label=Note><table id=t>${
      rows.join("")
    }</table><button onclick="o.innerText = 'Done'">End</button><p id=o>`,
  );
  const read = async () => Deno.readTextFileSync((await s.ok("get_page_text", { save_as: "page" })).path);
  const edits = [
    "t.rows[900].cells[1].innerText = 'Sold'",
    "t.rows[700].remove()",
    "t.rows[20].before(t.rows[1200])",
    "t.rows[1000].hidden = true",
    "f.value = 'set'",
    "document.body.className = 'quiet'",
    "t.className = 'few'",
    "only.click()",
    "t.insertRow(600).innerHTML = '<td><button>New</button>'",
  ];
  for (const edit of edits) {
    const { changes } = await s.ok("evaluate", { expression: `void (${edit})` });
    if (/Sold|New/.test(edit)) assert.match(changes.text, /^(Boat 900 now\tSold|New)$/);
    const quick = await read();
    // A new style sheet makes the next read measure everything.
    await s.js("void document.head.append(document.createElement('style'))");
    assert.ok(quick === await read(), edit);
  }
  assert.equal((await s.ok("click", "End")).changes.text, "Done");
  assert.equal((await s.ok("click", "Boat 1497")).strategy, "role:link");
});

scene("a large page: rows that were put off are found, count as twins, and report their changes", async (s) => {
  const row = (n: number) =>
    `<li>Boat ${n} ${
      n === 2 || n === 1_500
        ? "<button>Moor</button>"
        : n === 1_700
        ? `<button aria-label=Sail onclick="did('sail')"></button>`
        : ""
    }`;
  const page = `<button onclick="u.children[1200].append('sold')">Sell</button><ul id=u>${
    Array.from({ length: 4_000 }, (_, n) => row(n)).join("")
  }</ul>`;
  await s.open(page);
  const { estimated, fullLength, text } = await s.ok("get_page_text", { max_chars: 1_000 });
  assert.deepEqual((await s.ok("click", "Sell")).changes, { text: "Boat 1200 sold" });
  await s.fails("click", "Moor", /2 elements/);
  await s.open(page);
  const steps = [{ action: "click", selector_or_text: "Sail" }, { action: "wait_for", selector_or_text: "Boat 9" }];
  assert.equal((await s.ok("batch", { steps })).changes, undefined);
  s.saw("sail");
  const whole = await s.ok("get_page_text", { max_chars: 60_000 });
  assert.ok(
    estimated && !whole.estimated && whole.text.startsWith(text) && Math.abs(fullLength / whole.fullLength - 1) < 0.2,
  );
});

scene("a small page: what a style alone shows or hides far from a click is reported", async (s) => {
  const ways = [
    "display:none",
    "visibility:hidden",
    "opacity:0",
    "color:transparent",
    "font-size:0",
    "height:0;overflow:hidden",
    "position:absolute;left:-9999px",
    "scale:0",
    "content-visibility:hidden",
  ];
  const filler = "<p>Filler</p>".repeat(70);
  const page = (rule: string) =>
    `<style>p { display: inline } ${rule}</style><div><button>Go</button>${filler}</div>
    <section><div><div class=far>Far words</div>${filler}</div></section>`;
  for (const way of ways) {
    await s.open(page(`body:not(:has(button:focus)) .far { ${way} }`));
    assert.equal((await s.ok("click", { selector_or_text: "Go" })).changes?.text, "Far words", way);
  }
  for (const way of ways.filter((way) => !/transparent/.test(way))) {
    await s.open(page(`body:has(button:focus) .far { ${way} }`));
    assert.equal((await s.ok("click", { selector_or_text: "Go" })).changes?.gone, "Far words", way);
  }
  await s.open(page("body:has(.on) .far { color:transparent }").replace("<button", `$& onclick="className = 'on'"`));
  assert.equal((await s.ok("click", { selector_or_text: "Go" })).changes?.gone, "Far words");
});

scene("a small page: what is slotted, or drawn by a new shadow root, is reported", async (s) => {
  const filler = "<p>Filler</p>".repeat(70);
  await s.open(
    `<style>p { display: inline }</style><div><button onclick="host.append('Slotted')">Add</button>
    <button onclick="plain.attachShadow({ mode: 'open' }).append('Rooted')">Attach</button>${filler}</div>
    <div id=host><template shadowrootmode=open><div><slot style="display:block"></slot>${filler}</div></template></div>
    <section><div id=plain></div></section>`,
  );
  assert.equal((await s.ok("click", { selector_or_text: "Add" })).changes?.text, "Slotted");
  assert.equal((await s.ok("click", { selector_or_text: "Attach" })).changes?.text, "Rooted");
});

scene("a small page: a frame is still searched and guarded after a change beside it", async (s) => {
  const card = s.site.page(
    `<button onclick="this.outerHTML = '<input autocomplete=cc-number value=4242424242424242>'">Use a card</button>
    <button>Save</button>`,
    "localhost",
  );
  await s.open(
    `<div><button onclick="this.after('Noted')">Note</button><button>Save</button>${"<b>Filler</b> ".repeat(70)}</div>
    <form onsubmit="did('sent'); return false"><div><iframe src="${card}"></iframe></div><button>Continue</button></form>`,
  );
  await s.ok("click", { selector_or_text: "Note" });
  await s.fails("click", { selector_or_text: "Save" }, /2 elements/);
  await s.ok("click", { selector_or_text: "Use a card" });
  assert.equal((await s.call("click", { selector_or_text: "Continue" })).paused, true);
  s.saw();
});
