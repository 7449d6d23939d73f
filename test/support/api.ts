// A site's API that records what reaches it, and a step that is held before it does.
import type { Scene } from "./scene.ts";
import { html } from "./site.ts";
import { eventually, sleep } from "./wait.ts";

/** Records each request below `/api/` as a deed. */
export function api(s: Scene): void {
  s.site.serve(
    "/api/*",
    (request) => (s.site.deeds.push(`${request.method} ${new URL(request.url).pathname}`), html("fine")),
  );
}

/** The step pauses with nothing sent. Repeated with `confirm`, it sends exactly these. */
export async function heldThenSent(s: Scene, tool: string, args: object, ...deeds: string[]) {
  const paused = await s.pauses(tool, args);
  await s.ok("resume");
  await sleep(100);
  s.saw();
  const result = await s.ok(tool, { ...args, confirm: true });
  await eventually(() => s.site.deeds.length >= deeds.length);
  s.saw(...deeds);
  return { paused, result };
}
