// A minimal MCP host: one server process, spoken to over stdio.
import { fileURLToPath } from "node:url";

// deno-lint-ignore no-explicit-any
export type Json = any;

export const ROOT = fileURLToPath(new URL("../../", import.meta.url));
export const PRODUCT = `${ROOT}meteordroid.ts`;

/** The command line from the README. */
export function productCommand(...args: string[]): string[] {
  return [Deno.execPath(), "run", "-A", "--no-config", PRODUCT, ...args];
}

export interface ToolReply {
  /** All text blocks, joined. */
  text: string;
  isError: boolean;
  content: Json[];
}

export class Host {
  readonly process: Deno.ChildProcess;
  /** Settles once the process has ended and its output is read. */
  readonly ended: Promise<Deno.CommandStatus>;
  /** Every line of stdout, as written. */
  readonly lines: string[] = [];
  stderr = "";
  #input: WritableStreamDefaultWriter<Uint8Array>;
  #replies = new Map<unknown, (message: Json) => void>();
  #count = 0;

  constructor([program, ...args]: string[], options: { env?: Record<string, string>; cwd?: string } = {}) {
    this.process = new Deno.Command(program, { args, ...options, stdin: "piped", stdout: "piped", stderr: "piped" })
      .spawn();
    this.#input = this.process.stdin.getWriter();
    this.#readErrors();
    this.ended = this.#readOutput().then(() => this.process.status);
    this.ended.then(() => this.#replies.forEach((reply) => reply({ error: { message: `exited: ${this.stderr}` } })));
  }

  async #readErrors(): Promise<void> {
    for await (const text of this.process.stderr.pipeThrough(new TextDecoderStream())) this.stderr += text;
  }

  async #readOutput(): Promise<void> {
    let rest = "";
    for await (const text of this.process.stdout.pipeThrough(new TextDecoderStream())) {
      const lines = (rest + text).split("\n");
      rest = lines.pop()!;
      for (const line of lines) {
        this.lines.push(line);
        if (!line.startsWith("{")) continue;
        const message = JSON.parse(line);
        if (message.method) continue;
        this.#replies.get(message.id)?.(message);
        this.#replies.delete(message.id);
      }
    }
  }

  get messages(): Json[] {
    return this.lines.map((line) => JSON.parse(line));
  }

  write(data: string | Uint8Array): Promise<void> {
    return this.#input.write(typeof data === "string" ? new TextEncoder().encode(data) : data).catch(() => {});
  }

  notify(method: string, params?: Json): void {
    this.write(JSON.stringify({ jsonrpc: "2.0", method, params }) + "\n");
  }

  /** Resolves with the whole response, error or not. */
  request(method: string, params?: Json, id: string | number = ++this.#count): Promise<Json> {
    this.write(JSON.stringify({ jsonrpc: "2.0", id, method, params }) + "\n");
    return new Promise((resolve) => this.#replies.set(id, resolve));
  }

  async handshake(protocolVersion = "2025-11-25"): Promise<Json> {
    const clientInfo = { name: "meteordroid-tests", version: "1" };
    const { result } = await this.request("initialize", { protocolVersion, capabilities: {}, clientInfo });
    this.notify("notifications/initialized");
    return result;
  }

  async call(name: string, args: Json = {}): Promise<ToolReply> {
    const { result, error } = await this.request("tools/call", { name, arguments: args });
    if (error) throw new Error(`${name}: ${error.message}`);
    const text = result.content.flatMap((block: Json) => block.text ?? []).join("\n");
    return { text, isError: result.isError === true, content: result.content };
  }

  /** Ends the input, as a host does, and kills a server that has not left ten seconds later. */
  async close(): Promise<Deno.CommandStatus> {
    this.#input.close().catch(() => {});
    const timer = setTimeout(() => this.process.kill("SIGKILL"), 10_000);
    return await this.ended.finally(() => clearTimeout(timer));
  }
}
