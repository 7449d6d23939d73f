// Pages on loopback, and a record of what really happened on them.

type Handler = (request: Request) => Response | Promise<Response>;

/** A page calls `did(what)`. The request is synchronous, so the record is complete before the page goes on. */
const RECORDER = `<!doctype html><meta charset="utf-8"><script>function did(what) {
  const request = new XMLHttpRequest(); request.open("GET", "/did?" + encodeURIComponent(what), false); request.send(); }</script>`;

export function html(body: string, init: ResponseInit = {}): Response {
  return new Response(body, { ...init, headers: { "content-type": "text/html; charset=utf-8", ...init.headers } });
}

export class Site {
  readonly deeds: string[] = [];
  #handlers = new Map<string, Handler>([["/favicon.ico", () => new Response(null, { status: 204 })]]);
  #stop = new AbortController();
  #server = Deno.serve(
    { hostname: "127.0.0.1", port: 0, signal: this.#stop.signal, onListen() {} },
    async (request) => {
      const { pathname, search } = new URL(request.url);
      if (pathname === "/did") {
        return new Response(String(this.deeds.push(decodeURIComponent(search.slice(1)))), {
          headers: { "cache-control": "no-cache" },
        });
      }
      const handler = this.#handlers.get(pathname) ?? this.#handlers.get(pathname.replace(/(?<=.)\/.*/, "/*"));
      return handler ? await handler(request) : new Response("No such page", { status: 404 });
    },
  );

  /** Serves a path, or with `/folder/*` all below it. To Chrome, `localhost` is another site than `127.0.0.1`. */
  serve(path: string, handler: Handler, host = "127.0.0.1"): string {
    this.#handlers.set(path, handler);
    return `http://${host}:${this.#server.addr.port}${path.replace(/\*$/, "")}`;
  }

  page(body: string, host?: string): string {
    return this.serve(`/page${this.#handlers.size}`, () => html(RECORDER + body), host);
  }

  /** An address that never answers. */
  silence(path: string): string {
    return this.serve(path, () => new Promise(() => {}));
  }

  close(): void {
    this.#stop.abort();
  }
}
