// The pages in fixtures/widgets, served with the npm packages that they pin. The packages live in Deno's cache.
import { ROOT } from "./host.ts";
import type { Site } from "./site.ts";

const PAGES = `${ROOT}fixtures/widgets`;

/** A file of a package, as a page asks for it: `/npm/name@1.2.3/dist/name.js`. */
const PACKAGE_FILE = /\/npm\/((?:@[\w-]+\/)?[\w.-]+@\d+\.\d+\.\d+)\/([\w./-]*)/g;

const TYPES: Record<string, string> = { html: "text/html", js: "text/javascript", css: "text/css" };

const outputs = new Map<string, Promise<string>>();

/** What a subcommand of Deno prints. Each runs once, and with no configuration, so it writes only to the cache. */
function deno(command: string, ...rest: string[]): Promise<string> {
  const args = [command, "--quiet", "--no-config", "--no-lock", "--node-modules-dir=none", ...rest];
  const key = args.join(" ");
  const output = outputs.get(key) ?? new Deno.Command(Deno.execPath(), { args }).output().then((result) => {
    if (!result.success) throw new Error(`deno ${key}: ${new TextDecoder().decode(result.stderr)}`);
    return new TextDecoder().decode(result.stdout);
  });
  outputs.set(key, output);
  return output;
}

async function packageFolder(pinned: string): Promise<string> {
  await deno("cache", `npm:${pinned}`);
  const { modules, npmPackages } = JSON.parse(await deno("info", "--json", `npm:${pinned}`));
  return npmPackages[modules[0].npmPackage].localPath;
}

function respond(path: string, body: BodyInit): Response {
  const type = TYPES[path.split(".").pop()!];
  return new Response(body, { headers: type ? { "content-type": `${type}; charset=utf-8` } : {} });
}

/**
 * Serves `NAME.html` and returns its address. Libraries that ship no build for browsers are imported by `NAME.js`, which
 * is served as a bundle. Everything is fetched beforehand, so a slow download cannot look like a slow page.
 */
export async function serveWidget(site: Site, name: string): Promise<string> {
  const page = await Deno.readTextFile(`${PAGES}/${name}.html`);
  const folders = new Map<string, string>();
  for (const [, pinned] of page.matchAll(PACKAGE_FILE)) folders.set(pinned, await packageFolder(pinned));
  site.serve("/npm/*", async (request) => {
    const [[, pinned, path] = []] = new URL(request.url).pathname.matchAll(PACKAGE_FILE);
    const file = folders.has(pinned) && await Deno.readFile(`${folders.get(pinned)}/${path}`).catch(() => undefined);
    return file ? respond(path, file) : new Response("No such file", { status: 404 });
  });
  if (page.includes(`src="${name}.js"`)) {
    const bundle = await deno("bundle", "--platform=browser", "--minify", `${PAGES}/${name}.js`);
    site.serve(`/${name}.js`, () => respond(".js", bundle));
  }
  return site.serve(`/${name}.html`, () => respond(".html", page));
}
