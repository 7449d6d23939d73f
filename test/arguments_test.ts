import assert from "node:assert/strict";
import * as fc from "npm:fast-check@5.0.1";
import { Failure, parseAddress, parseArguments, parseChord, parseTarget, TOOLS } from "../meteordroid.ts";
import { scene } from "./support/scene.ts";

const parse = (tool: string, given: unknown) => parseArguments(TOOLS[`browser_${tool}`].args, given);

/** The parser gives a value or an error that is meant for the agent, and never crashes. */
function survives(run: () => unknown): void {
  try {
    run();
  } catch (error) {
    assert.ok(error instanceof Failure, String(error));
  }
}

Deno.test("arguments: as models send them", () => {
  assert.deepEqual(parse("get_page_text", { max_chars: "5", offset: null, format: " Markdown", query: "" }).args, {
    max_chars: 5,
    offset: 0,
    format: "markdown",
    query: undefined,
    within: undefined,
    save_as: undefined,
  });
  assert.equal(parse("click", { selector_or_text: "x", confirm: "true" }).args.confirm, true);
  assert.equal(parse("click", { selector_or_text: "x", confirm: "false" }).args.confirm, false);
  assert.equal(parse("type", { selector_or_text: 7, text: 90210 }).args.text, "90210");
  assert.equal(parse("type", { selector_or_text: "x", text: "" }).args.text, "");
  for (const paths of ['["/a"]', "/a", ["/a"]]) {
    assert.deepEqual(parse("upload_file", { selector_or_text: "x", paths }).args.paths, ["/a"]);
  }
  assert.deepEqual(parse("batch", { steps: '[{"action":"press","key":"a","why":1}]', session: 1 }).ignored, [
    "session",
    "steps[0].why",
  ]);
});

Deno.test("arguments: a bad one is named, with what it takes", () => {
  assert.throws(() => parse("click", {}), /selector_or_text is missing/);
  assert.throws(() => parse("get_page_text", { maxChars: 5 }), /maxChars.*max_chars/);
  assert.throws(() => parse("get_page_text", { max_chars: 60_001 }), /max_chars takes .* 1 to 60000/);
  assert.throws(() => parse("dom_summary", { max_items: 1.5 }), /max_items/);
  assert.throws(() => parse("click", { selector_or_text: "x", confirm: "perhaps" }), /confirm takes true or false/);
  assert.throws(() => parse("batch", { steps: [{ action: "fly" }] }), /steps\[0\]\.action takes one of/);
  assert.throws(() => parse("batch", { steps: Array(51).fill({ action: "press" }) }), /1 to 50/);
  assert.throws(() => parse("upload_file", { selector_or_text: "x", paths: Array(21).fill("a") }), /1 to 20/);
});

// A scene only because a path with `~` needs the environment.
scene("arguments: random values never crash a parser", async () => {
  for (const { args } of Object.values(TOOLS)) {
    const key = fc.oneof(fc.constantFrom("__proto__", "constructor", ...Object.keys(args)), fc.string());
    const given = fc.oneof(fc.dictionary(key, fc.jsonValue({ maxDepth: 3 })), fc.jsonValue());
    await fc.assert(fc.property(given, (value) => survives(() => parseArguments(args, value))), {
      seed: 1,
      numRuns: 100,
    });
  }
  const pieces = fc.constantFrom(...'xy= css= role= text= @e + - // : [ ] " \n Shift a 1 , ~/ %'.split(" "), " ");
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.string({ unit: pieces }));
  for (const parser of [parseTarget, parseChord, parseAddress]) {
    await fc.assert(fc.property(text, (value) => survives(() => parser(`${value}`))), { seed: 2, numRuns: 1000 });
  }
});

Deno.test("keys: any spelling", () => {
  const spelled = (given: string) => [...parseChord(given).held, parseChord(given)].map(({ key }) => key).join(" ");
  for (const given of ["Enter", "return", "NumpadEnter", "KP_Enter", "\n", "\r"]) assert.equal(spelled(given), "Enter");
  assert.equal(spelled("cmd+shift+k"), "Meta Shift K");
  assert.equal(spelled("CTRL + A"), "Control a");
  assert.equal(spelled("Control++"), "Control +");
  assert.equal(spelled("Esc"), "Escape");
  assert.equal(spelled("page down"), "PageDown");
  assert.equal(spelled("space"), " ");
  assert.equal(parseChord("Shift+1").text, "!");
  assert.equal(parseChord("Control+a").text, undefined);
  assert.throws(() => parseChord("hello"), /is no key/);
  assert.throws(() => parseChord("a+b"), /is no modifier/);
});

Deno.test("addresses: a scheme is supplied, and only some are opened", () => {
  assert.equal(parseAddress("localhost:3000"), "http://localhost:3000/");
  assert.equal(parseAddress("127.0.0.1/a"), "http://127.0.0.1/a");
  assert.equal(parseAddress(" example.com/a?b "), "https://example.com/a?b");
  assert.equal(parseAddress("/tmp/a b.html"), "file:///tmp/a%20b.html");
  for (
    const url of ["javascript:x()", "JaVa\tScript:x()", "chrome://settings", "view-source:http://a", "about:flags"]
  ) {
    assert.throws(() => parseAddress(url), Failure);
  }
});
