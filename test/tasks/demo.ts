// `deno task demo`: walks the real server through a small shop, up to the pause at "Place order".
import { hasDisplay } from "../../meteordroid.ts";
import { Host, type Json, productCommand, ROOT } from "../support/host.ts";
import { html, Site } from "../support/site.ts";
import { sleep } from "../support/wait.ts";

const site = new Site();
const url = site.serve("/", () => html(Deno.readTextFileSync(`${ROOT}fixtures/shop.html`)));
let orders = 0;
site.serve("/orders", () => new Response(String(++orders)));

const isVisible = hasDisplay() && !/^(1|true|yes)$/i.test(Deno.env.get("MINI_COMET_HEADLESS") ?? "");
const env = {
  MINI_COMET_MODE: "ephemeral",
  MINI_COMET_CONFIRM: "agent",
  MINI_COMET_TRUSTED_ORIGINS: "",
  MINI_COMET_ALLOWED_SITES: "",
  MINI_COMET_JOURNAL: "1",
  MINI_COMET_HEADLESS: isVisible ? "0" : "1",
};
const host = new Host(productCommand(), { env });

async function call(name: string, args: Json): Promise<Json> {
  console.log(`\n→ ${name} ${JSON.stringify(args)}`);
  const { text, isError } = await host.call(name, args);
  console.log(`← ${text}`);
  if (isError) throw new Error(`${name} failed.`);
  // Only so that a person can follow.
  if (isVisible) await sleep(1_200);
  return JSON.parse(text);
}

try {
  await host.handshake();
  await call("browser_open_url", { url });
  await call("browser_type", { selector_or_text: "Search", text: "telescope" });
  await call("browser_click", { selector_or_text: "Add to cart", within: "Travel telescope" });
  const fields = Object.entries({ Name: "Demo Customer", Street: "1 Example Road" });
  await call("browser_batch", {
    steps: fields.map(([label, text]) => ({ action: "type", selector_or_text: label, text })),
  });
  const order = { selector_or_text: "Place order" };
  if (!(await call("browser_click", order)).paused) throw new Error("The order was not held.");
  if (isVisible) {
    console.log("\nYour turn: answer on the card in the window, or wait 20 seconds.");
    if ((await call("browser_status", { wait_ms: 20_000 })).answer === "allowed") await call("browser_click", order);
  }
  console.log(`\nOrders placed: ${orders}.`);
} catch (error) {
  console.error(`${error}\n${host.stderr}`);
  Deno.exitCode = 1;
}
await host.close();
site.close();

console.log("\nWhat the log command says of this run:\n");
const [program, ...args] = productCommand("log", "--runs", "1");
await new Deno.Command(program, { args, env }).spawn().status;
