// No guess between things that differ, and no error between things that are one.
import assert from "node:assert/strict";
import type { Json } from "./support/host.ts";
import { scene } from "./support/scene.ts";

const TABLE = "<table><tr><td>One<tr><td>Two</table>";

scene("twins: a control above and below a table is one, and those of two sections are not", async (s) => {
  const bar = `<div><button onclick="did('older')">Older</button></div>`;
  await s.open(bar + TABLE + bar);
  await s.ok("click", "Older");
  s.saw("older");
  await s.open(`<h2>Boats</h2>${bar}${TABLE}<h2>Crew</h2>${bar}${TABLE}`);
  const { candidates } = await s.fails("click", "Older", /equally well/);
  assert.deepEqual(candidates.map((item: Json) => item.context.match(/^\w+/)[0]), ["Boats", "Crew"]);
});

scene("twins: one under a floating panel loses to the one in it", async (s) => {
  await s.open(`<button onclick="did('back')">Apply</button>
    <div style="position:absolute;top:0;left:0;padding:60px;background:#fff"><button onclick="did('front')">Apply</button></div>`);
  await s.ok("click", "Apply");
  s.saw("front");
});

scene("twins: options of one name, unless they have one value", async (s) => {
  await s.open(
    `<select aria-label=Town onchange="did(value)"><option>-<option value=p>Paris<optgroup label=Ohio><option value=oh>Dublin</optgroup>
    <optgroup label=Ireland><option value=ie>Dublin<option value=p>Paris</optgroup></select>`,
  );
  await s.fails("type", { selector_or_text: "Town", text: "Dublin" }, /oh.* Ohio.*ie.* Ireland/);
  await s.type("Town", "Paris");
  s.saw("p");
});

scene("twins: a ref whose element was reused is stale, and a renamed one says what it hit", async (s) => {
  await s.open(`<button id=f>Follow</button><div id=v style="height:60px;overflow:auto"><div style="height:900px">
    <button id=b style="position:sticky;top:0" onclick="did('row')">Row 0</button></div></div>
    <script>v.onscroll = () => b.innerText = "Row 9"; f.onclick = () => v.scrollTop = 300</script>`);
  const [follow, row] = await s.items();
  await s.ok("click", follow.ref);
  await s.fails("click", row.ref, /stale/);
  await s.js("void setTimeout(() => f.firstChild.data = 'Following', 600)");
  await s.ok("wait_for", "Following");
  assert.equal((await s.ok("click", follow.ref)).matched, "Following");
  s.saw();
});

scene("twins: a word in a sentence names no field, and typed marks match typeset ones", async (s) => {
  await s.open(
    `<p>Please tell us about the colour of your boat today.</p><p><input></p><button onclick="did('x')">Owner’s 9–5 “café”</button>`,
  );
  await s.fails("type", { selector_or_text: "colour", text: "red" }, /No field/);
  await s.ok("click", `Owner's 9-5 "cafe\u0301"`);
  s.saw("x");
});

scene("twins: a row's actions are reached, however they are hidden", async (s) => {
  for (
    const [off, on] of [["display:none", "display:inline"], ["visibility:hidden", "visibility:visible"], [
      "opacity:0",
      "opacity:1",
    ]]
  ) {
    await s.open(
      `<style>button { ${off} } li:hover button { ${on} }</style><ul>${
        ["Ash", "Elm"].map((name) => `<li>${name} <button onclick="did('${name}')">Rename</button>`).join("")
      }</ul>`,
    );
    await s.ok("click", { selector_or_text: "Rename", within: "Elm" });
    s.saw("Elm");
  }
});

scene("twins: an argument that names another tab is an error", async (s) => {
  await s.open(`<button onclick="did('hit')">Keep</button>`);
  for (const name of ["index", "tab", "tabId", "pageId"]) {
    await s.fails("click", { selector_or_text: "Keep", [name]: 7 }, /browser_set_active_tab/);
  }
  s.saw();
});

scene("twins: a control with a shortcut in its name beats the same words in a sentence", async (s) => {
  await s.open(`<p>Press <b>Edit page</b> to begin</p><button title="Edit page [e]" onclick="did('edit')"></button>`);
  await s.ok("click", "Edit page");
  s.saw("edit");
  assert.match((await s.ok("click", "to begin")).hint, /no control/);
});
