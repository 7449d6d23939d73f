// The rules that keep the one file whole and readable, and the README true.
import assert from "node:assert/strict";
import { extensionFiles, pageLibrary, TOOLS } from "../meteordroid.ts";
import { type Json, PRODUCT, ROOT } from "./support/host.ts";
import { scene } from "./support/scene.ts";
import { withOverlay } from "./tasks/embed.ts";

const COMPILER = "npm:typescript@5.9.3";

const source = () => Deno.readTextFileSync(PRODUCT);
const declaredIn = (code: string) =>
  [...code.matchAll(/^(?:export )?(?:async )?(?:function\*?|const|let|class) (\w+)/gm)].map((match) => match[1]);

/** The names that the code uses and does not declare, by the compiler's own scope analysis. */
async function freeNames(code: string): Promise<Set<string>> {
  const { default: ts } = await import(COMPILER);
  const options = { noLib: true, noResolve: true, target: ts.ScriptTarget.ESNext };
  const file = ts.createSourceFile("code.ts", `${code}\nexport {};`, options.target);
  const program = ts.createProgram(["code.ts"], options, {
    ...ts.createCompilerHost(options),
    getSourceFile: () => file,
  });
  const messages = program.getSemanticDiagnostics(file).map(({ messageText }: Json) =>
    ts.flattenDiagnosticMessageText(messageText, "")
  );
  return new Set(
    messages.flatMap((message: string) => message.match(/(?:Cannot find name|shorthand property) '(\w+)'/)?.[1] ?? []),
  );
}

scene("shape: the embedded overlay is not stale (deno task embed)", () => {
  assert.ok(source() === withOverlay(source(), Deno.readTextFileSync(`${ROOT}overlay.js`)));
});

scene("shape: the only packages are the two, pinned", () => {
  const packages = new Set(source().match(/(?<=")(npm|jsr|https):[^"/]+(?=["/])/g));
  assert.deepEqual([...packages].sort(), ["npm:chrome-launcher@1.2.3", "npm:puppeteer-core@26.3.0"]);
});

scene("shape: code that is sent elsewhere takes along every name that it uses", async () => {
  const own = declaredIn(source().split("BEGIN overlay.js")[0]);
  for (const code of [pageLibrary(), extensionFiles()["worker.js"]]) {
    const free = await freeNames(code);
    assert.ok(free.has("Promise"));
    assert.deepEqual(own.filter((name) => free.has(name)), []);
  }
});

scene("shape: the header maps the sections, and each uses only those above it", async () => {
  const [header, ...sections] = source().split(/^\/\/ ═══ /m);
  assert.deepEqual(header.match(/(?<=^\/\/ {3})\S+( \S+)*/gm), sections.map((section) => section.split(" ═")[0]));
  sections.pop();
  for (const [n, section] of sections.entries()) {
    const free = await freeNames(`// ${section}`);
    assert.deepEqual(
      sections.slice(n + 1).flatMap(declaredIn).filter((name) => free.has(name)),
      [],
      section.split(" ═")[0],
    );
  }
});

scene("shape: each section opens with what it is for", () => {
  for (const section of source().split(/^\/\/ ═══ /m).slice(1, -1)) {
    assert.match(section, /^.*\n\/\/\n\/\/ \S/, section.slice(0, 20));
  }
});

/** The top-level functions whose code matches. */
function functionsWith(pattern: RegExp): string[] {
  const functions = source().split("BEGIN overlay.js")[0].matchAll(
    /^(?:export )?(?:async )?function\*? (\w+)([^]*?)^\}$/gm,
  );
  return [...functions].filter(([, , body]) => pattern.test(body)).map(([, name]) => name);
}

scene("shape: only step() gates, guards and records a delivery", () => {
  assert.deepEqual(functionsWith(/\bgate\(/), ["step"]);
  assert.deepEqual(functionsWith(/\braiseGuard\(/), ["step"]);
  assert.deepEqual(functionsWith(/, arm, /), ["armWorld"]);
  assert.deepEqual(functionsWith(/\barmWorld\(/), ["raiseGuard"]);
  assert.deepEqual(functionsWith(/session\.approval = |\bdecide\(/), ["advance"]);
  assert.deepEqual(functionsWith(/call\.delivered[^;\n)?]*[ |&]= /), ["step", "beginIntent"]);
  const verbs = source().split(/^\/\/ ═══ /m).find((section) => section.startsWith("Verbs"))!;
  const sending = functionsWith(/"(Input\.\w+|Page\.(navigate|navigateToHistoryEntry|reload)|DOM\.setFileInputFiles)"/);
  assert.ok(sending.length > 5);
  assert.deepEqual(sending.filter((name) => !declaredIn(verbs).includes(name)), []);
});

scene("shape: no local shadows a function", async () => {
  const { default: ts } = await import(COMPILER);
  const file = ts.createSourceFile("code.ts", source(), ts.ScriptTarget.ESNext, true);
  const functions = new Set(file.statements.filter(ts.isFunctionDeclaration).map((node: Json) => node.name.text));
  const shadows: string[] = [];
  const visit = (node: Json) => {
    const binds = ts.isVariableDeclaration(node) || ts.isBindingElement(node) ||
      (ts.isParameter(node) && node.parent.body);
    if (binds && functions.has(node.name.text)) shadows.push(node.name.text);
    ts.forEachChild(node, visit);
  };
  visit(file);
  assert.ok(functions.has("step"));
  assert.deepEqual(shadows, []);
});

scene("tools: plain schemas, and the README's table follows from them", async (s) => {
  const { tools } = (await (await s.start()).request("tools/list")).result;
  assert.doesNotMatch(
    JSON.stringify(tools),
    /"(anyOf|oneOf|allOf|\$ref|const|exclusiveMinimum|additionalProperties)":|"format":"/,
  );
  const rows = tools.map(({ name, inputSchema: { properties, required = [] }, annotations }: Json) => {
    const { effect } = TOOLS[name];
    assert.equal(annotations?.readOnlyHint, effect === "read" || name === "browser_status" || undefined);
    assert.ok(annotations.readOnlyHint || typeof annotations.destructiveHint === "boolean", name);
    const args = Object.keys(properties).map((key) => `\`${key}${required.includes(key) ? "" : "?"}\``);
    return [`\`${name}\``, effect[0].toUpperCase(), args.join(" ")];
  });
  const table = Deno.readTextFileSync(`${ROOT}README.md`).split("\n").filter((line) =>
    /^\| `\w+` +\| [RWC] /.test(line)
  );
  assert.deepEqual(table.map((line) => line.split("|").slice(1, 4).map((cell) => cell.trim())), rows);
});
