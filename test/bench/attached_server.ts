// Starts a Chrome as a person would have it running, and then MeteorDroid on it, in the mode `cdp` or `everyday`.
import { existsSync } from "node:fs";
import { productCommand } from "../support/host.ts";
import { eventually } from "../support/wait.ts";

const [mode, browser, ...flags] = Deno.args;
const [profile, dataDir] = [Deno.makeTempDirSync(), `${Deno.env.get("HOME")}/.minicomet`];
const product = (args: string[], options: Deno.CommandOptions) => {
  const [program, ...rest] = productCommand(...args);
  return new Deno.Command(program, { args: rest, ...options }).spawn().status;
};

await Deno.remove(`${dataDir}/extension.sock`).catch(() => {});
if (mode === "everyday") {
  await product(["extension", "install", "--drive", "--user-data-dir", profile], { stdout: "null" });
}
const way = mode === "everyday" ? `--load-extension=${dataDir}/extension` : "--remote-debugging-port=0";
const args = [...flags, "--headless", "--window-size=1280,900", `--user-data-dir=${profile}`, way, "about:blank"];
const chrome = new Deno.Command(browser, { args, stdin: "null", stdout: "null", stderr: "null" }).spawn();
const port = await eventually(() =>
  mode === "everyday"
    ? existsSync(`${dataDir}/extension.sock`) && "0"
    : Deno.readTextFileSync(`${profile}/DevToolsActivePort`).split("\n")[0]
);
// At the default level, the form's Save would wait for a person.
await product([], { env: { MINI_COMET_MODE: mode, MINI_COMET_CDP_URL: port, MINI_COMET_ASK: "careful" } });
chrome.kill();
await chrome.status;
