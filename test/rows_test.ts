// Rows files as spreadsheets save them.
import assert from "node:assert/strict";
import { array, assert as holds, constantFrom, property, record, string } from "npm:fast-check@5.0.1";
import { parseRows } from "../meteordroid.ts";

Deno.test("rows: any cells come back from any way of saving them", () => {
  const cell = string({ unit: constantFrom(..."ab é名5,;\t\n\"'") });
  const style = record({
    separator: constantFrom(",", ";", "\t"),
    lineEnd: constantFrom("\n", "\r\n", "\r"),
    above: constantFrom("", "Stock list\n", "sep=;\n", "\n\nName\n\n"),
    quotesAll: constantFrom(true, false),
    below: constantFrom("", "\n", "\n\n"),
  });
  holds(
    property(array(array(cell, { minLength: 2, maxLength: 2 }), { minLength: 1 }), style, (some, how) => {
      const rows = some.map((row, n) => [`r${n}`, ...row]);
      const quoted = (text: string) =>
        how.quotesAll || /["\n]|^\s|\s$/.test(text) || text.includes(how.separator)
          ? `"${text.replaceAll('"', '""')}"`
          : text;
      const lines = [["CODE", " Name", "Note"], ...rows].map((row) => row.map(quoted).join(how.separator));
      const text = (how.above + lines.join(`\n${how.separator.repeat(2)}\n`) + how.below).replaceAll("\n", how.lineEnd);
      assert.deepEqual(parseRows(text, ["code", "name"]).cells, rows);
    }),
    { seed: 7, numRuns: 300 },
  );
});

Deno.test("rows: one column keeps its commas, and a cell its inch mark", () => {
  assert.deepEqual(parseRows(`name\nRope, 5" thick\n`, ["name"]).cells, [[`Rope, 5" thick`]]);
});

Deno.test("rows: what is ambiguous is named", () => {
  const faults = [
    ["code,name\na,Rope, thick", /line 2 has more cells/],
    [`code,name\n"a\nb",Hook\nc,"Rope`, /line 4 has a quote/],
    ["code,title\na,b", /no column "name" among code, title/],
    ["code,name,Name\na,b,c", /more than one column "name"/],
    ["code,name\n", /no row/],
    ["", /no column/],
    [`code,name\n${"a,b\n".repeat(10_001)}`, /10,000/],
  ] as const;
  for (const [text, cause] of faults) assert.throws(() => parseRows(text, ["code", "name"]), cause);
});

Deno.test("rows: a row that has a column's name in it is no header", () => {
  assert.equal(parseRows("Product,Kind,\nRope,Goods,\nHook,Product,look\nNet,Goods,", ["product"]).cells.length, 3);
});
