// What is chosen for systems that the tests do not run on.
import assert from "node:assert/strict";
import { internals, parseSettings } from "../meteordroid.ts";
import { scene } from "./support/scene.ts";

const { brands, sandboxDir, launchFlags, hostScript, lastingDeno, checkDeno, VARIABLES } = internals;
const env = (values: Record<string, string>) => (name: string) => values[name];

Deno.test("platforms: browsers and their folders", () => {
  const [chrome, , , brave] = brands("darwin", env({ HOME: "/Users/u" }));
  assert.equal(chrome.programs[0], "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome");
  assert.equal(brave.hostsDir, chrome.dataDir);
  const edge = brands("windows", env({ USERPROFILE: "C:/U", PROGRAMFILES: "C:/P", LOCALAPPDATA: "C:/L" }))[2];
  assert.deepEqual([edge.programs[0], edge.dataDir], [
    "C:/P/Microsoft/Edge/Application/msedge.exe",
    "C:/L/Microsoft/Edge/User Data",
  ]);
  const flatpak = brands("linux", env({ HOME: "/h" }))[1].programs[2];
  assert.equal(sandboxDir(flatpak, "", "/h"), "/h/.var/app/org.chromium.Chromium/cache");
  assert.equal(
    sandboxDir("/usr/bin/chromium-browser", '#!/bin/sh\nexec /snap/bin/chromium "$@"', "/h"),
    "/h/snap/chromium/common",
  );
  assert.equal(sandboxDir("/usr/bin/chromium", "#!/bin/sh", "/h"), undefined);
});

scene("platforms: flags, the host's script, and Deno", () => {
  const settings = parseSettings(env({ HOME: "/h" }));
  assert.match(
    launchFlags(settings, "C:/p", "windows").join(" "),
    /--edge-skip-compat-layer-relaunch.*--user-data-dir=C:\/p.*AutoDeElevate/,
  );
  assert.doesNotMatch(launchFlags(settings, "/p", "darwin").join(" "), /edge|Elevate/);
  assert.equal(
    hostScript(["C:\\Zoë 100%\\deno.exe"], "", "windows"),
    '@echo off\r\nchcp 65001 >nul\r\n"C:\\Zoë 100%%\\deno.exe"\r\n',
  );
  assert.equal(lastingDeno("/opt/homebrew/Cellar/deno/2.9.6/bin/deno", []), "/opt/homebrew/opt/deno/bin/deno");
  assert.equal(lastingDeno("/lib/deno", ["/p/node_modules/.bin/deno"]), "/lib/deno");
  assert.throws(() => checkDeno("2.9.2", "windows"), /2\.9\.3/);
  assert.equal(checkDeno("2.10.0", "windows"), "2.10.0");
});

scene("platforms: a browser that takes another folder is closed, and the launch fails", async (s) => {
  const script = s.file(
    "chrome",
    `#!/bin/bash\nexec "${s.env.CHROME_PATH}" "\${@/#--user-data-dir=*/--user-data-dir=${s.dir}/other}"\n`,
  );
  Deno.chmodSync(script, 0o755);
  await s.start({ CHROME_PATH: script });
  await s.fails("open_url", { url: "about:blank" }, /did not use the profile/);
});

scene("hosts: config carries the settings and the display; help and doctor know every variable", async (s) => {
  const given = { MINI_COMET_MODE: "persistent", MINI_COMET_HEADLESS: "0", DISPLAY: ":9" };
  const { env: passed } = JSON.parse((await s.command(["config", "claude"], given)).stdout).mcpServers.meteordroid;
  assert.deepEqual([passed.MINI_COMET_MODE, passed.DISPLAY], ["persistent", ":9"]);
  assert.match((await s.command(["config", "codex"], given)).stdout, /\.env\]\nMINI_COMET_MODE = "persistent"/);
  assert.deepEqual((await s.command(["--help"])).stdout.match(/MINI_COMET_\w+/g)!.sort(), VARIABLES.toSorted());
  assert.match((await s.command(["doctor"], { MINI_COMET_HEADLES: "1" })).stdout, /FAIL.*MINI_COMET_HEADLES\b/);
});
