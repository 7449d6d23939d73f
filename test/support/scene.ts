// One test's world: a home folder, a site, the real server, and perhaps a person.
import assert from "node:assert/strict";
import { findBrowser } from "../../meteordroid.ts";
import { Host, type Json, productCommand } from "./host.ts";
import { OFFLINE_FLAG, Person } from "./person.ts";
import { Site } from "./site.ts";

type Env = Record<string, string>;

export const MAY_RUN = (["run", "read", "write", "net", "env", "sys"] as const)
  .every((name) => Deno.permissions.querySync({ name }).state === "granted");

let denoDir: string | undefined;

/** The servers get a home of their own, but share the package cache. */
function packageCache(): string {
  const { stdout } = new Deno.Command(Deno.execPath(), { args: ["info", "--json"] }).outputSync();
  return JSON.parse(new TextDecoder().decode(stdout)).denoDir;
}

export class Scene {
  readonly dir = Deno.realPathSync(Deno.makeTempDirSync({ prefix: "mdt" }));
  readonly site = new Site();
  /** The server that calls go to: the one started last. */
  host!: Host;
  #undo: Record<"first" | "last", (() => unknown)[]> = { first: [], last: [] };

  /** Nothing of the real home, and none of the developer's own settings. */
  get env(): Env {
    const inherited = Object.keys(Deno.env.toObject()).filter((name) => name.startsWith("MINI_COMET_"));
    const home = `${this.dir}/home`;
    for (const folder of [home, `${this.dir}/tmp`]) Deno.mkdirSync(folder, { recursive: true });
    return {
      ...Object.fromEntries(inherited.map((name) => [name, ""])),
      HOME: home,
      XDG_CONFIG_HOME: `${home}/.config`,
      TMPDIR: `${this.dir}/tmp`,
      DENO_DIR: denoDir ??= packageCache(),
      CHROME_PATH: findBrowser(),
      MINI_COMET_HEADLESS: "1",
      // A test stands in for the person with `confirm`. Those of the defaults unset this.
      MINI_COMET_CONFIRM: "agent",
      MINI_COMET_CHROME_ARGS: `"${OFFLINE_FLAG}"`,
    };
  }

  /** Runs at the end of the test. What others depend on goes "last"; in each group, the newest goes first. */
  afterwards(step: () => unknown, when: "first" | "last" = "first"): void {
    this.#undo[when].unshift(step);
  }

  file(name: string, content: string): string {
    const path = `${this.dir}/${name}`;
    Deno.mkdirSync(path.replace(/\/[^/]+$/, ""), { recursive: true });
    Deno.writeTextFileSync(path, content);
    return path;
  }

  spawn(env: Env = {}, command = productCommand()): Host {
    const host = this.host = new Host(command, { env: { ...this.env, ...env }, cwd: this.dir });
    this.afterwards(() => host.close());
    return host;
  }

  async start(env: Env = {}): Promise<Host> {
    await this.spawn(env).handshake();
    return this.host;
  }

  /** Runs a subcommand to its end. */
  async command(args: string[], env: Env = {}, input = ""): Promise<{ code: number; stdout: string; all: string }> {
    const [program, ...rest] = productCommand(...args);
    const options = { args: rest, env: { ...this.env, ...env }, cwd: this.dir };
    const child = new Deno.Command(program, { ...options, stdin: "piped", stdout: "piped", stderr: "piped" }).spawn();
    await new Blob([input]).stream().pipeTo(child.stdin).catch(() => {});
    const output = await child.output();
    const [stdout, stderr] = [output.stdout, output.stderr].map((bytes) => new TextDecoder().decode(bytes));
    return { code: output.code, stdout, all: stdout + stderr };
  }

  async person(flags = ["--headless"], env: Env = {}, profile = `${this.dir}/person`): Promise<Person> {
    const person = await Person.start(profile, { ...this.env, ...env }, flags);
    this.afterwards(() => person.quit(), "last");
    return person;
  }

  /** A person's Chrome, and a server in cdp mode on it. */
  async attach(env: Env = {}): Promise<Person> {
    const person = await this.person();
    await this.start({ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: person.cdpUrl, ...env });
    return person;
  }

  /** Calls a tool, whose name may lack `browser_`. A string stands for `{selector_or_text}`. */
  async call(tool: string, args: Json = {}): Promise<Json> {
    if (!this.host) await this.start();
    const name = /^(read_active_tab|open_and_read_url)$/.test(tool) ? tool : `browser_${tool}`;
    const reply = await this.host.call(name, typeof args === "string" ? { selector_or_text: args } : args);
    const result = JSON.parse(reply.text);
    assert.equal(reply.isError, "error" in result, reply.text);
    return Object.defineProperty(result, "image", { value: reply.content[1] });
  }

  async ok(tool: string, args?: Json): Promise<Json> {
    const result = await this.call(tool, args);
    assert.ok(!result.error && !result.reason, `${tool} ${JSON.stringify(args)}: ${JSON.stringify(result)}`);
    return result;
  }

  async fails(tool: string, args: Json, pattern: RegExp): Promise<Json> {
    const result = await this.call(tool, args);
    assert.ok(result.error, `${tool} should fail: ${JSON.stringify(result)}`);
    assert.match(JSON.stringify(result), pattern);
    return result;
  }

  async pauses(tool: string, args?: Json): Promise<Json> {
    const result = await this.call(tool, args);
    assert.equal(result.paused, true, `${tool} ${JSON.stringify(args)} should pause: ${JSON.stringify(result)}`);
    return result;
  }

  /** Serves a page and opens it. */
  async open(body: string): Promise<string> {
    const url = this.site.page(body);
    await this.ok("open_url", { url });
    return url;
  }

  type(selector_or_text: string, text: string, within?: string): Promise<Json> {
    return this.ok("type", { selector_or_text, text, within });
  }

  async js(expression: string): Promise<Json> {
    return (await this.ok("evaluate", { expression })).result;
  }

  async text(args: Json = {}): Promise<string> {
    return (await this.ok("get_page_text", args)).text;
  }

  async items(args: Json = {}): Promise<Json[]> {
    return (await this.ok("dom_summary", args)).items;
  }

  /** The keeper of the persistent profile, which is no server's descendant. */
  get keeper(): number {
    return JSON.parse(Deno.readTextFileSync(`${this.dir}/home/.minicomet/profile/meteordroid.json`)).pid;
  }

  /** Exactly this has happened on the site since it was last asked. */
  saw(...deeds: string[]): void {
    assert.deepEqual(this.site.deeds.splice(0), deeds);
  }

  async close(): Promise<void> {
    for (const step of [...this.#undo.first, ...this.#undo.last]) await step();
    this.site.close();
    await Deno.remove(this.dir, { recursive: true }).catch(() => {});
  }
}

/** A test with a scene of its own. Without permissions it shows as ignored. */
export function scene(name: string, body: (s: Scene) => unknown, runsHere: () => unknown = () => true): void {
  const options = { name, ignore: !MAY_RUN || !runsHere(), sanitizeOps: false, sanitizeResources: false };
  Deno.test(options, async () => {
    const s = new Scene();
    let timer;
    const limit = new Promise((_, reject) =>
      timer = setTimeout(() => reject(new Error("No end in 3 minutes")), 180_000)
    );
    try {
      await Promise.race([body(s), limit]);
    } finally {
      clearTimeout(timer);
      await s.close();
    }
  });
}
