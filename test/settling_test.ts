// An action returns when what it started has ended, and not before.
import assert from "node:assert/strict";
import { scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { sleep } from "./support/wait.ts";

scene("settling: chained requests, a debounce, a transition and a slow navigation", async (s) => {
  s.site.serve("/slow", async () => (await sleep(250), new Response("Answer")));
  const next = s.site.serve("/next", async () => (await sleep(2500), html("<h1>Arrived</h1>")));
  await s.open(
    `<p id=out>Old</p><button onclick="fetch('/slow').then(() => fetch('/slow')).then((r) => r.text()).then((t) => out.innerText = t)">Chain</button>
    <input aria-label=Find oninput="clearTimeout(window.t); t = setTimeout(() => fetch('/slow').then(() => out.innerText = 'Found ' + value), 300)">
    <button onclick="fold.style.height = '40px'">Unfold</button><div id=fold style="height:0;overflow:hidden;transition:height .3s .1s">Unfolded</div><a href="${next}">Next</a>`,
  );
  assert.equal((await s.ok("click", "Chain")).changes.text, "Answer");
  assert.equal((await s.type("Find", "x")).changes.text, "Found x");
  assert.equal((await s.ok("click", "Unfold")).changes.text, "Unfolded");
  const arrived = await s.ok("click", "Next");
  assert.deepEqual([arrived.url, arrived.changes.text], [next, "Arrived"]);
});

scene("settling: polling does not count, and what never ends is named as pending", async (s) => {
  s.site.silence("/never");
  s.site.serve("/poll", async () => (await sleep(300), new Response("")));
  s.site.serve("/unread", () => new Response("x", { headers: { "cache-control": "no-store" } }));
  await s.open(
    `<button>Idle</button><button onclick="fetch('/never')">Hang</button><button onclick="fetch('/unread')">Fire</button><p id=clock></p>
    <script>setInterval(() => fetch("/poll?t=" + Date.now()), 30); (function tick() { clock.title = Date.now(); setTimeout(tick, 10); })()</script>`,
  );
  for (const target of ["Idle", "Idle", "Fire"]) assert.equal((await s.ok("click", target)).pending, undefined, target);
  assert.match((await s.ok("click", "Hang")).pending, /GET .*\/never/);
});

scene("settling: a timer after a request, and animation frames, also between a batch's steps", async (s) => {
  s.site.serve("/find", () => Response.json("found"));
  const draw = `out.innerHTML = '<button onclick=did(\\'' + value + '\\')>Result</button>'`;
  await s.open(
    `<input aria-label=Slow oninput="fetch('/find').then((r) => r.json()).then(() => setTimeout(() => ${draw}, 200))">
    <input aria-label=Framed oninput="requestAnimationFrame(() => requestAnimationFrame(() => ${draw}))"><p id=out><button>Result</button></p>`,
  );
  for (const field of ["Slow", "Framed"]) {
    await s.ok("batch", {
      steps: [{ action: "type", selector_or_text: field, text: field }, {
        action: "click",
        selector_or_text: "Result",
      }],
    });
  }
  s.saw("Slow", "Framed");
});

scene("settling: a frame right after a click does not stand for one that a later task needs", async (s) => {
  s.site.serve("/slow", () => sleep(80).then(() => new Response("")));
  const needs = [
    "onscroll = draw; scrollBy(0, 1)",
    "pane.onscroll = draw; pane.scrollTop = 9",
    "frame(draw)",
    "new IntersectionObserver(draw).observe(out)",
    "new ResizeObserver(draw).observe(pane)",
    "out.animate({ color: 'red' }, 0).onfinish = draw",
  ];
  for (const later of ["fetch('/slow').then", "scheduler.postTask"]) {
    for (const need of needs) {
      // The handler outlasts a frame's time, so Chrome draws right after it.
      await s.open(
        `<button id=go>Go</button><p id=out></p><div id=pane style="height:50px;overflow:auto"><hr style="height:200px"></div>
        <hr style="height:3000px"><script>const frame = requestAnimationFrame.bind(window), draw = () => out.textContent = "Drawn";
        go.onclick = () => { for (const until = Date.now() + 20; Date.now() < until;); ${later}(() => { ${need} }) }</script>`,
      );
      assert.equal((await s.ok("click", { selector_or_text: "Go" })).changes?.text, "Drawn", `${later} ${need}`);
    }
  }
});

scene("settling: a timer is waited for though the page has rewritten itself", async (s) => {
  await s.open(
    `<button onclick="document.open(); document.write('<p>Wait</p>'); document.close();
      setTimeout(() => document.body.append('Late'), 200)">Go</button>`,
  );
  assert.match((await s.ok("click", { selector_or_text: "Go" })).changes.text, /Late/);
});

scene("settling: what a click moves under the pointer or sets going gets its frame", async (s) => {
  const slow = "for (const until = Date.now() + 20; Date.now() < until;);";
  for (const wait of ["", slow]) {
    await s.open(
      `<style>#card { height: 60px } #card:not(:hover) i { display: none }</style>
      <button onclick="${wait} this.remove()">Dismiss</button><div id=card>Card <i>Hovered</i></div>`,
    );
    assert.equal((await s.ok("click", { selector_or_text: "Dismiss" })).changes.text, "Card Hovered");
    await s.open(
      `<style>.on { color: red; transition: color 5s }</style>
      <button onclick="${wait} out.className = 'on'">Go</button><p id=out></p>
      <script>out.ontransitionrun = () => out.append("Begun")</script>`,
    );
    assert.equal((await s.ok("click", { selector_or_text: "Go" })).changes?.text, "Begun");
  }
});

scene("settling: a menu's delay is waited for when the hover is not an action's first step", async (s) => {
  const page = `<input aria-label=City><button>First</button>
    <p onmouseenter="setTimeout(() => out.textContent = 'Profile', 200)">Account</p><p id=out></p>`;
  const typing = { action: "type", selector_or_text: "City", text: "Ayr" };
  for (const first of [typing, { action: "click", selector_or_text: "First" }]) {
    await s.open(page);
    const { changes } = await s.ok("batch", { steps: [first, { action: "hover", selector_or_text: "Account" }] });
    assert.equal(changes?.text, "Profile", first.action);
  }
});

scene("settling: what follows a slow listener, or any event of the press, is waited for", async (s) => {
  for (const [event, busy] of [["click", 1_500], ["pointerdown", 0], ["pointerup", 0], ["click", 0]]) {
    await s.open(`<button on${event}="for (const until = Date.now() + ${busy}; Date.now() < until;);
      setTimeout(() => out.textContent = 'Late', 200)">Go</button><p id=out></p>`);
    assert.equal((await s.ok("click", "Go")).changes?.text, "Late", `${event} ${busy}`);
  }
});

scene("settling: a click that waits for its page answers only for what follows the click", async (s) => {
  s.site.serve("/api/delete", () => (s.site.deeds.push("the page's own"), new Response("")));
  const script = `out.textContent = "Loaded"; fetch("/api/delete", { method: "POST" })`;
  s.site.serve("/late.js", () => sleep(500).then(() => new Response(script)));
  s.site.serve("/later.js", () => sleep(900).then(() => new Response("")));
  await s.open(`<button onclick="this.after('Clicked')">Go</button><p id=out></p><script>
    setTimeout(() => ["/late.js", "/later.js"].map((src) => document.head.append(Object.assign(document.createElement("script"), { src }))), 400)</script>`);
  await sleep(550);
  assert.equal((await s.ok("click", "Go")).changes.text, "Go Clicked");
  s.saw("the page's own");
});

scene("settling: a timer is waited for though the page rewrote itself while the target was missing", async (s) => {
  await s.open(`<p>Wait</p><script>setTimeout(() => { document.open();
    document.write("<button onclick='setTimeout(() => out.append(42), 200)'>Go</button><p id=out></p>"); document.close() }, 600)</script>`);
  assert.equal((await s.ok("click", "Go")).changes?.text, "42");
});

scene("settling: a value that a page rewrites in a task of its own is told of in the middle of a batch", async (s) => {
  const steps = ["City", "Zip"].map((field) => ({ action: "type", selector_or_text: field, text: "Ayr" }));
  for (const later of ["onmessage = fix; postMessage(0, '*')", "scheduler.postTask(fix)"]) {
    for (let n = 0; n < 3; n++) {
      await s.open(`<input id=city aria-label=City><input aria-label=Zip>
        <script>const fix = () => city.value = "Other"; city.onchange = () => { ${later} }</script>`);
      await s.fails("batch", { steps }, /steps\[0\].*Other/);
    }
  }
});

scene("settling: a step through the history, an idle callback and a timer that a task sets", async (s) => {
  for (
    const begin of [
      "onpopstate = draw; history.back()",
      "onpopstate = () => setTimeout(draw, 100); history.go(-1)",
      "onpopstate = draw; navigation.back()",
      "history.forward(); draw()",
      "requestIdleCallback(draw)",
      "scheduler.postTask(() => form.requestSubmit())",
    ]
  ) {
    for (let n = 0; n < 3; n++) {
      await s.open(`<button id=go>Go</button><form id=form></form><p id=out></p><script>
        const draw = () => out.textContent = "Drawn";
        form.onsubmit = (event) => (event.preventDefault(), setTimeout(draw, 100));
        history.pushState(0, "", "?detail"); go.onclick = () => { ${begin} }</script>`);
      assert.equal((await s.ok("click", "Go")).changes?.text, "Drawn", begin);
    }
  }
});

scene("settling: after a request or a timer there is a new frame, though nothing seems to need one", async (s) => {
  s.site.serve("/slow", () => sleep(60).then(() => new Response("")));
  for (const later of ["fetch('/slow').then(select)", "setTimeout(select, 60)"]) {
    for (let n = 0; n < 4; n++) {
      await s.open(`<button id=go>Go</button><input id=field aria-label=City value=Ayr><p id=out></p><script>
        const select = () => field.setSelectionRange(0, 2);
        field.onselect = () => out.textContent = "Drawn";
        go.onclick = () => { for (const until = Date.now() + 20; Date.now() < until;); ${later} }</script>`);
      assert.equal((await s.ok("click", "Go")).changes?.text, "Drawn", later);
    }
  }
});
