// deno task bench [--only a,b] [--rounds N]
//
// Measures MeteorDroid beside its peers and the floor. Exits with 1 if a target is missed, and with 2 if the arguments
// are wrong or a contender fails a check.
import { parseArgs } from "node:util";
import { findBrowser } from "../../meteordroid.ts";
import type { Contender } from "./contender.ts";
import { agentBrowser } from "./drivers/agent_browser.ts";
import { chromeDevtools } from "./drivers/chrome_devtools.ts";
import { floor } from "./drivers/floor.ts";
import { attached, meteordroid } from "./drivers/meteordroid.ts";
import { playwright } from "./drivers/playwright.ts";
import { serveSite } from "./pages.ts";
import { installPeers } from "./peers.ts";
import { report, type Result } from "./report.ts";
import { runRound, warmUp } from "./round.ts";
import { Server } from "./server.ts";

const CONTENDERS = [meteordroid, playwright, chromeDevtools, agentBrowser, floor, ...attached];

function readArguments(): { contenders: Contender[]; rounds: number } {
  const { values } = parseArgs({ args: Deno.args, options: { only: { type: "string" }, rounds: { type: "string" } } });
  const names = CONTENDERS.map(({ name }) => name);
  const only = values.only?.split(",") ?? names;
  if (!only.every((name) => names.includes(name))) throw new Error(`--only takes some of ${names.join()}.`);
  const rounds = Number(values.rounds ?? 4);
  if (!Number.isInteger(rounds) || rounds < 1) throw new Error("--rounds takes a whole number from 1 up.");
  return { contenders: CONTENDERS.filter(({ name }) => only.includes(name)), rounds };
}

async function measure(contenders: Contender[], browser: string, rounds: number, stop: AbortSignal): Promise<Result[]> {
  const results = contenders.map((contender) => ({ contender, samples: {} }));
  const site = serveSite();
  const folder = Deno.makeTempDirSync({ prefix: "bench" });
  let server: Server | undefined;
  stop.onabort = () => server?.stop();
  try {
    // Round 0 is the warm-up. A contender keeps its HOME, and so any code cache; its profile is new each round.
    for (let round = 0; round <= rounds; round++) {
      console.error(round ? `Round ${round} of ${rounds}` : "Warming up");
      for (let turn = 0; turn < results.length; turn++) {
        stop.throwIfAborted();
        // Backwards every other round, so that none always follows the same one and its browser's exit.
        const { contender, samples } = results.at((round % 2 ? round + turn : round - turn) % results.length)!;
        const home = `${folder}/${contender.name}`;
        Deno.mkdirSync(home, { recursive: true });
        const start = () => server = new Server(contender, { browser, home });
        const work = round ? runRound(start, site, samples) : warmUp(start(), site);
        await work.catch((error) => {
          throw stop.reason ?? new Error(`${contender.name}: ${error.message}`);
        }).finally(() => server?.stop());
      }
    }
    return results;
  } finally {
    await site.close();
    Deno.removeSync(folder, { recursive: true });
  }
}

try {
  const { contenders, rounds } = readArguments();
  const browser = findBrowser();
  if (contenders.some(({ role }) => role === "peer")) installPeers();
  const interrupt = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => interrupt.abort(new Error("Interrupted.")));
  }
  const { text, missed } = report(await measure(contenders, browser, rounds, interrupt.signal), browser, rounds);
  console.log(text);
  Deno.exit(missed ? 1 : 0);
} catch (error) {
  console.error((error as Error).message);
  Deno.exit(2);
}
