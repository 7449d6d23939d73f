// Medians, ratios and targets, as Markdown.
import { cpus, totalmem } from "node:os";
import type { Contender } from "./contender.ts";
import { PEER_VERSIONS } from "./peers.ts";
import { type Figure, HUGE, LARGE, type Samples } from "./round.ts";

export interface Result {
  contender: Contender;
  samples: Samples;
}

interface Row {
  title: string;
  figure: Figure;
  unit?: "ms" | "MB";
  /** The most that ours may be, as a share of the best peer's. Without it, no peer is run. */
  target?: number;
  /** The contender to compare with, in place of the best. */
  against?: string;
}

const ROWS: Row[] = [
  // agent-browser is a native program, and starts faster than any JavaScript runtime.
  { title: "Start to tool list", figure: "startTime", unit: "ms", target: 0.25, against: "playwright" },
  { title: "Launch and first page", figure: "launchTime", unit: "ms", target: 1 },
  { title: "Open a page and see its controls", figure: "openTime", unit: "ms", target: 1 },
  { title: "Click and see the outcome", figure: "clickTime", unit: "ms", target: 1 },
  { title: "Form job: time", figure: "formTime", unit: "ms", target: 1 },
  { title: "Form job: calls", figure: "formCalls", target: 0.67 },
  { title: "Form job: characters returned", figure: "formCharacters", target: 0.33 },
  { title: "20 rows: calls", figure: "choreCalls", target: 1 },
  { title: "20 rows from a file: characters written and read", figure: "fileChoreCharacters", target: 1 },
  { title: "20 rows in the call: the same", figure: "choreCharacters", target: 1 },
  { title: "20 rows: time", figure: "choreTime", unit: "ms" },
  { title: "10,000 elements: open and look", figure: "largeTime", unit: "ms", target: 1 },
  { title: "The same: characters", figure: "largeCharacters", target: 0.02 },
  { title: "10,000 elements: click", figure: "largeClickTime", unit: "ms", target: 1.5 },
  { title: "100,000 elements: click", figure: "hugeClickTime", unit: "ms" },
  { title: "100,000 elements: first text", figure: "hugeReadTime", unit: "ms" },
  { title: "Tool list, characters", figure: "toolListCharacters", target: 0.85 },
  // It also needs less memory than an empty Deno, so this target too is set against the leanest JavaScript server.
  { title: "Server memory, without Chrome", figure: "serverMemory", unit: "MB", target: 0.8, against: "playwright" },
];

const SCALING = [
  { title: "time", from: "largeTime", to: "hugeTime", unit: "ms" },
  { title: "memory", from: "largeMemory", to: "hugeMemory", unit: "MB" },
] as const;

/** NaN for what was not measured, and so for every ratio with it. */
function median(result: Result | undefined, figure: Figure): number {
  const sorted = (result?.samples[figure] ?? []).toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function amount(value: number, unit = ""): string {
  return Number.isNaN(value) ? "" : `${Math.round(value).toLocaleString("en-US")} ${unit}`.trim();
}

/** The last three cells of a row. */
function verdict(ratio: number, target: number): string[] {
  if (Number.isNaN(ratio)) return ["", `${target} x`, ""];
  return [`${ratio.toPrecision(ratio < 1 ? 2 : 3)} x`, `${target} x`, ratio <= target ? "met" : "missed"];
}

function comparison(results: Result[]): string[][] {
  const ours = results.find(({ contender }) => contender.role === "ours");
  const peers = results.filter(({ contender }) => contender.role === "peer");
  const rows = ROWS.map(({ title, figure, unit, target, against }) => {
    const [best] = (against ? results.filter(({ contender }) => contender.name === against) : peers)
      .sort((a, b) => median(a, figure) - median(b, figure));
    // The floor bounds time and memory; it has no real answers or tool list to count.
    const cells = results.map((each) =>
      each.contender.role === "floor" && !unit ? "" : amount(median(each, figure), unit)
    );
    const ratio = median(ours, figure) / median(best, figure);
    return [title, ...cells, ...target ? [best?.contender.name ?? "", ...verdict(ratio, target)] : ["", "", "", ""]];
  });
  return [
    ["Figure", ...results.map(({ contender }) => contender.name), "Compared with", "Ratio", "Target", "Result"],
    ...rows,
  ];
}

function modes(results: Result[]): string[][] {
  const [cdp, everyday] = ["cdp", "everyday"].map((name) => results.find(({ contender }) => contender.name === name));
  const rows = ROWS.filter(({ figure }) => cdp && everyday && /^(click|form)Time/.test(figure)).map(
    ({ title, figure }) => {
      const [direct, relayed] = [median(cdp, figure), median(everyday, figure)];
      return [title, amount(direct, "ms"), amount(relayed, "ms"), ...verdict(relayed / direct, 2)];
    },
  );
  return [["In a running Chrome", "cdp", "everyday", "Ratio", "Target", "Result"], ...rows];
}

function scaling(results: Result[]): string[][] {
  const rows = results.filter(({ samples }) => samples.hugeTime).flatMap((
    result,
  ) =>
    SCALING.map(({ title, from, to, unit }) => {
      const [small, big] = [median(result, from), median(result, to)];
      const [growth, ...judged] = verdict(big / small, HUGE / LARGE);
      const { name, role } = result.contender;
      return [
        `${name}: ${title}`,
        amount(small, unit),
        amount(big, unit),
        growth,
        ...role === "ours" ? judged : ["", ""],
      ];
    })
  );
  return [["Scaling", amount(LARGE, "elements"), amount(HUGE, "elements"), "Growth", "Target", "Result"], ...rows];
}

function markdown([head, ...rows]: string[][]): string {
  return [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

function versionOf(program: string): string {
  const { stdout } = new Deno.Command(program, { args: ["--version"] }).outputSync();
  return new TextDecoder().decode(stdout).match(/^.*?\d[\d.]+/)?.[0] ?? "of unknown version";
}

function conditions(results: Result[], browser: string, rounds: number): string {
  const software = [versionOf(browser), `Deno ${Deno.version.deno}`];
  if (results.some(({ contender }) => contender.role === "peer")) {
    software.push(`Node ${versionOf("node")}`, ...Object.entries(PEER_VERSIONS).map((entry) => entry.join(" ")));
  }
  const hardware = `${navigator.hardwareConcurrency} cores of ${cpus()[0].model}, ${
    Math.round(totalmem() / 2 ** 30)
  } GB`;
  return `Medians; rounds: ${rounds}. ${software.join(", ")}. ${Deno.build.os} ${Deno.build.arch}, ${hardware}.`;
}

export function report(results: Result[], browser: string, rounds: number): { text: string; missed: boolean } {
  const launched = results.filter(({ contender }) => contender.role !== "attached");
  const tables = [launched.length ? comparison(launched) : [], modes(results), scaling(results)].filter((table) =>
    table.length > 1
  );
  return {
    text: [...tables.map(markdown), conditions(results, browser, rounds)].join("\n\n"),
    missed: tables.flat().some((row) => row.at(-1) === "missed"),
  };
}
