// `deno task soak`: 2,000 mixed calls, with the browser killed after every 200. Nothing may be left behind, and the
// server's memory at the end must be within 20% of what it was after the first 200.
import assert from "node:assert/strict";
import { killAll, offspring, residentMegabytes, stillRunning } from "../support/processes.ts";
import { Scene } from "../support/scene.ts";
import { eventually } from "../support/wait.ts";

const CALLS = 2_000;
const KILL_EVERY = 200;

const s = new Scene();
const framed = s.site.page("<p>Framed", "localhost");
const url = s.site.page(
  `<input aria-label=Name><button onclick="fetch('/favicon.ico'); console.log(out.innerText = Date.now())">Keep</button>
  <button>Buy now</button><button onclick="confirm('Sure?')">Ask</button><p id=out></p><iframe src="${framed}"></iframe>${
    "<p><a href=#a>Row</a>".repeat(100)
  }`,
);

/** Twenty calls, each of which is checked. */
const ROUND: (() => Promise<unknown>)[] = [
  () => s.ok("open_url", { url }),
  () => s.type("Name", "Soak"),
  () => s.ok("click", "Keep"),
  () => s.ok("get_page_text"),
  () => s.ok("dom_summary"),
  () => s.pauses("click", "Buy now"),
  () => s.ok("resume"),
  () => s.ok("click", "Ask"),
  () => s.ok("handle_dialog", { accept: true }),
  () => s.js("document.title"),
  () => s.ok("hover", "Keep"),
  () => s.ok("press", { key: "Tab" }),
  () => s.ok("scroll", { direction: "down" }),
  () => s.ok("screenshot"),
  () => s.ok("open_and_read_url", { url }),
  () => s.fails("wait_for", { selector_or_text: "Never", timeout_ms: 0 }, /timeout/),
  () => s.ok("logs", { kind: "network" }),
  () => s.ok("list_tabs"),
  () =>
    s.ok("batch", {
      steps: [{ action: "type", selector_or_text: "Name", text: "x" }, { action: "click", selector_or_text: "Keep" }],
    }),
  () => s.ok("history", { action: "reload" }),
];

try {
  const { pid } = (await s.start()).process;
  const started: number[] = [];
  const megabytes: number[] = [];
  for (let n = 1; n <= CALLS; n++) {
    await ROUND[(n - 1) % ROUND.length]();
    if (n % KILL_EVERY) continue;
    megabytes.push(residentMegabytes(pid));
    console.log(`${n} calls: ${megabytes.at(-1)!.toFixed(1)} MB`);
    const family = offspring(pid);
    started.push(...family);
    // Only the browser itself: its helpers are the server's to clean up.
    killAll(family.slice(0, 1));
    await eventually(async () => !(await s.call("status")).activeUrl);
  }
  await s.host.close();
  assert.deepEqual(stillRunning(started), [], "processes were left behind");
  assert.deepEqual([...Deno.readDirSync(`${s.dir}/tmp`)].map(({ name }) => name), [], "files were left behind");
  const growth = megabytes.at(-1)! / megabytes[0] - 1;
  console.log(`Nothing was left behind. Memory changed by ${(growth * 100).toFixed(1)}%.`);
  assert.ok(growth <= 0.2, "memory grew by more than 20%");
} finally {
  await s.close();
}
