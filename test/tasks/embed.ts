// `deno task embed`: writes overlay.js into the marked string at the end of meteordroid.ts.

const BEGIN = "  // BEGIN overlay.js\n";
const END = "  // END overlay.js\n";

export function withOverlay(product: string, overlay: string): string {
  const [from, to] = [product.indexOf(BEGIN), product.indexOf(END)];
  if (from < 0 || to < from) throw new Error("meteordroid.ts has lost the markers around its copy of overlay.js.");
  const escaped = overlay.replace(/\\|`|\$\{/g, "\\$&");
  return `${product.slice(0, from)}${BEGIN}  return \`\n${escaped}\`;\n${product.slice(to)}`;
}

if (import.meta.main) {
  const [product, overlay] = ["meteordroid.ts", "overlay.js"].map((name) => new URL(`../../${name}`, import.meta.url));
  Deno.writeTextFileSync(product, withOverlay(Deno.readTextFileSync(product), Deno.readTextFileSync(overlay)));
}
