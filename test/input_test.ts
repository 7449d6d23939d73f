// Input arrives on the element that was meant, or the result says that it did not.
import assert from "node:assert/strict";
import { scene } from "./support/scene.ts";
import { sleep } from "./support/wait.ts";

scene("input: a form's fields may be named like any DOM property", async (s) => {
  const names =
    "parentElement getAttribute localName closest nextSibling querySelectorAll innerText id elements action";
  await s.open(
    `<form onsubmit="did('sent'); return false"><label>Port <input></label>${
      names.split(" ").map((name) => `<input name=${name} aria-label=f-${name}>`).join("")
    }<button>Keep</button></form>`,
  );
  await s.type("Port", "Ghent");
  assert.match(await s.text({ format: "markdown" }), /Port/);
  await s.ok("click", "Keep");
  s.saw("sent");
});

scene("input: a double click survives a row that changes its roles, and says when it is halved", async (s) => {
  await s.open(
    `<div onmousedown="firstChild.role = 'button'" ondblclick="did('opened')"><span><b>plan.md</b></span></div>
    <div onclick="cover.hidden = false">notes.md</div>
    <button id=cover hidden style="position:fixed;inset:0" onclick="did('cover')">Other</button>`,
  );
  await s.ok("click", { selector_or_text: "plan.md", count: 2 });
  await s.fails("click", { selector_or_text: "notes.md", count: 2 }, /only the first click/);
  s.saw("opened");
});

scene("input: the pointer travels, and holds modifiers", async (s) => {
  await s.open(
    `<div role=option onmousemove="moves++" onclick="did([moves > 1, event.ctrlKey, event.shiftKey])">Oslo</div>
    <script>moves = 0</script>`,
  );
  await s.ok("click", { selector_or_text: "Oslo", modifiers: ["ctrl", "Shift"] });
  s.saw("true,true,true");
  await s.fails("click", { selector_or_text: "Oslo", modifiers: ["Tab"] }, /Control/);
});

scene("input: a click waits for a script that is still on its way", async (s) => {
  s.site.serve("/late.js", () => sleep(2_600).then(() => new Response("b.onclick = () => did('wired')")));
  await s.open(`<button id=b>Start</button><script async src=/late.js></script>`);
  await s.ok("click", "Start");
  s.saw("wired");
});

scene("input: words in a text are aimed at, in either direction", async (s) => {
  await s.open(`<p>Tides rise and fall twice a day along this coast</p>`);
  await s.ok("click", { selector_or_text: "twice", count: 2 });
  assert.equal((await s.js("String(getSelection())")).trim(), "twice");
  await s.ok("drag", { from: "coast", to: "along" });
  assert.equal(await s.js("String(getSelection())"), "along this coast");
});

scene("input: a drag is straight between its stops", async (s) => {
  await s.open(`<script>path = []; onpointermove = (e) => e.buttons && path.push([e.x, e.y])</script>`);
  await s.ok("drag", { from: "xy=300,200", via: ["xy=100,200"], to: "xy=100,60" });
  const path: number[][] = await s.js("path");
  assert.deepEqual(path.filter(([x, y]) => x !== 100 && y !== 200), []);
  assert.deepEqual(path.at(-1), [100, 60]);
});

scene("input: text stays out of a field that steals the focus", async (s) => {
  await s.open(`<input id=a aria-label=First value=kept><input aria-label=Second onbeforeinput="a.focus()">`);
  const { value } = await s.type("Second", "stray");
  assert.deepEqual([await s.js("a.value"), value], ["kept", ""]);
});

scene("input: a value that did not stick is said, also from the middle of a batch", async (s) => {
  await s.open(
    `<p id=p oninput="p.innerHTML = '<input aria-label=Boat>'"><input aria-label=Boat></p><input aria-label=Berth>
    <p><span role=combobox tabindex=0 aria-label=Rig onclick="l.hidden = false">Sloop</span></p>
    <div id=l role=listbox hidden onclick="l.hidden = true"><div role=option>Ketch</div></div>`,
  );
  assert.equal((await s.type("Rig", "Ketch")).value, "Sloop");
  const steps = ["Boat", "Berth"].map((name) => ({ action: "type", selector_or_text: name, text: "7" }));
  await s.fails("batch", { steps }, /steps\[0\].*Boat.*did not keep/);
});

scene("input: an editable combobox takes its exact match, and a search does not", async (s) => {
  const box = (name: string) =>
    `<input role=combobox aria-label=${name} oninput="nextSibling.hidden = false"><div hidden
    role=listbox onclick="did(event.target.innerText); hidden = true"><p role=option>Go kit</p><p role=option>Go</p></div>`;
  await s.open(`${box("Language")}<search>${box("Find")}</search>`);
  await s.type("Language", "Go");
  await s.type("Find", "Go");
  s.saw("Go");
});

scene("input: a form that the browser refuses is in errors, and a script's check is not", async (s) => {
  await s.open(`<form oninput="checkValidity()"><label>Mail <input type=email></label><button>Keep</button></form>`);
  assert.equal((await s.type("Mail", "nobody")).errors, undefined);
  assert.match((await s.ok("click", "Keep")).errors[0], /"Mail": .*@/);
});

scene("input: replace changes one passage, and keeps a rich text's formatting", async (s) => {
  await s.open(
    `<div id=r contenteditable aria-label=Memo><b>Bold</b> on Monday</div><textarea aria-label=List>a\nb\nb</textarea>`,
  );
  assert.equal((await s.ok("type", { selector_or_text: "Memo", replace: "Monday", text: "Friday" })).value, undefined);
  assert.match(await s.js("r.innerHTML"), /^<b>Bold<\/b>.+Friday$/);
  await s.fails("type", { selector_or_text: "List", replace: "b", text: "c" }, /2 times/);
  await s.fails("type", { selector_or_text: "List", replace: "z", text: "c" }, /0 times/);
  await s.ok("type", { selector_or_text: "List", replace: "a\n", text: "" });
  assert.equal(await s.js("document.querySelector('textarea').value"), "b\nb");
});

scene("input: a batch that a dialog ends says which steps were not taken", async (s) => {
  await s.open(`<button onclick="confirm('Sure?')">Ask</button>`);
  const { done, dialog, hint } = await s.ok("batch", {
    steps: Array(2).fill({ action: "click", selector_or_text: "Ask" }),
  });
  assert.deepEqual([done, dialog.type], [1, "confirm"]);
  assert.match(hint, /cut the run short/);
});

scene("input: a field that takes its text and empties itself gets it once", async (s) => {
  await s.open(`<input aria-label=Tags onchange="did(value); value = ''">`);
  await s.type("Tags", "red");
  s.saw("red");
});
