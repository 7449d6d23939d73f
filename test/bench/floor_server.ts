// The least that a Deno server could do: bare DevTools commands over a pipe, with no package, no checks and no names
// for controls. Its arguments are the browser's command line.
import type { Readable, Writable } from "node:stream";
import type { Json } from "../support/host.ts";
import type { Step } from "./contender.ts";

const FLAGS = [
  "--headless",
  "--remote-debugging-pipe",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-extensions",
  "--disable-component-extensions-with-background-pages",
  "--disable-sync",
  "--password-store=basic",
  "--use-mock-keychain",
  "--allow-pre-commit-input",
  // Each of these starts a renderer for a part of the browser's own window.
  "--disable-features=WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
];

type Tab = Awaited<ReturnType<typeof launch>>;

async function* messages(chunks: AsyncIterable<string>, separator: string): AsyncGenerator<Json> {
  let rest = "";
  for await (const chunk of chunks) {
    const parts = (rest + chunk).split(separator);
    rest = parts.pop()!;
    for (const part of parts) yield JSON.parse(part);
  }
}

async function launch() {
  const { spawn } = await import("node:child_process");
  const [program, ...extra] = Deno.args;
  const args = [...FLAGS, ...extra, `--user-data-dir=${Deno.makeTempDirSync()}`, "about:blank"];
  const { stdio } = spawn(program, args, { stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });

  // Keyed by a command's id or an event's name.
  const waiting = new Map<number | string, (value: Json) => void>();
  const next = (key: number | string) => new Promise<Json>((resolve) => waiting.set(key, resolve));
  const ended = (async () => {
    for await (const { id, method, result, params } of messages((stdio[4] as Readable).setEncoding("utf8"), "\0")) {
      waiting.get(id ?? method)?.(result ?? params);
      waiting.delete(id ?? method);
    }
  })();
  let id = 0;
  const post = (method: string, params: Json, sessionId?: string) => {
    (stdio[3] as Writable).write(JSON.stringify({ id: ++id, method, params, sessionId }) + "\0");
    return next(id);
  };

  const filter = [{ type: "page" }];
  post("Target.setAutoAttach", { autoAttach: true, waitForDebuggerOnStart: false, flatten: true, filter });
  const { sessionId } = await next("Target.attachedToTarget");
  const send = (method: string, params: Json = {}) => post(method, params, sessionId);
  await send("Page.enable");
  return { send, next, close: () => Promise.race([ended, post("Browser.close", {}).then(() => ended)]) };
}

async function evaluate(tab: Tab, expression: string): Promise<Json> {
  return (await tab.send("Runtime.evaluate", { expression, returnByValue: true, awaitPromise: true })).result.value;
}

async function open(tab: Tab, url: string): Promise<string> {
  await tab.send("Page.navigate", { url });
  const ready = `new Promise((resolve) => document.readyState === "loading"
    ? addEventListener("DOMContentLoaded", resolve) : resolve())`;
  return evaluate(tab, `${ready}.then(() => document.body.innerText.slice(0, 2000))`);
}

async function act(tab: Tab, { fields, button, outcome }: Step): Promise<string> {
  const named = (tag: string, text: string) =>
    `[...document.querySelectorAll("${tag}")].find((element) => element.textContent === ${JSON.stringify(text)})`;
  for (const [label, text] of fields) {
    await evaluate(tab, `${named("label", label)}.control.focus()`);
    await tab.send("Input.insertText", { text });
  }
  const box = await evaluate(tab, `${named("button", button)}.getBoundingClientRect().toJSON()`);
  const click = { x: box.x + box.width / 2, y: box.y + box.height / 2, button: "left", clickCount: 1 };
  await Promise.all(
    ["mousePressed", "mouseReleased"].map((type) => tab.send("Input.dispatchMouseEvent", { type, ...click })),
  );
  while (true) {
    const read = `new Promise(requestAnimationFrame).then(() => document.querySelector("[role=status]").textContent)`;
    const status = await evaluate(tab, read);
    if (status.includes(outcome)) return status;
  }
}

let tab: Tab | undefined;
for await (const { id, method, params } of messages(Deno.stdin.readable.pipeThrough(new TextDecoderStream()), "\n")) {
  let result: Json = { tools: [] };
  if (method === "tools/call") {
    tab ??= await launch();
    const text = await (params.name === "open" ? open(tab, params.arguments.url) : act(tab, params.arguments));
    result = { content: [{ type: "text", text }] };
  }
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
}
await tab?.close();
