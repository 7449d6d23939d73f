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

/** The lowest level that holds the effect. */
function levelOf(effect: Partial<Effect>): string {
  const whole: Effect = { kind: "button", labels: [], url: "https://shop.example/", ...effect };
  return (["basic", "careful", "writes"] as const).find((ask) => judge(whole, { ...RULES, ask })) ?? "harmless";
}

function inside(kind: "dialog" | "form" | "row", label: string, text: string, ...fields: string[]): Partial<Effect> {
  return { labels: label ? [label] : [], context: { kind, text, fields } };
}

function sending(line: string, body?: string): Partial<Effect> {
  const [method, path] = line.split(" ");
  return { request: { method, url: `https://shop.example${path}`, body } };
}

function expectLevels(expected: Record<string, Partial<Effect>[]>): void {
  const wrong = Object.entries(expected).flatMap(([level, effects]) =>
    effects.filter((effect) => levelOf(effect) !== level)
      .map((effect) => `${levelOf(effect)}, not ${level}: ${JSON.stringify(effect)}`)
  );
  assert.ok(!wrong.length, wrong.join("\n"));
}

for (const level of ["basic", "careful", "harmless"] as const) {
  Deno.test(`policy: the table's ${level} labels`, () => {
    expectLevels({ [level]: entries(table[level]).map(({ label, kind }) => ({ kind, labels: [label] })) });
  });
}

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

Deno.test("policy: a bland control takes its meaning from its context and choices", () => {
  const order = "Review your order\nOrder total: $1,249.00\nVisa ending in 4242";
  const photos = "Delete 214 photos?\nThis cannot be undone.";
  expectLevels({
    basic: [
      inside("dialog", "OK", photos),
      inside("dialog", "", photos),
      inside("dialog", "Confirm", "Terminate instance prod-db?\nAll data will be lost.\nClose Confirm"),
      inside("dialog", "Ja", "Datei löschen?\nDies kann nicht rückgängig gemacht werden."),
      inside("dialog", "确定", "删除照片\n此操作无法撤销。"),
      inside("dialog", "はい", "アカウントを削除しますか？"),
      inside("form", "Continue", order),
      inside("form", "Save", "Seats\nYour card will be charged now."),
      inside("form", "Send", "New\nIBAN Amount EUR", "IBAN: DE89370400440532013000", "Amount: 2,500.00"),
      inside("form", "Allow", "MailSync wants to access your account\nRead and send your email"),
      { labels: ["Apply"], choices: ["Delete permanently"] },
    ],
    careful: [
      inside("dialog", "Yes", "Remove this comment?"),
      inside("dialog", "Oui", "Voulez-vous vraiment supprimer ce fichier ?"),
      inside("dialog", "Yes", "Make this repository public?"),
      inside("form", "Go", "To Subject", "To: all@corp.test", "Subject: Hello"),
      inside("form", "Send", "To Subject", "To: all@corp.test", "Subject: Hello"),
      inside("form", "Save", "Sam", "Role: Owner"),
      inside("form", "Save changes", "Account\nEmail", "Email: a@b.test"),
      inside("row", "Delete", "Milk Edit Delete Delete permanently"),
      { labels: ["Apply"], choices: ["Move to Trash"] },
    ],
    harmless: [
      inside("dialog", "Cancel", photos),
      inside("dialog", "×", photos),
      inside("dialog", "Abbrechen", photos),
      inside("dialog", "Learn more", photos),
      inside("dialog", "Allow all", "We use cookies. Our partner wants to access information on your device."),
      inside("dialog", "OK", "Discard the draft?"),
      inside("dialog", "Yes", "Remove this item from your cart?"),
      inside("dialog", "OK", "Your changes were saved."),
      inside("form", "Apply", order, "Coupon: SPRING"),
      inside("form", "Continue", "Your cart\nTotal: $40\nWe accept Visa"),
      inside("form", "Search", "Users", "Role: Owner"),
      inside("form", "Save draft", "To Subject", "To: a@b.test", "Subject: Hello"),
      inside("form", "Next", "Delivery", "Email: a@b.test", "Street: High St"),
      { ...inside("form", "Apply", "Users", "Role: Owner"), ...sending("GET /users") },
      { labels: ["Apply"], choices: ["Edit"] },
      { labels: ["Filter"], choices: ["Delete permanently"] },
    ],
  });
});

Deno.test("policy: a field is held only with a request", () => {
  const role: Partial<Effect> = { kind: "field", labels: ["Role of Sam"], choices: ["Owner"] };
  const bulk: Partial<Effect> = { kind: "field", labels: ["Action"], choices: ["Delete"] };
  expectLevels({
    careful: [
      { ...role, ...sending("PATCH /api/1") },
      { ...bulk, ...sending("POST /api/1") },
      { kind: "field", labels: ["Two-factor authentication"], ...sending("PUT /api/1") },
    ],
    writes: [{ kind: "field", labels: ["Dark mode"], ...sending("PUT /api/1") }],
    harmless: [role, bulk, { ...role, ...sending("GET /users?role=owner") }],
  });
});

Deno.test("policy: requests", () => {
  const graph = (query: string) => sending("POST /graphql", JSON.stringify({ query }));
  const lines = (text: string) => text.split(", ").map((line) => sending(line));
  expectLevels({
    basic: [
      ...lines(
        "POST /v1/charges, POST /checkout/complete, POST /orders/7/refund, POST /orders, DELETE /api/projects/3",
      ),
      graph("mutation { createPayment(id: 1) { id } }"),
    ],
    careful: [
      ...lines("DELETE /api/files/3, POST /issues/7/delete, POST /api/deleteFile, POST /chat/send_message"),
      ...lines("PUT /user/password, POST /issues/1/comments, PUT /teams/4/members/sam, DELETE /payment_methods/3"),
      sending("POST /posts/7", "_method=delete"),
      sending("POST /ajax.php", "id=4&action=delete-comment"),
      graph("mutation { mergePullRequest(id: 7) { id } }"),
      graph("query A { a }\nmutation B($id: ID) {\n gone: deleteIssue(id: $id) { id } }"),
      sending("POST /graphql", '{"query":"mutation { deleteIssue(note: \\"cut sho'),
    ],
    writes: [
      ...lines("POST /did, POST /hit?deleted, PUT /notes/4, DELETE /cart/items/3, DELETE /user/starred/7"),
      ...lines("DELETE /api/kernels/0a1b2c3d-0000, POST /checkout/cart/add, POST /payments/search, POST /oauth/token"),
      sending("POST /sql", '{"query":"DROP TABLE users"}'),
      sending("PUT /saved/1", '{"query":"{ me { id } }"}'),
      sending("POST /graphql", '{"operationName":"Rename","variables":{}}'),
      sending("POST /notes", '{"text":"delete the payment"}'),
      graph("mutation { addStar(id: 7) { id } }"),
      { labels: ["Remove from cart"], ...sending("DELETE /lines/3") },
      { request: { method: "POST", url: "http://[" } },
    ],
    harmless: [
      ...lines("GET /payments, HEAD /files/3, OPTIONS /files/3/delete"),
      graph("query { deletedIssues { id } }"),
      graph("{ me { id } }"),
      sending("POST /graphql", '{"operationName":"GetIssues","variables":{}}'),
    ],
  });
});

Deno.test("policy: an address is held only if opening it acts", () => {
  const opening = (paths: string) =>
    paths.split(" ").flatMap((path) =>
      (["address", "link"] as const).map((kind) => ({ kind, href: `https://shop.example${path}` }))
    );
  expectLevels({
    careful: opening("/post.php?post=7&action=delete&_wpnonce=ab12 /posts/7/delete?token=ab12"),
    harmless: [
      ...opening("/hit?deleted /posts/7/delete /docs/delete /search?q=delete /list?action=deleted /pay?token=1"),
      { kind: "link", labels: ["Change password"], href: "https://shop.example/settings/password" },
      { kind: "address", href: "http://localhost:3000/?action=delete" },
    ],
  });
});

Deno.test("policy: reasons name the evidence, and never a request's values", () => {
  const reason = (effect: Partial<Effect>) =>
    judge({ kind: "button", labels: [], ...effect }, { ...RULES, ask: "writes" });
  assert.equal(reason({ labels: ["Pay now"] }), '"Pay now" spends or moves money.');
  assert.equal(
    reason(inside("dialog", "OK", "Delete 214 photos?\nThis cannot be undone.")),
    '"OK" confirms "Delete 214 photos?", which cannot be undone.',
  );
  assert.equal(reason(sending("DELETE /api/files/3?key=hunter2", "pw=hunter2")), "This sends DELETE /api/files/3.");
  assert.equal(reason({ kind: "resend" }), "Reloading sends the page's form again.");
});

Deno.test("redaction: a secret in its usual encodings, and a short one only as a word", () => {
  assert.equal(redact("a p@ss word! b=p%40ss+word%21", ["p@ss word!"]), "a [redacted] b=[redacted]");
  assert.equal(redact("4242-4242-4242-4242", ["4242424242424242"]), "[redacted]");
  assert.equal(redact("737 of 17370", ["737"]), "[redacted] of 17370");
});

Deno.test("policy: at changes, a request is harmless only by what it does itself", () => {
  const isHeld = (effect: Partial<Effect>) =>
    Boolean(judge({ kind: "button", labels: ["Tuo"], commits: true, ...effect }, { ...RULES, ask: "changes" }));
  const json = (line: string, body: unknown) => sending(line, JSON.stringify(body));
  const cookies = (label: string) => inside("form", label, "We use cookies.");
  const to = (url: string, isToOtherHost: boolean) => ({ request: { method: "POST", url, isToOtherHost } });
  const held = [
    ...["chat.clearHistory", "todo.createList", "search-replace", "user.findOrCreate", "invoices/4/collect"]
      .map((name) => sending(`POST /api/${name}`)),
    json("POST /rpc", { method: "updateSearchSettings" }),
    json("POST /sites", { name: "Shop", url: "https://shop.example/", domain: "shop.example" }),
    json("POST /rpc", [{ method: "getItems" }, { method: "archive" }]),
    json("POST /monitors", { url: "/up", method: "GET" }),
    json("POST /panels/4", { query: "{job=1}", title: "Load" }),
    json("POST /query", { sql: "DROP TABLE crew" }),
    json("POST /graphql", { operationName: "UpdateSavedQuery" }),
    json("POST /graphql", { query: "mutation { updateCart(id: 1) { id } next: handOver { id } }" }),
    { ...inside("dialog", "×", "Share"), ...sending("DELETE /docs/1/shares/4") },
    { ...inside("dialog", "Cancel", "Running jobs"), ...sending("POST /jobs/4/cancel") },
    { labels: ["Reload"], ...sending("POST /services/nginx/reload") },
    { labels: ["0"], ...sending("POST /services/1/scale") },
    { ...inside("form", "Accept", "200 chocolate cookies"), ...sending("POST /quotes/1/accept") },
    inside("row", "Publish", "Chocolate cookies"),
    to("https://metrics.example/api/dashboards", false),
  ];
  const free = [
    ...["import.getImportList", "cart/add.js", "analytics/events"].map((name) => sending(`POST /api/${name}`)),
    json("POST /analytics", { action: "purchase" }),
    json("POST /api/event", { n: "click", u: "https://shop.example/", d: "shop.example" }),
    json("POST /api/send", { type: "event", payload: { website: "7" } }),
    json("POST /issues/search", { filters: [{ op: "eq" }] }),
    json("POST /graphql", { query: "mutation { cartLinesAdd(lines: [{ id: 1 }]) { cart { id } errors { code } } }" }),
    { labels: ["Search"], ...sending("POST /orders") },
    { labels: ["Load more"], ...sending("POST /members") },
    { labels: ["2"], ...sending("POST /v1/feed") },
    { ...inside("dialog", "Close", "News"), ...sending("POST /announcements/12/close") },
    { labels: ["Refresh"], ...sending("POST /dashboards/7/data") },
    sending("POST /api/sites/12/collect"),
    cookies("Reject all"),
    { ...cookies("Only necessary"), ...sending("POST /consent") },
    to("https://metrics.example/in", true),
  ];
  assert.deepEqual([held.filter((effect) => !isHeld(effect)), free.filter(isHeld)], [[], []]);
});
