// Random click handlers: a request that was held and let go arrives just as one that was never held.
import assert from "node:assert/strict";
import * as fc from "npm:fast-check@5.0.1";
import { type Scene, scene } from "./support/scene.ts";
import { html } from "./support/site.ts";
import { eventually, sleep } from "./support/wait.ts";

const SEED = 108;
const HANDLERS = 9;

/** How a page makes each kind of body, and how it changes that body after the call. */
const BODIES = {
  none: ["undefined", ""],
  string: ["word", ""],
  json: ["JSON.stringify({ word })", ""],
  params: ["new URLSearchParams({ word, more: 1 })", `body.set("word", "late"); body.delete("more");`],
  formData: ["formData(word)", `body.set("word", "late"); body.delete("file");`],
  blob: [`new Blob([word], { type: "text/x-note" })`, ""],
  bytes: ["new TextEncoder().encode(word)", "body.fill(33);"],
};

const sometimes = fc.constantFrom(true, false, false);
const anyCall = fc.record({
  way: fc.constantFrom("options", "reused", "reused", "requestAsOptions", "xhr", "xhr"),
  input: fc.constantFrom("string", "url", "request"),
  method: fc.constantFrom("POST", "POST", "PUT", "PATCH", "DELETE", "GET", "GET"),
  path: fc.constantFrom("/app/notes", "notes", "./notes/7", "../notes", ""),
  body: fc.constantFrom(...Object.keys(BODIES) as (keyof typeof BODIES)[]),
  word: fc.constantFrom("plain", "two words", "a&b=c+d", "größer ☄", "one\nline more"),
  headers: fc.constantFrom("{}", `{ "x-note": tag }`, `new Headers({ "x-note": tag, accept: "text/x-note" })`),
  referrerPolicy: fc.constantFrom(undefined, undefined, "no-referrer", "origin", "unsafe-url"),
  changesRoute: sometimes,
});
const anyForm = fc.record({
  enctype: fc.constantFrom("application/x-www-form-urlencoded", "multipart/form-data"),
  target: fc.constantFrom("side", "_self"),
});
const anyHandler = fc.record({
  calls: fc.array(anyCall, { minLength: 1, maxLength: 5 }),
  lastAsForm: fc.option(anyForm, { freq: 2, nil: undefined }),
});

type Drawn<A> = A extends fc.Arbitrary<infer T> ? T : never;
type Call = Drawn<typeof anyCall>;

interface Handler {
  code: string;
  /** Each request has its tag in its address. */
  requests: { tag: string; keepsReferer: boolean }[];
}

interface Arrival {
  tag: string;
  method: string;
  address: string;
  headers: Record<string, string>;
  body: string;
}

function scriptLines({ way, input, method, body: kind, headers, referrerPolicy }: Call): string[] {
  const body = method === "GET" || way === "requestAsOptions" ? "none" : kind;
  const lines = [`const body = ${BODIES[body][0]}, headers = ${headers};`];
  if (body === "json") lines.push(`setHeader(headers, "content-type", "application/json");`);
  const url = input === "url" ? "new URL(address, location)" : "address";
  const afterwards = [BODIES[body][1], `setHeader(headers, "x-note", "late");`];
  if (input === "url") afterwards.push(`input.pathname = "/app/late";`);
  if (way === "xhr") {
    return [
      ...lines,
      `const input = ${url}, xhr = new XMLHttpRequest();`,
      `xhr.open("${method}", input);`,
      "for (const [name, value] of new Headers(headers)) xhr.setRequestHeader(name, value);",
      "xhr.send(body);",
      ...afterwards,
    ];
  }
  const given = `{ method: "${method}", body, headers, referrerPolicy: ${JSON.stringify(referrerPolicy)} }`;
  const isAllInInput = input === "request" && way === "options";
  const options = way === "reused"
    ? `Object.assign(reused, ${given})`
    : way === "requestAsOptions"
    ? `new Request("/app/unused", ${given})`
    : given;
  return [
    ...lines,
    `const options = ${options};`,
    `const input = ${input === "request" ? `new Request(address${isAllInInput ? ", options" : ""})` : url};`,
    isAllInInput ? "fetch(input);" : "fetch(input, options);",
    ...afterwards,
    input === "request" ? `input.headers.set("x-note", "late");` : "",
    way === "requestAsOptions"
      ? `options.headers.set("x-note", "late");`
      : `Object.assign(options, { method: "PUT", body: "late", referrerPolicy: "same-origin" });`,
  ];
}

function formLines({ enctype, target }: Drawn<typeof anyForm>): string[] {
  return [
    `const form = document.forms[0];`,
    `Object.assign(form, { action: address, enctype: "${enctype}", target: "${target}" });`,
    "form.word.value = word;",
    "form.submit();",
    `form.word.value = "late"; form.ticked.checked = false; form.more.remove();`,
  ];
}

function handlerOf({ calls, lastAsForm }: Drawn<typeof anyHandler>, index: number): Handler {
  const blocks: string[] = [];
  const requests = calls.map((call, n) => {
    const tag = `h${index}r${n}`;
    const form = n === calls.length - 1 ? lastAsForm : undefined;
    const method = n === 0 && call.method === "GET" ? "POST" : call.method;
    const lines = [
      `const tag = "${tag}", address = "${call.path}?tag=${tag}", word = ${JSON.stringify(call.word)};`,
      ...form ? formLines(form) : scriptLines({ ...call, method }),
      call.changesRoute ? `history.pushState(null, "", "/app/route${n}/further/on");` : "",
    ];
    blocks.push(`{\n  ${lines.filter(Boolean).join("\n  ")}\n}`);
    // Only fetch can be told its referrer, so the others take it from the route that the page has when they leave.
    const keepsReferer = (!form && call.way !== "xhr") || !calls.slice(n).some((later) => later.changesRoute);
    return { tag, keepsReferer };
  });
  return { code: blocks.join("\n"), requests };
}

function pageOf({ code }: Handler): string {
  return `<!doctype html><button id=go>Onward</button><iframe name=side></iframe>
    <form method=post><textarea name=word></textarea><input name=more value=1><input type=checkbox name=ticked checked></form>
    <script>
      const reused = {};
      const setHeader = (headers, name, value) => headers instanceof Headers ? headers.set(name, value) : headers[name] = value;
      function formData(word) {
        const data = new FormData();
        data.set("word", word);
        data.set("file", new File([word], "note.txt", { type: "text/plain" }));
        return data;
      }
      go.onclick = () => {\n${code}\n};
    </script>`;
}

async function arrivalOf(request: Request, tag: string, keepsReferer: boolean): Promise<Arrival> {
  const boundary = request.headers.get("content-type")?.match(/boundary=(.+)/)?.[1];
  const plain = (text: string) => boundary ? text.replaceAll(boundary, "BOUNDARY") : text;
  const headers = [...request.headers].filter(([name]) => keepsReferer || name !== "referer");
  return {
    tag,
    method: request.method,
    address: request.url,
    headers: Object.fromEntries(headers.map(([name, value]) => [name, plain(value)])),
    body: plain(await request.text()),
  };
}

/** Opens the handler's page and has it clicked. Gives what arrived, and the order in which it left the browser. */
async function observe(s: Scene, handler: Handler, click: (arrived: Arrival[]) => Promise<unknown>) {
  const { requests } = handler;
  const arrived: Arrival[] = [];
  const all = Promise.withResolvers<void>();
  const folder = s.site.serve("/app/*", async (request) => {
    const headers = { "cache-control": "no-store" };
    const tag = new URL(request.url).searchParams.get("tag");
    if (!tag) return html(pageOf(handler), { headers });
    const keepsReferer = requests.find((known) => known.tag === tag)?.keepsReferer ?? true;
    if (arrived.push(await arrivalOf(request, tag, keepsReferer)) === requests.length) all.resolve();
    // A page that leaves would cut off what it has not yet sent.
    if (request.headers.get("sec-fetch-mode") === "navigate") await Promise.race([all.promise, sleep(2_000)]);
    return html("fine", { headers });
  });
  const prefix = requests[0].tag.slice(0, -1);
  await s.ok("open_url", { url: `${folder}start/${prefix.slice(0, -1)}/page` });
  await click(arrived);
  await Promise.race([all.promise, sleep(5_000)]);
  // Parallel connections reorder arrivals, but the browser's log has the order in which the requests were made.
  const order = await eventually(async () => {
    const { entries } = await s.ok("logs", { kind: "network", query: prefix });
    const tags: string[] = entries.flatMap(({ url }: { url: string }) => url.match(`${prefix}\\d`) ?? []);
    return tags.length >= arrived.length ? tags : undefined;
  });
  return { order, arrived: arrived.toSorted((a, b) => a.tag.localeCompare(b.tag)) };
}

scene("held requests: random handlers send the same, in the same order, as when nothing is held", async (s) => {
  const handlers = (await fc.sample(fc.noBias(anyHandler), { seed: SEED, numRuns: HANDLERS })).map(handlerOf);
  const settings = { MINI_COMET_ASK: "writes", MINI_COMET_CONFIRM: "agent" };
  const trusting = await s.start({ ...settings, MINI_COMET_TRUSTED_ORIGINS: new URL(s.site.page("")).origin });
  const holding = await s.start(settings);
  for (const [n, handler] of handlers.entries()) {
    try {
      const tags = handler.requests.map(({ tag }) => tag);
      s.host = trusting;
      const unheld = await observe(s, handler, () => s.ok("click", "#go"));
      assert.deepEqual([unheld.order, unheld.arrived.map(({ tag }) => tag)], [tags, tags]);
      s.host = holding;
      const held = await observe(s, handler, async (arrived) => {
        await s.pauses("click", "#go");
        await s.ok("resume");
        await sleep(100);
        assert.deepEqual(arrived.map(({ method, tag }) => `${method} ${tag} arrived during the pause`), []);
        await s.ok("click", { selector_or_text: "#go", confirm: true });
      });
      assert.deepEqual(held, unheld);
    } catch (cause) {
      throw new Error(`Seed ${SEED}, handler ${n}:\n${handler.code}`, { cause });
    }
  }
});
