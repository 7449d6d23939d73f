// `deno task soak`: three stretches of mixed calls. Nothing may be left behind, and memory at the end of a stretch must
// be within 20% of what it was after its first part. Each kill forces a collection, so two stretches have none.
import assert from "node:assert/strict";
import { killAll, offspring, residentMegabytes, stillRunning } from "../support/processes.ts";
import { Scene } from "../support/scene.ts";
import { eventually } from "../support/wait.ts";

/** Twenty calls, each of which is checked. */
function roundOf(s: Scene): (() => Promise<unknown>)[] {
  const framed = s.site.page("<p>Framed", "localhost");
  const url = s.site.page(
    `<input aria-label=Name><button onclick="fetch('/favicon.ico'); console.log(out.innerText = Date.now())">Keep</button>
  <button>Buy now</button><button onclick="confirm('Sure?')">Ask</button><p id=out></p><iframe src="${framed}"></iframe>${
      "<p><a href=#a>Row</a>".repeat(100)
    }`,
  );

  return [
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
}

async function stretch(name: string, options: { servers: number; calls: number; kills?: boolean }): Promise<void> {
  const scenes = Array.from({ length: options.servers }, () => new Scene());
  const env = options.servers > 1
    ? { MINI_COMET_MODE: "persistent", MINI_COMET_PROFILE_DIR: `${scenes[0].dir}/home/.minicomet/profile` }
    : {};
  try {
    const pids = await Promise.all(scenes.map(async (s) => (await s.start(env as Record<string, string>)).process.pid));
    const rounds = scenes.map(roundOf);
    const [started, megabytes]: number[][] = [[], []];
    for (let part = 1; part <= 5; part++) {
      await Promise.all(rounds.map(async (round) => {
        for (let n = 0; n < options.calls / 5; n++) await round[n % round.length]();
      }));
      const keepers = "MINI_COMET_MODE" in env ? [scenes[0].keeper] : [];
      megabytes.push([...pids, ...keepers].reduce((sum, pid) => sum + residentMegabytes(pid), 0));
      const family = [...keepers, ...pids].flatMap((pid) => offspring(pid));
      started.push(...family);
      if (!options.kills) continue;
      // Only the browser itself: its helpers are the server's to clean up.
      killAll(family.slice(0, 1));
      await eventually(async () => !(await scenes[0].call("status")).activeUrl);
    }
    for (const s of scenes) await s.host.close();
    await eventually(() => !stillRunning(started).length, "every process to end");
    assert.deepEqual(
      scenes.flatMap((s) => [...Deno.readDirSync(`${s.dir}/tmp`)].map(({ name }) => name)),
      [],
      "files were left behind",
    );
    console.log(`${name}: ${megabytes.map((each) => each.toFixed(0)).join(", ")} MB. Nothing was left behind.`);
    assert.ok(megabytes.at(-1)! <= megabytes[0] * 1.2, "memory grew by more than 20%");
  } finally {
    for (const s of scenes) await s.close();
  }
}

await stretch("1,000 calls, killed every 200", { servers: 1, calls: 1_000, kills: true });
await stretch("2,000 calls, never killed", { servers: 1, calls: 2_000 });
await stretch("Three servers on one profile, 400 calls each", { servers: 3, calls: 400 });
