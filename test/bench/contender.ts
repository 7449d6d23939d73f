// What the benchmark needs to know about a server in order to start and drive it.
import type { Json } from "../support/host.ts";

/** Calls a tool and resolves with the text that the agent would read. Throws on a tool error. */
export type Call = (tool: string, args?: Json) => Promise<string>;

/**
 * The three things an agent does, each resolving with the text in which it saw the outcome.
 *
 * The rules are the same for all. The first look at a page uses no knowledge of it; later steps may use `view`, the
 * result of that look, and may read the status line alone. Nobody runs a script of the agent's in place of its tools.
 */
export interface Driver {
  open(url: string): Promise<string>;
  /** Fills `fields`, if any, by label, clicks `button`, and sees the status line once it has the words `outcome`. */
  act(view: string, step: Step): Promise<string>;
  /** Saves the form once for each row, in one call and by its best means, a script included. Sees the last confirmation. */
  enter?(chore: Chore): Promise<string>;
  /** The first 4,000 characters of the page's text. */
  read?(): Promise<string>;
}

export interface Step {
  fields: [label: string, value: string][];
  button: string;
  outcome: string;
}

export interface Chore {
  /** The labels of the fields, and each row's values for them. */
  labels: string[];
  rows: string[][];
  /** The same as a CSV file, where the chore comes as one. */
  file?: string;
}

/** Short source text for a list, with no quote that JSON would have to escape. */
export const literal = (list: unknown[]): string => JSON.stringify(list).replaceAll('"', "'");

/** The chore as a function that runs in the page, and waits for each row's confirmation. */
export function choreInPage({ labels, rows }: Chore): string {
  return `async()=>{const all=q=>[...document.querySelectorAll(q)],by=(q,t)=>all(q).find(e=>e.innerText==t),` +
    `[s]=all('${STATUS_LINE}');for(const r of ${literal(rows)}){${
      literal(labels)
    }.forEach((l,i)=>by('label',l).control.value=r[i]);` +
    `const old=s.innerText;by('button','Save').click();while(s.innerText==old)await new Promise(f=>setTimeout(f,9))}return s.innerText}`;
}

export interface Setting {
  browser: string;
  /** A temporary folder: the server's HOME, TMPDIR and working directory. */
  home: string;
}

export interface Contender {
  name: string;
  role: "ours" | "attached" | "peer" | "floor";
  launch(setting: Setting): { command: string[]; env?: Record<string, string> };
  driver(call: Call): Driver;
  /** For a server whose browser belongs to a detached process. */
  daemon?: { pid(setting: Setting): number | undefined; stopTool: string };
}

export const STATUS_LINE = "[role=status]";

/** Chrome refuses to run as root with its sandbox on. */
export const SANDBOX_FLAGS = Deno.uid() === 0 ? ["--no-sandbox"] : [];

/** The id that `pattern` captures on the snapshot's line for the field or button called `name`. */
export function idOf(view: string, name: string, pattern: RegExp): string {
  const line = view.split("\n").find((line) => line.includes(`textbox "${name}"`) || line.includes(`button "${name}"`));
  const id = line?.match(pattern)?.[1];
  if (!id) throw new Error(`The snapshot has no control "${name}".`);
  return id;
}
