// The other servers: pinned, and installed from npm into a cache folder outside the checkout.
import { existsSync } from "node:fs";
import { homedir } from "node:os";

export const PEER_VERSIONS = {
  "@playwright/mcp": "0.0.86",
  "chrome-devtools-mcp": "1.13.0",
  "agent-browser": "0.41.2",
};

const CACHE = `${Deno.env.get("XDG_CACHE_HOME") || `${homedir()}/.cache`}/meteordroid-bench`;

export function peerFile(name: keyof typeof PEER_VERSIONS, path: string): string {
  return `${CACHE}/node_modules/${name}/${path}`;
}

/** The package has a native program for each system; its Node launcher would only add time and memory. */
export const AGENT_BROWSER = peerFile(
  "agent-browser",
  `bin/agent-browser-${Deno.build.os}-${Deno.build.arch === "aarch64" ? "arm64" : "x64"}`,
);

function isInstalled([name, version]: [string, string]): boolean {
  const manifest = `${CACHE}/node_modules/${name}/package.json`;
  return existsSync(manifest) && JSON.parse(Deno.readTextFileSync(manifest)).version === version;
}

export function installPeers(): void {
  const wanted = Object.entries(PEER_VERSIONS);
  if (!wanted.every(isInstalled)) {
    console.error(`Installing the peers into ${CACHE}`);
    Deno.mkdirSync(CACHE, { recursive: true });
    // Without install scripts, nothing downloads a browser.
    const flags = ["--ignore-scripts", "--save-exact", "--no-audit", "--no-fund", "--no-update-notifier"];
    const args = ["install", "--prefix", CACHE, ...flags, ...wanted.map((entry) => entry.join("@"))];
    const { success, stderr } = new Deno.Command("npm", { args }).outputSync();
    if (!success) throw new Error(`npm could not install the peers:\n${new TextDecoder().decode(stderr)}`);
  }
  Deno.chmodSync(AGENT_BROWSER, 0o755);
}
