// The loopback site that every contender visits.
import { ROOT } from "../support/host.ts";

export interface Site {
  /** Every address is new, so that opening it is a navigation and never a reload. */
  admin(): string;
  /** A list of about this many elements, a fifth of them links. */
  large(elements: number): string;
  /** The addresses that were asked for. */
  served: Set<string>;
  /** Each form that was saved, and the confirmation that it got. */
  saves: { fields: Record<string, string>; confirmation: string }[];
  close(): Promise<void>;
}

function largePage(elements: number): string {
  const row = (n: number) =>
    `<tr><td><a href="#${n}">Invoice ${n}</a></td><td>Account ${n % 50}</td><td>$${n}</td></tr>`;
  const rows = Array.from({ length: elements / 5 }, (_, index) => row(index + 1)).join("");
  const counter =
    `<button onclick="this.nextSibling.textContent = 'Counted'">Count rows</button><p role="status">Ready</p>`;
  return `<!DOCTYPE html><title>Ledger</title><link rel="icon" href="data:,"><h1>All invoices</h1>${counter}<table>${rows}</table>`;
}

export function serveSite(): Site {
  const admin = Deno.readTextFileSync(`${ROOT}fixtures/admin.html`);
  const saves: Site["saves"] = [];
  const served = new Set<string>();
  const html = (body: string) => new Response(body, { headers: { "content-type": "text/html; charset=utf-8" } });

  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    served.add(request.url);
    const { pathname, searchParams } = new URL(request.url);
    if (pathname === "/admin") return html(admin);
    if (pathname === "/large") return html(largePage(Number(searchParams.get("elements"))));
    if (pathname !== "/customers") return new Response("Not found", { status: 404 });
    // The number is new each time, so a confirmation can only have been read from the page after this save.
    const confirmation = `Saved as customer ${1001 + saves.length}`;
    saves.push({ fields: await request.json(), confirmation });
    return new Response(confirmation);
  });

  const origin = `http://127.0.0.1:${server.addr.port}`;
  let visits = 0;
  return {
    admin: () => `${origin}/admin?visit=${++visits}`,
    large: (elements) => `${origin}/large?elements=${elements}&visit=${++visits}`,
    served,
    saves,
    close: () => server.shutdown(),
  };
}
