import assert from "node:assert/strict";
import { VERSION } from "../meteordroid.ts";
import { PRODUCT, ROOT } from "./support/host.ts";
import { killAll, offspring, stillRunning } from "./support/processes.ts";
import { scene } from "./support/scene.ts";

scene("commands: help, version, and mistakes", async (s) => {
  assert.equal((await s.command(["--version"])).stdout, `${VERSION}\n`);
  const variables = Deno.readTextFileSync(`${ROOT}README.md`).match(/MINI_COMET_\w+/g)!;
  const { stdout } = await s.command(["--help"]);
  for (const name of variables) assert.ok(stdout.includes(name), name);
  for (
    const args of [["serve"], ["config"], ["config", "emacs"], ["cdp", "--prot", "1"], ["cdp", "--port", "x"], [
      "extension",
    ]]
  ) {
    const { code, stdout, all } = await s.command(args);
    assert.deepEqual([code, stdout], [1, ""], all);
  }
});

scene("config: each host's entry starts the server", async (s) => {
  const entry = async (host: string) => (await s.command(["config", host])).stdout;
  const { command, args, env } = JSON.parse(await entry("claude")).mcpServers.meteordroid;
  assert.deepEqual(JSON.parse(await entry("cursor")).mcpServers.meteordroid, { command, args, env });
  assert.deepEqual(JSON.parse(await entry("VSCode")).servers.meteordroid, { type: "stdio", command, args, env });
  assert.deepEqual(JSON.parse(await entry("opencode")).mcp.meteordroid.command, [command, ...args]);
  assert.ok(
    (await entry("codex")).startsWith(
      `[mcp_servers.meteordroid]\ncommand = "${command}"\nargs = ${JSON.stringify(args)}`,
    ),
  );
  assert.equal((await s.spawn({}, [command, ...args]).handshake()).serverInfo.name, "meteordroid");
});

scene("doctor: passes a sound set-up, and gives a fix for each fault", async (s) => {
  const sound = await s.command(["doctor"]);
  assert.equal(sound.code, 0, sound.all);
  const faults: [Record<string, string>, RegExp][] = [
    [{ CHROME_PATH: "/absent" }, /FAIL +browser.*\n +Fix/],
    [{ MINI_COMET_CONFIRM: "x" }, /FAIL +settings/],
    [{ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: "auto" }, /FAIL +connection.*\n +Fix.*chrome:\/\/inspect/],
    [{ MINI_COMET_MODE: "extension" }, /FAIL +extension.*\n +Fix.*extension install/],
  ];
  for (const [env, message] of faults) {
    const { code, all } = await s.command(["doctor"], env);
    assert.equal(code, 1);
    assert.match(all, message);
  }
});

scene("cdp: picks a profile by its name, starts Chrome on it, and leaves a running one alone", async (s) => {
  const info_cache = { "Default": { name: "Home" }, "Profile 2": { name: "Büro" } };
  s.file("data/Local State", JSON.stringify({ profile: { info_cache } }));
  const cdp = ["cdp", "--user-data-dir", `${s.dir}/data`, "--port"];
  assert.match((await s.command([...cdp, "0"])).all, /No profile was chosen[^]*2\. Büro \(Profile 2\)/);
  assert.match((await s.command([...cdp, "0", "--profile-directory", "Play"])).all, /no profile "Play"/);
  assert.match((await s.command([...cdp, new URL(s.site.page("")).port])).all, /Port \d+ is in use/);
  const started = await s.command([...cdp, "0"], {}, "büro\n");
  const [, pid, address] = started.all.match(/process (\d+)[^]*MINI_COMET_CDP_URL=(\S+)/) ?? assert.fail(started.all);
  s.afterwards(() => killAll([Number(pid), ...offspring(Number(pid))]), "last");
  assert.ok(Deno.statSync(`${s.dir}/data/Profile 2`).isDirectory);
  const again = await s.command([...cdp, "0"]);
  assert.match(again.all, /already running[^]*chrome:\/\/inspect[^]*extension install/);
  assert.deepEqual([again.code, stillRunning([Number(pid)]).length], [1, 1]);
  await s.start({ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: address });
  await s.open("<p>Attached");
});

scene("cdp: Google Chrome's refusal on its default folder is told before anything starts", async (s) => {
  const chrome = s.file(
    "chrome",
    `#!/bin/sh\n[ "$1" = --version ] && echo "Google Chrome 140.0.1" || touch "${s.dir}/started"\n`,
  );
  Deno.chmodSync(chrome, 0o755);
  assert.match(
    (await s.command(["cdp", "--chrome-path", chrome, "--port", "0"])).all,
    /refuses a debugging port[^]*--user-data-dir/,
  );
  assert.throws(() => Deno.statSync(`${s.dir}/started`));
});

scene("the lone file in a Node project, and an installed command, each do the main job", async (s) => {
  s.file("package.json", "{}");
  Deno.mkdirSync(`${s.dir}/node_modules`);
  const copy = s.file("tools/meteordroid.ts", Deno.readTextFileSync(PRODUCT));
  const args = ["install", "-g", "-A", "--no-config", "--root", `${s.dir}/installed`, "-n", "meteordroid", PRODUCT];
  assert.ok((await new Deno.Command(Deno.execPath(), { args, env: s.env }).output()).success);
  const person = await s.person();
  const PATH = `${Deno.execPath().replace(/\/[^/]+$/, "")}:${Deno.env.get("PATH")}`;
  for (const command of [[Deno.execPath(), "run", "-A", "--no-config", copy], [`${s.dir}/installed/bin/meteordroid`]]) {
    await s.spawn({ MINI_COMET_MODE: "cdp", MINI_COMET_CDP_URL: person.cdpUrl, PATH }, command).handshake();
    const url = await s.open("<button>Sign up</button>");
    await s.pauses("click", "Sign up");
    await person.findButton(url, "Allow once");
  }
  assert.deepEqual([...Deno.readDirSync(`${s.dir}/node_modules`)], []);
});

scene("the demo walks through the shop, and stops at the order", async (s) => {
  const args = ["run", "-A", `${ROOT}test/tasks/demo.ts`];
  const { code, stdout } = await new Deno.Command(Deno.execPath(), { args, env: s.env }).output();
  assert.match(new TextDecoder().decode(stdout), /Add to cart[^]*"paused":true[^]*Place order[^]*Orders placed: 0/);
  assert.equal(code, 0);
});
