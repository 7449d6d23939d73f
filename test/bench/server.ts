// One running contender: its calls metered, its memory read, and every process of its ended afterwards.
import { setTimeout as delay } from "node:timers/promises";
import { Host, type Json } from "../support/host.ts";
import { killAll, offspring, residentMegabytes, stillRunning } from "../support/processes.ts";
import type { Call, Contender, Setting } from "./contender.ts";

const DEADLINE_MS = 60_000;

/** Deno's packages stay where they are, although HOME moves. */
const DENO_DIR: string = JSON.parse(
  new TextDecoder().decode(new Deno.Command(Deno.execPath(), { args: ["info", "--json"] }).outputSync().stdout),
).denoDir;

const withOffspring = (pids: number[]) => pids.flatMap((pid) => [pid, ...offspring(pid)]);

export class Server {
  calls = 0;
  characters = 0;
  /** The characters of the calls' arguments. */
  written = 0;
  #host: Host;
  #stopped?: Promise<void>;

  constructor(readonly contender: Contender, readonly setting: Setting) {
    const { command, env } = contender.launch(setting);
    const { home } = setting;
    const folders = { HOME: home, TMPDIR: home, XDG_CONFIG_HOME: `${home}/.config`, XDG_CACHE_HOME: `${home}/.cache` };
    this.#host = new Host(command, { cwd: home, env: { ...folders, DENO_DIR, DENO_NO_UPDATE_CHECK: "1", ...env } });
  }

  #answer<T>(what: string, request: Promise<T>, limit = DEADLINE_MS): Promise<T> {
    const { promise: failure, reject } = Promise.withResolvers<never>();
    const timer = setTimeout(() => reject(new Error(`${what}: no answer in ${limit} ms`)), limit);
    this.#host.ended.then(() => reject(new Error(`${what}: the server exited. ${this.#host.stderr}`)));
    return Promise.race([request, failure]).finally(() => clearTimeout(timer));
  }

  /** The handshake, then every page of the tool list. */
  async listTools(): Promise<Json[]> {
    await this.#answer("initialize", this.#host.handshake());
    const tools = [];
    let cursor: string | undefined;
    do {
      const { result, error } = await this.#answer("tools/list", this.#host.request("tools/list", { cursor }));
      if (error) throw new Error(`tools/list: ${error.message}`);
      tools.push(...result.tools);
      cursor = result.nextCursor;
    } while (cursor);
    return tools;
  }

  call: Call = async (tool, args) => {
    // A call after the stop tool would start a new daemon.
    if (this.#stopped) throw new Error(`${tool}: the server was stopped.`);
    const { text, isError } = await this.#answer(tool, this.#host.call(tool, args));
    if (isError) throw new Error(`${tool}: ${text.slice(0, 1000)}`);
    this.calls++;
    this.written += JSON.stringify(args ?? {}).length;
    this.characters += text.length;
    return text;
  };

  #roots(): number[] {
    const daemon = this.contender.daemon?.pid(this.setting);
    return stillRunning([this.#host.process.pid, ...daemon ? [daemon] : []]);
  }

  /** The resident memory of all its processes but the browser's. */
  megabytes(): number {
    const roots = this.#roots();
    const browser = withOffspring(roots.flatMap((pid) => offspring(pid, "--remote-debugging-")));
    const own = new Set(withOffspring(roots).filter((pid) => !browser.includes(pid)));
    return [...own].reduce((sum, pid) => sum + residentMegabytes(pid), 0);
  }

  stop(): Promise<void> {
    return this.#stopped ??= this.#stop();
  }

  async #stop(): Promise<void> {
    const started = withOffspring(this.#roots());
    const { daemon } = this.contender;
    if (daemon) await this.#answer(daemon.stopTool, this.#host.call(daemon.stopTool), 5000).catch(() => {});
    await this.#host.close();
    // A call in flight may have started more.
    started.push(...withOffspring(this.#roots()));
    // A browser that is still shutting down would slow the next contender's start.
    for (let tries = 0; tries < 40 && stillRunning(started).length; tries++) await delay(50);
    killAll(stillRunning(started));
  }
}
