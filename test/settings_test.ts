import assert from "node:assert/strict";
import { parseSettings } from "../meteordroid.ts";
import { productCommand } from "./support/host.ts";
import { scene } from "./support/scene.ts";

const settings = (values: Record<string, string>) =>
  parseSettings((name) => /^(HOME|USERPROFILE)$/.test(name) ? "/home/u" : values[name.replace("MINI_COMET_", "")]);

Deno.test("settings: the defaults, also for empty values", () => {
  const expected = {
    mode: "ephemeral",
    headless: false,
    dataDir: "/home/u/.minicomet",
    profileDir: "/home/u/.minicomet/profile",
    downloadDir: "/home/u/.minicomet/downloads",
    cdpUrl: "http://localhost:9222/",
    marker: "[mc]",
    confirm: undefined,
    ask: undefined,
    allowedSites: [],
    blockedSites: [],
    secretsFile: "/home/u/.minicomet/secrets.json",
    keepsJournal: true,
    trustedOrigins: [],
    phrases: [],
    chromeArgs: [],
  };
  assert.deepEqual(settings({}), expected);
  assert.deepEqual(settings({ MODE: "", HEADLESS: " ", CDP_URL: "", TAB_MARKER: "", SENSITIVE: " , " }), expected);
});

Deno.test("settings: values as people type and save them", () => {
  for (const MODE of ["CDP", " cdp\r", '"cdp"', "\ufeffCdp\u00a0"]) assert.equal(settings({ MODE }).mode, "cdp");
  for (const HEADLESS of ["1", "TRUE", "Yes", "on"]) assert.equal(settings({ HEADLESS }).headless, true);
  for (const HEADLESS of ["0", "False", "no"]) assert.equal(settings({ HEADLESS }).headless, false);
  for (const PROFILE_DIR of ["~/a b", "$HOME/a b", "'/home/u/a b'"]) {
    assert.equal(settings({ PROFILE_DIR }).profileDir, "/home/u/a b");
  }
  for (const CDP_URL of ["9333", "localhost:9333", "HTTP://localhost:9333/"]) {
    assert.equal(settings({ CDP_URL }).cdpUrl, "http://localhost:9333/");
  }
  assert.equal(settings({ CDP_URL: " Auto" }).cdpUrl, "auto");
  for (const BLOCKED_SITES of ["‘a.test’, ‘b.test’", "`a.test` `b.test`", "a.test、b.test", "«a.test»; „b.test“"]) {
    assert.deepEqual(settings({ BLOCKED_SITES }).blockedSites.map(({ host }) => host), ["a.test", "b.test"]);
  }
  assert.deepEqual(
    settings({ TRUSTED_ORIGINS: "localhost:3000, HTTPS://App.Example/path/,example.org," }).trustedOrigins,
    ["http://localhost:3000", "https://app.example", "https://example.org"],
  );
  assert.deepEqual(settings({ CHROME_ARGS: ` --lang=de  --user-agent="A B" '--x=1 2'` }).chromeArgs, [
    "--lang=de",
    "--user-agent=A B",
    "--x=1 2",
  ]);
});

Deno.test("settings: a wrong value is named, with what it takes", () => {
  assert.throws(() => settings({ MODE: "persistant" }), /MINI_COMET_MODE is "persistant".*persistent/);
  assert.throws(() => settings({ HEADLESS: "maybe" }), /MINI_COMET_HEADLESS.*1 or 0/);
  assert.throws(() => settings({ CONFIRM: "me" }), /MINI_COMET_CONFIRM.*agent, human/);
  assert.throws(() => settings({ CDP_URL: "ftp://x" }), /MINI_COMET_CDP_URL/);
  assert.throws(() => settings({ TRUSTED_ORIGINS: "*.example.com" }), /wildcards/);
  assert.throws(() => settings({ CHROME_ARGS: "lang=de" }), /MINI_COMET_CHROME_ARGS/);
  for (const BLOCKED_SITES of ["bank.example|shop.example", "<bank.example>", "bank.example’s", "(bank.example)"]) {
    assert.throws(() => settings({ BLOCKED_SITES }), /MINI_COMET_BLOCKED_SITES/);
  }
});

scene("settings: a wrong value or a missing permission is the answer to every call", async (s) => {
  const host = await s.start({ MINI_COMET_MODE: "quick" });
  await s.fails("status", {}, /MINI_COMET_MODE/);
  await s.fails("open_url", { url: "about:blank" }, /MINI_COMET_MODE/);
  await host.close();
  assert.match(host.stderr, /MINI_COMET_MODE/);
  await s.spawn({}, productCommand().filter((word) => word !== "-A")).handshake();
  await s.fails("open_url", { url: "about:blank" }, /--allow-env.* -A/);
});
