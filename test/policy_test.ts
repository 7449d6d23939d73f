import assert from "node:assert/strict";
import table from "../fixtures/labels.json" with { type: "json" };
import { type Effect, judge, redact } from "../meteordroid.ts";

const RULES = { trustedOrigins: ["http://localhost:3000"], phrases: ["Deploy to prod"] };
const pauses = (label: string, kind: Effect["kind"] = "button", more = {}) =>
  judge({ kind, labels: [label], url: "https://shop.example/", ...more }, RULES) !== undefined;

function entries(side: Record<string, Record<string, string[]>>) {
  return Object.values(side).flatMap((kinds) =>
    Object.entries(kinds).flatMap(([kind, labels]) => labels.map((label) => ({ label, kind: kind as Effect["kind"] })))
  );
}

Deno.test("policy: at least 98% of the table's sensitive labels pause", () => {
  const all = entries(table.sensitive);
  const missed = all.filter(({ label, kind }) => !pauses(label, kind)).map(({ label }) => label);
  assert.ok(
    all.length >= 150 && missed.length <= all.length * 0.02,
    `${missed.length} of ${all.length}: ${missed.join(" | ")}`,
  );
});

Deno.test("policy: at most 2% of the table's harmless labels pause", () => {
  const all = entries(table.harmless);
  const held = all.filter(({ label, kind }) => pauses(label, kind)).map(({ label }) => label);
  assert.ok(
    all.length >= 150 && held.length <= all.length * 0.02,
    `${held.length} of ${all.length}: ${held.join(" | ")}`,
  );
});

Deno.test("policy: the core phrases, in any case or width and with invisible characters", () => {
  const core = "place order,buy now,pay now,confirm purchase,complete payment,sign in,sign up,log in,create account," +
    "register,submit,delete account,wipe,destroy";
  const wide = (text: string) => text.replace(/[a-z]/g, (letter) => String.fromCharCode(letter.charCodeAt(0) + 0xfee0));
  for (const phrase of core.split(",")) {
    const forms = [
      phrase,
      phrase.toUpperCase(),
      wide(phrase),
      [...phrase].join("\u200b"),
      `🛒 ${phrase} →`,
      `${phrase}!`,
    ];
    for (const label of [...forms, `Yes, ${phrase}`, `Agree and ${phrase}`, phrase.replace(" ", "\n")]) {
      assert.ok(pauses(label) && pauses(label, "link"), label);
    }
  }
});

Deno.test("policy: headlines and fields do not pause; a command at the end of a long link does", () => {
  assert.ok(!pauses("Destroy all doubt: how one town rebuilt its harbour", "link"));
  assert.ok(!pauses("Sign up for the newsletter", "field"));
  assert.ok(pauses("Do not have an account with us yet? Sign up", "link"));
});

Deno.test("policy: forms with secrets, and answers that take their meaning from a question", () => {
  assert.ok(pauses("Onward", "button", { submitsSecret: true }));
  assert.ok(pauses("Continue", "button", { nearSecret: true }));
  assert.ok(!pauses("Show", "button", { nearSecret: true }));
  assert.ok(pauses("Yes", "button", { questions: ["Delete this repository?"] }));
  assert.ok(!pauses("Cancel", "button", { questions: ["Delete this repository?"] }));
  assert.ok(!pauses("Yes", "button", { questions: ["Discard the draft?"] }));
});

Deno.test("policy: dialog messages", () => {
  const sensitive = [
    "Are you sure you want to delete your account?",
    "This will permanently delete 14 files.",
    "Remove it? This can’t be undone.",
    "Möchten Sie Ihr Konto wirklich löschen?",
    "确定要删除账号吗？",
    "Pay $12 now?",
  ];
  for (const message of sensitive) assert.ok(pauses(message, "dialog"), message);
  for (const message of ["Sure?", "Leave without saving?", "Remove this row?"]) {
    assert.ok(!pauses(message, "dialog"), message);
  }
});

Deno.test("policy: trusted origins, own phrases and credential files", () => {
  const trusted = { url: "http://localhost:3000/cart" };
  assert.ok(!pauses("Buy now", "button", trusted) && !pauses("", "enter", trusted));
  assert.ok(pauses("Buy now", "button", { url: "http://localhost:3001/" }));
  assert.ok(pauses("DEPLOY TO PROD now") && !pauses("Deploy to production-like sandbox"));
  const secret = ["/h/.ssh/config", "/h/.aws/credentials", "/a/.env.local", "/h/.netrc", "C:\\u\\id_rsa", "/a/tls.pem"];
  for (const path of secret) assert.ok(pauses(path, "file", trusted), path);
  for (const path of ["/a/environment.txt", "/a/keynote.pdf", "/a/ssh-guide.md"]) {
    assert.ok(!pauses(path, "file"), path);
  }
});

Deno.test("redaction: a secret in its usual encodings, and a short one only as a word", () => {
  assert.equal(redact("a p@ss word! b=p%40ss+word%21", ["p@ss word!"]), "a [redacted] b=[redacted]");
  assert.equal(redact("4242-4242-4242-4242", ["4242424242424242"]), "[redacted]");
  assert.equal(redact("737 of 17370", ["737"]), "[redacted] of 17370");
});
