// Secrets that the model never sees.
import assert from "node:assert/strict";
import { redact } from "../meteordroid.ts";
import { ROOT } from "./support/host.ts";
import { scene } from "./support/scene.ts";

const FILE = "home/.minicomet/secrets.json";
const LOGIN = `<input type=password aria-label=Password oninput="did(value)">`;

Deno.test("secrets: what is left of one that was cut", () => {
  assert.equal(redact("Key: tide-Tab…", ["tide-Table-4471"]), "Key: [redacted]…");
  assert.equal(redact("Table-4471 is yours", ["tide-Table-4471"]), "[redacted] is yours");
  assert.equal(redact("tide-Tab and more", ["tide-Table-4471"]), "tide-Tab and more");
});

scene("secrets: the stored sample is typed on its origin only, also saved with a BOM and CRLF", async (s) => {
  const url = s.site.page(LOGIN);
  const sample = Deno.readTextFileSync(`${ROOT}fixtures/stored/secrets-1.json`).replace(
    "https://example.com",
    `${new URL(url).origin}/`,
  );
  s.file(FILE, `\ufeff${sample.replaceAll("\n", "\r\n")}`);
  assert.match((await s.ok("open_url", { url })).hint, /\{\{secret:password\}\}/);
  await s.type("Password", "{{secret:password}}");
  s.saw("sample-Only-4471");
  await s.fails("type", { selector_or_text: "Password", text: "{{secret:pin}}" }, /It has: user, password/);
  await s.ok("open_url", { url: s.site.page(LOGIN, "localhost") });
  await s.fails("type", { selector_or_text: "Password", text: "{{secret:password}}" }, /origin http:..localhost/);
  s.saw();
  assert.doesNotMatch(s.host.lines.join(), /sample-Only/);
});

scene("secrets: a broken file is named with its cause and not quoted; doctor checks the mode", async (s) => {
  await s.open(LOGIN);
  for (
    const [text, cause] of [[`{"https://a.example": {"p": hidden-4471}}`, /not valid JSON/], [
      `{"https://a.example/in": {"p": "hidden-4471"}}`,
      /Entry 1/,
    ]] as const
  ) {
    s.file(FILE, text);
    const { error } = await s.fails("type", { selector_or_text: "Password", text: "{{secret:p}}" }, cause);
    assert.match(error, /secrets\.json/);
    assert.doesNotMatch(error, /hidden/);
  }
  Deno.chmodSync(s.file(FILE, "{}"), 0o644);
  assert.match((await s.command(["doctor"])).all, /FAIL +secrets[^]*chmod 600/);
});

scene("secrets: fields by their names, and no hunt for a short code or a plain word", async (s) => {
  await s.open(
    `<label>Security code <input value=737></label><input name=api_key value=k3y-0f-the-harbour><input aria-label=Notes value="5555 5555 5555 4444">
    <input aria-label="Token name" value=deploy><input type=password value=harbour><p>Gate 737 at the harbour`,
  );
  assert.deepEqual((await s.items()).map((item) => item.value), [
    "[redacted]",
    "[redacted]",
    "[redacted]",
    "deploy",
    "[redacted]",
  ]);
  assert.match(await s.text(), /Gate 737 at the harbour/);
});

scene("secrets: tokens in addresses and logs", async (s) => {
  const url = s.site.page(`<script>console.log(JSON.stringify({ refreshToken: "r-4471", page: 2 }))</script>`);
  assert.match((await s.ok("open_url", { url: `${url}?tab=2#id_token=i-4471` })).url, /tab=2#id_token=\[redacted\]$/);
  assert.match((await s.ok("logs", { kind: "console" })).entries[0].text, /\[redacted\].*"page":2/);
  assert.doesNotMatch(s.host.lines.join(), /4471/);
});

scene("secrets: a picture does not depend on one, in its field or in the text", async (s) => {
  const pictures = [];
  for (const secret of ["iiii-1111-iiii", "WWWW-8888-WWWW"]) {
    await s.open(`<input aria-label=Password oninput="o.innerText = value; blur()"><p id=o></p>`);
    await s.type("Password", secret);
    pictures.push((await s.ok("screenshot")).image.data);
  }
  assert.ok(pictures[0] === pictures[1]);
});

scene("secrets: a random value under a credential's name is masked, and a slug or a page number is not", async (s) => {
  const page = s.site.page("<p>Welcome");
  const hidden = [
    "login_token=Zr8kQ2vX9mLp4TnB7w",
    "code=4f1c9a7e-22b0-4c1d-9e55-0a1b2c3d4e5f",
    "X-Amz-Signature=9b1e77c0d2a84f35",
  ];
  for (const pair of hidden) assert.match((await s.ok("open_url", { url: `${page}?${pair}` })).url, /=\[redacted\]$/);
  for (
    const pair of [
      "code=summer-sale-2026-offer",
      "key=organizationsettings",
      "q=Zr8kQ2vX9mLp4TnB7w",
      "session=20260101120000000",
    ]
  ) {
    assert.equal((await s.ok("open_url", { url: `${page}?${pair}` })).url, `${page}?${pair}`);
  }
});

scene("secrets: a long number without quotes is typed as it is written", async (s) => {
  const { origin } = new URL(await s.open(`<input type=password aria-label=Account oninput="did(value)">`));
  s.file("home/.minicomet/secrets.json", `{"version": 1, "${origin}": {"account": 90071992547409931}}`);
  await s.type("Account", "{{secret:account}}");
  s.saw("90071992547409931");
});
