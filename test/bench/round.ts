// One round for one contender: a fresh server does every job, and every outcome is checked.
import { deepStrictEqual, ok } from "node:assert";
import { setTimeout as delay } from "node:timers/promises";
import type { Driver, Step } from "./contender.ts";
import type { Site } from "./pages.ts";
import type { Server } from "./server.ts";

export type Figure =
  | `${"start" | "launch" | "open" | "click" | "form" | "large" | "huge" | "largeClick" | "hugeClick" | "hugeRead"}Time`
  | "choreTime"
  | `${"form" | "large" | "toolList" | "chore" | "fileChore"}Characters`
  | `${"server" | "large" | "huge"}Memory`
  | `${"form" | "chore"}Calls`;

export type Samples = Partial<Record<Figure, number[]>>;

export const LARGE = 10_000;
export const HUGE = 100_000;
const REPEATS = 3;
/** Before each timed job, so that it does not pay for the painting left over from the last one. */
const PAUSE_MS = 100;
/** A call often ends on a frame, so after a fixed pause the next would always meet Chrome's frames at the same phase. */
const FRAME_MS = 1_000 / 60;

const FIELDS: Step["fields"] = [
  ["First name", "Ada"],
  ["Last name", "Lovelace"],
  ["Email", "ada@example.com"],
  ["Phone", "020 7946 0018"],
  ["Company", "Analytical Engines"],
  ["City", "London"],
];
const CHORE = {
  labels: FIELDS.slice(0, 3).map(([label]) => label),
  rows: Array.from({ length: 20 }, (_, n) => [`First${n}`, `Customer${n}`, `customer${n}@example.com`]),
};
const LINKS = ["Dashboard", "Orders", "Products", "Reports", "Settings"];
const ADMIN_CONTROLS = [...LINKS, ...FIELDS.map(([label]) => label), "Save", "Count rows"];
const TOP_OF_LEDGER = ["All invoices", ...Array.from({ length: 10 }, (_, index) => `Invoice ${index + 1}`)];

function expectSeen(text: string, wanted: string[]): void {
  for (const words of wanted) ok(text.includes(words), `"${words}" was not seen in: ${text.slice(0, 1000)}`);
}

async function look(driver: Driver, site: Site, url: string, wanted: string[]): Promise<string> {
  const view = await driver.open(url);
  ok(site.served.has(url), `${url} was never loaded`);
  expectSeen(view, wanted);
  return view;
}

async function clickJob(driver: Driver, view: string, outcome = "Counted 50 rows"): Promise<void> {
  expectSeen(await driver.act(view, { fields: [], button: "Count rows", outcome }), [outcome]);
}

async function formJob(driver: Driver, site: Site): Promise<void> {
  const before = site.saves.length;
  const view = await look(driver, site, site.admin(), ADMIN_CONTROLS);
  const seen = await driver.act(view, { fields: FIELDS, button: "Save", outcome: "Saved as customer" });
  const saves = site.saves.slice(before);
  deepStrictEqual(saves.map(({ fields }) => Object.values(fields)), [FIELDS.map(([, value]) => value)]);
  expectSeen(seen, [saves[0].confirmation]);
}

async function choreJob(driver: Driver, site: Site, file?: string): Promise<void> {
  const before = site.saves.length;
  const seen = await driver.enter!({ ...CHORE, file });
  const saves = site.saves.slice(before);
  deepStrictEqual(saves.map(({ fields }) => Object.values(fields).filter(Boolean)), CHORE.rows);
  expectSeen(seen, [saves.at(-1)!.confirmation]);
}

/** Fills the disk and code caches that a server in daily use would have. */
export async function warmUp(server: Server, site: Site): Promise<void> {
  await server.listTools();
  await formJob(server.contender.driver(server.call), site);
}

/** Adds this round's figures to `samples`. `start` spawns the server. */
export async function runRound(start: () => Server, site: Site, samples: Samples): Promise<void> {
  const record = (figure: Figure, value: number) => (samples[figure] ??= []).push(value);
  const began = performance.now();
  const server = start();
  const tools = await server.listTools();
  record("startTime", performance.now() - began);
  record(
    "toolListCharacters",
    JSON.stringify(tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }))).length,
  );

  const driver = server.contender.driver(server.call);
  const timed = async <T>(figure: Figure, job: () => Promise<T>, pause = PAUSE_MS): Promise<T> => {
    await delay(pause && pause + Math.random() * FRAME_MS);
    server.calls = server.characters = server.written = 0;
    const began = performance.now();
    const result = await job();
    record(figure, performance.now() - began);
    return result;
  };
  const openAdmin = () => look(driver, site, site.admin(), ADMIN_CONTROLS);

  // No pause here: a server must not gain from starting its browser unasked.
  const first = await timed("launchTime", openAdmin, 0);
  // Untimed, while the browser finishes starting and the server's code warms up.
  await clickJob(driver, first);
  await formJob(driver, site);

  for (let n = 0; n < REPEATS; n++) {
    const view = await timed("openTime", openAdmin);
    await timed("clickTime", () => clickJob(driver, view));
    await timed("formTime", () => formJob(driver, site));
    record("formCalls", server.calls);
    record("formCharacters", server.characters);
  }
  if (server.contender.role === "attached") return;
  record("serverMemory", server.megabytes());

  for (const file of driver.enter ? [undefined, "customers.csv"] : []) {
    if (file) Deno.writeTextFileSync(`${server.setting.home}/${file}`, [CHORE.labels, ...CHORE.rows].join("\n"));
    await openAdmin();
    await timed("choreTime", () => choreJob(driver, site, file));
    record("choreCalls", server.calls);
    record(file ? "fileChoreCharacters" : "choreCharacters", server.written + server.characters);
  }

  const ledger = await timed("largeTime", () => look(driver, site, site.large(LARGE), TOP_OF_LEDGER));
  record("largeCharacters", server.characters);
  await timed("largeClickTime", () => clickJob(driver, ledger, "Counted"), 3 * PAUSE_MS);
  if (server.contender.role === "peer") return;
  record("largeMemory", server.megabytes());
  // Both sizes are opened from the small page, so neither pays for taking down the other.
  await openAdmin();
  const huge = await timed("hugeTime", () => look(driver, site, site.large(HUGE), TOP_OF_LEDGER));
  await timed("hugeClickTime", () => clickJob(driver, huge, "Counted"), 10 * PAUSE_MS);
  if (driver.read) expectSeen(await timed("hugeReadTime", driver.read, 10 * PAUSE_MS), TOP_OF_LEDGER);
  record("hugeMemory", server.megabytes());
}
