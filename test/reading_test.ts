// Markdown, articles and the two readers.
import assert from "node:assert/strict";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually, sleep } from "./support/wait.ts";

const prose = (topic: string, sentences = 4) =>
  `This is a sentence about ${topic}, and it runs on long enough to count as prose. `.repeat(sentences).trim();
const read = (s: Scene, body: string, args = {}) => s.ok("open_and_read_url", { url: s.site.page(body), ...args });

scene("markdown: headings, lists, tables, code, quotes and absolute links", async (s) => {
  const url = await s.open(
    `<h2>Setup <a href=#setup>#</a></h2><p>See <a href="../a (1)">the guide</a> and <code>run()</code>.<span hidden>Unseen</span></p>
    <ol start=3><li>Three<ul><li><p>Inner</p></li></ul><li>Four<pre><code class=language-py>if a:\n\n    b()</code></pre></ol>
    <table><tr><th>Key<th>A|B<tr><td rowspan=2>x<td>1<tr><td>2</table><blockquote><p>Said</p></blockquote>`,
  );
  assert.equal(
    await s.text({ format: "markdown" }),
    [
      "## Setup",
      `See [the guide](${new URL(url).origin}/a%20%281%29) and \`run()\`.`,
      "3. Three\n   - Inner\n4. Four\n   ```py\n   if a:\n   \n       b()\n   ```",
      "| Key | A\\|B |\n| --- | --- |\n| x | 1 |\n| | 2 |",
      "> Said",
    ].join("\n\n"),
  );
});

scene("article: the main content, without the furniture", async (s) => {
  const { text, hint } = await read(
    s,
    `<header><a href=/>Masthead</a></header><nav>Sections</nav><h1>Harbour</h1><div class="page has-sidebar"><div>
    ${
      ["boats", "nets", "tides", "frost", "gulls", "rope"].map((topic) => `<p>${prose(topic)}`).join("")
    }<div class=share-tools>Share this</div><aside class=warning>Mind the ice</aside></div>
    <div class=sidebar><p>${prose("offers", 1)}</div></div><div id=comments><p>${
      prose("opinions")
    }</div><footer>Imprint</footer>`,
  );
  assert.match(text, /^# Harbour\n\n.*boats[^]*rope[^]*Mind the ice$/);
  assert.doesNotMatch(text, /Masthead|Sections|Share|offers|opinions|Imprint/);
  assert.match(hint, /Comments were left out/);
});

scene("article: threads, docs and dashboards come through whole", async (s) => {
  const thread = `<main><h1>Crash on start</h1><article><p>${prose("the crash", 6)}</article>
    <div class=comments>${
    ["Same here", prose("a fix"), "Thanks!"].map((words, n) =>
      `<div class=comment><a href=/u>user${n}</a><p>${words}</div>`
    ).join("")
  }</div></main>`;
  assert.match((await read(s, thread)).text, /the crash[^]*user0[^]*Same here[^]*a fix[^]*user2[^]*Thanks!/);
  const posts = [prose("the question", 40), "No.", "Try again."].map((words) =>
    `<div class=post><b>Member</b><p>${words}</div>`
  );
  assert.match((await read(s, posts.join(""))).text, /the question[^]*No\.[^]*Try again\./);
  const docs = `<main><section id=intro><p>${
    prose("the API", 12)
  }</section><section id=navigation><h2>Navigation</h2><pre>go(<span class=comment>/* to */</span>)</pre></section>
    <section><h2>See also</h2><ul><li><a href=/a>Routing</a></ul></section></main>`;
  assert.match((await read(s, docs)).text, /the API[^]*Navigation[^]*go\(\/\* to \*\/\)[^]*Routing/);
  const dashboard = `<div class=widget>Revenue <b>1,204</b></div><div><p>${
    prose("the quarter", 5)
  }</div><div class=widget><table><tr><th>Region<th>Sum<tr><td>North<td>7</table></div>`;
  assert.match((await read(s, dashboard)).text, /Revenue 1,204[^]*the quarter[^]*\| North \| 7 \|/);
});

const paragraphs = (...topics: string[]) => topics.map((topic) => `<p>${prose(topic)}</p>`).join("");
const STORY = paragraphs("boats", "nets", "tides", "frost", "gulls", "rope");

scene("article: what stands between the title and the main text is kept", async (s) => {
  const story = await read(
    s,
    `<meta property=og:type content=article><div class=top><h1>Harbour</h1><p>${prose("the lead", 1)}</p>
    <div><a href=/print>Print</a></div><div>Withdrawn on <time>3 May</time></div></div><div>${STORY}${STORY}</div><div>Back issues</div>`,
  );
  assert.match(story.text, /^# Harbour\n\n.*the lead.*\n\nWithdrawn on 3 May\n\n.*boats/);
  assert.doesNotMatch(story.text, /Print|Back issues/);
  const product = await read(
    s,
    `<div><h1>Kettle</h1><dl>${"<dt>Option<dd>€5".repeat(30)}</dl></div><div>${STORY}${STORY}</div>`,
  );
  assert.match(product.text, /^# Kettle(\n\nOption\n\n€5){30}\n\n.*boats/);
});

scene("article: a class name alone loses no content", async (s) => {
  const laidOut = `<main><div class=sidebar-left>${paragraphs("plans")}</div>
    <div class=padding-breadcrumbs>${paragraphs("prices", "seats")}</div>${STORY}
    <div class=breadcrumbs>Home / Plans</div></main>`;
  const { text } = await read(s, laidOut);
  assert.match(text, /plans[^]*prices[^]*boats/);
  assert.doesNotMatch(text, /Home/);
  const menu = `<nav>${"<a href=/x>One more department</a> ".repeat(120)}</nav>`;
  const only = await read(s, `${menu}<div class=related-product><h2>Mower</h2><div>$1,499</div></div>`);
  assert.equal(only.text, "## Mower\n\n$1,499");
  const tiles = Array.from({ length: 30 }, (_, n) => `<div><a href=/p${n}>Balm of the kind ${n}</a> €${n}</div>`);
  const astray = await read(s, `<div class=ticker>${STORY}</div><main>${tiles.join("")}</main>`);
  assert.match(astray.text, /kind 0[^]*kind 29/);
});

scene("article: a list gives each entry's address once", async (s) => {
  const tile = (n: number, more = "") =>
    `<li><a href=/p${n}><img width=20 height=20 alt="Picture ${n}"></a><h3><a href=/p${n}>A kettle of the size ${n}</a></h3>
    <p>${
      prose("steam", 1)
    }</p><div>In stock</div><a href=/p${n}>Read more</a> <a href="/cart?add=${n}">Add to cart</a> <a href=/m${n}>Manual</a>${more}</li>`;
  const alone =
    `<li><a href=/p9><img width=20 height=20 alt="Picture 9"></a><h3>A cup</h3><a href=/p8>Read more</a></li>`;
  const { text } = await read(
    s,
    `<ul>${[1, 2, 3, 4].map((n) => tile(n)).join("")}${alone}</ul>`,
  );
  const count = (words: string) => text.split(words).length - 1;
  assert.deepEqual(
    ["/p1)", "/p4)", "In stock", "Manual", "Picture", "Picture 9", "Read more", "/p8)", "Add to cart"].map(count),
    [1, 1, 4, 4, 1, 1, 1, 1, 0],
  );
});

scene("article: a log and a reference keep what they repeat", async (s) => {
  const method = (name: string) =>
    `<h2><a href=#${name}>What ${name} takes and gives</a></h2><dl><dt>timeout<dd>${
      prose("waiting", 6)
    }<dt>Returns<dd><a href=/t>ReadableStreamDefaultController</a></dl>`;
  const log = ["odd", "even", "odd"].map((row) => `<div class=${row}>Connection refused by the upstream server</div>`)
    .join("");

  const { text } = await read(
    s,
    `<main><p><a href=#put>What put takes and gives</a></p>${method("get")}${method("put")}${log}</main>`,
  );
  const count = (words: string) => text.split(words).length - 1;
  assert.deepEqual(
    ["about waiting", "DefaultController", "Connection refused", "## [What put"].map(count),
    [12, 2, 3, 1],
  );
});

scene("article: what only looks like a copy, an offer or a signpost is kept", async (s) => {
  const thrice = (part: (n: number) => string) => [1, 2, 3].map(part).join("");
  const cards = thrice((n) => `<div><h2><a href=/p${n}>A post with the number ${n}</a></h2><p>Blurb</div>`).repeat(2);
  const cases: [string, string, number][] = [
    [`<div class=intro>${paragraphs("us", "this blog")}</div><div class=posts>${cards}</div>`, "number 3", 2],
    [
      `<table>${thrice((n) => `<tr><td><a href=/b${n}>Deploy ${n}</a><td><a href=/b${n}>Failed</a>`)}</table>`,
      "Failed",
      3,
    ],
    [thrice((n) => `<p><a href=/runs/${n}>Report</a> <a href=#c${n}>save()</a></p>`), "Report", 3],
    [
      ["text-sm", "text-sm md:text-lg"].map((name) => `<ul class="${name}"><li>Daily backups for 30 days</ul>`).join(
        "",
      ),
      "Daily",
      2,
    ],
    [thrice((n) => `<div><h3><a href=/p>A kettle of the large size</a></h3>Ordered on ${n} June</div>`), "kettle", 3],
    [`${paragraphs("pumps")}<blockquote>${paragraphs("pumps")}<p>Never on 4.2.</blockquote>`, "Never", 1],
    ["<p>Read: <a href=/r>repo:read</a></p><p>Write: <a href=/w>repo:write</a></p>", "repo:", 2],
    ["<div><div>Sponsored</div><a href=/ad>Kettles</a></div>", "Sponsored", 1],
    [`<p>Status: <span class="sr-only sm:not-sr-only">Overdue</span></p>`, "Overdue", 1],
  ];
  for (const [body, words, times] of cases) {
    const { text } = await read(s, body);
    assert.equal(text.split(words).length - 1, times, text);
  }
});

scene("article: a story loses its links for sharing, and a picture whose caption says the same", async (s) => {
  const body = `<article><h1>Tides</h1><div>By the harbour desk</div><div>4 min read</div><div>Share this story</div>
    <a href="https://example.com/sharer.php?u=x">Teilen</a><p>${prose("tides", 12)}</p><h2>Print</h2><div>Email</div>
    <figure><img alt="The quay" width=9 height=9><figcaption>The quay at dawn</figcaption></figure>
    <figure><img alt="A rising curve" width=9 height=9><figcaption>Heights</figcaption></figure>
    <p>${prose("moons", 12)}</p><div><a href="https://example.com/send?phone=1&text=Hi">Write to us</a></div>
    <div>1887</div><p>Follow the harbour desk on Instagram.</p><div class=post-author>${
    prose("the desk", 1)
  }</div></article>`;
  const { text } = await read(s, `<meta property=og:type content=article>${body}`);
  assert.match(
    text,
    /By the harbour desk[^]*## Print\n\nEmail\n\nThe quay at dawn\n\n!\[A rising curve][^]*Write to us[^]*1887/,
  );
  assert.doesNotMatch(text, /Teilen|!\[The quay/);

  const posts = [prose("knots", 12), prose("ropes", 12)].map((words) => `<div class=post><p>${words}</div>`).join("");
  const thread = `<h1>Knots</h1>${posts}<div class="post by-author"><p>${prose("the fix", 1)}</div>`;
  assert.match((await read(s, `<meta property=og:type content=article>${thread}`)).text, /about the fix/);
});

scene("article: a quoted post is cut short, unless the article has it nowhere else", async (s) => {
  const post = (body: string, n: number) =>
    `<div class=post><a href=/u>Member</a>${body}<a href="/reply?to=${n}">Reply</a></div>`;
  const posts = [
    paragraphs("the question"),
    `<blockquote><div>Member said:</div>${paragraphs("the question")}</blockquote><p>No.</p>`,
    `<blockquote>${paragraphs("the manual")}</blockquote><p>Yes.</p>`,
  ];
  const { text } = await read(s, `<main>${posts.map(post).join("")}</main><aside>${paragraphs("the manual")}</aside>`);
  const count = (words: string) => text.split(words).length - 1;
  assert.deepEqual(["about the question", "about the manual", "[Member]", "Reply"].map(count), [5, 4, 3, 0]);
  assert.match(text, /> Member said: This .*…\n\nNo\./);
});

scene("article: closed details are read, and stay closed to everything else", async (s) => {
  await s.open(
    `<main><h1>Help</h1><details ontoggle="did('toggled')"><summary>Is it free?</summary>
    <p>Yes, for up to three people.<span hidden>Unseen</span><details><summary>And then?</summary>Five euros for each further one.</details></details>
    <details><summary>Recovery codes</summary><pre>Unseen 4821-9930 7714-2208</pre></details>
    <details><summary>Colour</summary><label><input type=checkbox> Ultramarine and other blues</label></details></main>`,
  );
  const article = await s.text({ format: "article" });
  assert.match(article, /Is it free\?\s+Yes, for up to three people\.\s+And then\?\s+Five euros/);
  assert.doesNotMatch(article, /Unseen|Ultramarine/);
  assert.equal(await s.text(), "Help\nIs it free?\nRecovery codes\nColour");
  s.saw();
  assert.match((await s.ok("click", "Is it free?")).changes.text, /three people/);
});

scene("open_and_read_url: pages drawn by script, other types of answer, and walls", async (s) => {
  const late =
    `<p id=p>Loading…</p><script>setTimeout(() => requestAnimationFrame(() => p.innerText = "Drawn"), 600); alert("Hello")</script>`;
  assert.equal((await read(s, late)).text, "Drawn");
  const answer = (type: string, body: string, headers = {}) => ({
    url: s.site.serve(
      `/${type.replace("/", "-")}`,
      () => new Response(body, { headers: { "content-type": type, ...headers } }),
    ),
  });
  const texts = {
    "application/json": '{"a": "*b*"}',
    "text/plain": "a\n\n\n  b",
    "text/csv": "a,b\n1,2",
    "application/xml": "<a><b>c</b></a>",
    "text/markdown": "# A",
  };
  for (const [type, body] of Object.entries(texts)) {
    assert.equal((await s.ok("open_and_read_url", answer(type, body))).text, body);
  }
  await s.fails("open_and_read_url", answer("application/pdf", "%PDF-1.4"), /PDF/);
  await s.fails("open_and_read_url", answer("application/zip", "PK"), /application\/zip/);
  assert.throws(() => [...Deno.readDirSync(`${s.dir}/home/.minicomet/downloads`)], Deno.errors.NotFound);
  const wall = await s.ok("open_and_read_url", {
    url: s.site.serve("/wall", () => html("<h1>Log in</h1><input>", { status: 403 })),
  });
  assert.deepEqual([wall.status, /login/.test(wall.hint)], [403, true]);
  assert.match((await read(s, "<p>Verify you are human")).hint, /CAPTCHA/);
  await s.fails("open_and_read_url", { url: "data:text/html,x" }, /http, https/);
});

scene("open_and_read_url: six at once and no more, in order with other calls", async (s) => {
  let [open, most] = [0, 0];
  const { promise: full, resolve } = Promise.withResolvers<void>();
  const handler = async (request: Request) => {
    if ((most = Math.max(most, ++open)) === 6) resolve();
    await full.then(() => sleep(200));
    open--;
    return html(`<p>${request.url.at(-1)}`);
  };
  // Two hosts, or Chrome's own limit of six connections would hide ours.
  const bases = [s.site.serve("/n/*", handler), s.site.serve("/n/*", handler, "localhost")];
  const reads = [1, 2, 3, 4, 5, 6, 7, 8].map((n) => s.ok("open_and_read_url", { url: bases[n % 2] + n }));
  const listed = s.ok("list_tabs");
  assert.equal((await Promise.all(reads)).map(({ text }) => text).join(""), "12345678");
  assert.deepEqual([most, (await listed).tabs.length], [6, 1]);
});

scene("readers: with the person's logins and focus; the tab closes on error, cancellation and STOP", async (s) => {
  const person = await s.attach();
  const ours = await s.open("<p>Agent");
  const theirs = s.site.serve("/inbox", () => html("<p>Inbox", { headers: { "set-cookie": "who=me" } }));
  const twin = await person.open(theirs);
  await (await person.open(theirs)).evaluate("document.body.innerText = 'Second'");
  assert.equal((await s.ok("read_active_tab")).text, "Second");
  await twin.bringToFront();
  const url = s.site.serve("/private", (request) => html(`<p>${request.headers.get("cookie")}`));
  assert.equal((await s.ok("open_and_read_url", { url })).text, "who=me");
  assert.equal((await s.ok("read_active_tab")).text, "Inbox");

  const count = async () => (await person.browser.targets()).filter((target) => target.type() === "page").length;
  const before = await count();
  const silent = s.site.serve("/silent", () => (s.site.deeds.push("asked"), new Promise(() => {})));
  await s.fails("open_and_read_url", { url: "http://nowhere.invalid/" }, /could not be opened/);
  s.host.request("tools/call", { name: "open_and_read_url", arguments: { url: silent } }, "read");
  await eventually(() => s.site.deeds.pop());
  s.host.notify("notifications/cancelled", { requestId: "read" });
  const stopped = s.pauses("open_and_read_url", { url: `${silent}?again` });
  await eventually(() => s.site.deeds.pop());
  await person.press(ours, "STOP");
  await stopped;
  await eventually(async () => await count() === before, "the readers' tabs to close");
});

scene(
  "article: a shop keeps its tiles and loses its notice; a page without its script gives its fallback",
  async (s) => {
    const sentence =
      "Every rope that we sell is spliced by hand in the loft above the harbour, and tested before it leaves. ";
    const tiles = ["Jute", "Hemp", "Sisal", "Manila"].map((name) =>
      `<li><a href=/${name}><h3>${name} mooring line</h3></a> $40`
    ).join("");
    const read = (body: string) => s.ok("open_and_read_url", { url: s.site.page(body) });
    const { text } = await read(
      `<div class=cookie-bar><p>${"We and our partners store cookies on your device. ".repeat(7)}</div>
    <div><h1>Ropes</h1><p>${
        sentence.repeat(3)
      }</div><ul>${tiles}</ul><section><h2>You may also like</h2><p><a href=/a>Anchors</a></p></section>`,
    );
    assert.match(text, /spliced[^]*Manila mooring line/);
    assert.doesNotMatch(text, /cookies|Anchors/);
    const fallback = await read(
      `<div id=app></div><script src=/missing.js></script><noscript><p>${sentence.repeat(6)}</p></noscript>`,
    );
    assert.match(`${fallback.hint} ${fallback.text}`, /script did not run.*spliced/);
  },
);
