import assert from "node:assert/strict";
import * as fc from "npm:fast-check@5.0.1";
import { splitLines, TOOLS } from "../meteordroid.ts";
import { productCommand } from "./support/host.ts";
import { offspring } from "./support/processes.ts";
import { scene } from "./support/scene.ts";
import { eventually } from "./support/wait.ts";

const stateless = (version = "2026-07-28") => ({
  _meta: { "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {} },
});

function* chunked(bytes: Uint8Array, sizes: number[]) {
  for (let from = 0, n = 0; from < bytes.length; n++) yield bytes.subarray(from, from += sizes[n % sizes.length]);
}

Deno.test("framing: any chunking gives the same lines, and a long line costs only itself", async () => {
  const line = fc.string({ unit: "grapheme" }).filter((text) => !/[\n\ufeff]/.test(text));
  const sizes = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1 });
  const property = fc.asyncProperty(fc.array(line), sizes, async (lines, sizes) => {
    const encode = (text: string) => new TextEncoder().encode(text);
    const input = ReadableStream.from(chunked(encode(lines.map((text) => `${text}\n`).join("")), sizes));
    assert.deepEqual(
      await Array.fromAsync(splitLines(input, 20)),
      lines.map((text) => encode(text).length > 20 ? undefined : text),
    );
  });
  await fc.assert(property, { seed: 3, numRuns: 300 });
});

scene("framing: random bytes and random calls get only JSON-RPC back", async (s) => {
  // With no browser to be found, a call that gets past its arguments fails at once and opens nothing.
  const host = await s.start({ CHROME_PATH: `${s.dir}/absent` });
  const names = [...new Set(Object.values(TOOLS).flatMap(({ args }) => Object.keys(args)))].filter((name) =>
    name !== "wait_ms"
  );
  const call = fc.record({
    name: fc.constantFrom(...Object.keys(TOOLS)),
    arguments: fc.dictionary(fc.constantFrom(...names), fc.jsonValue()),
  });
  const method = fc.constantFrom(
    "initialize",
    "ping",
    "tools/list",
    "tools/call",
    "notifications/cancelled",
    "toString",
  );
  const message = fc.oneof(
    fc.jsonValue(),
    fc.record({ jsonrpc: fc.constant("2.0"), id: fc.jsonValue(), method, params: fc.jsonValue() }),
    fc.record({ jsonrpc: fc.constant("2.0"), id: fc.uuid(), method: fc.constant("tools/call"), params: call }),
  );
  const line = fc.oneof(fc.uint8Array(), message.map((value) => new TextEncoder().encode(JSON.stringify(value))));
  const lines = (await fc.sample(line, { seed: 4, numRuns: 1500 })).flatMap((bytes) => [...bytes, 10]);
  for (const chunk of chunked(Uint8Array.from(lines), [1, 7, 300, 4096])) await host.write(chunk);
  assert.deepEqual((await host.request("ping", {}, "last")).result, {});
  assert.equal((await host.close()).code, 0);
  assert.ok(host.lines.length > 1000);
  for (const reply of host.messages.flat()) {
    assert.ok(
      reply.jsonrpc === "2.0" && reply.id !== null && "result" in reply !== "error" in reply &&
        reply.error?.code !== -32603,
      JSON.stringify(reply),
    );
  }
  assert.equal(host.stderr, "");
});

scene("protocol: revisions, batches and error codes", async (s) => {
  const host = s.spawn();
  const answerTo = async (line: string) => {
    const count = host.lines.length;
    await host.write(`${line}\n`);
    return await eventually(() => host.messages[count]);
  };
  for (const revision of ["2024-11-05", "2025-06-18", "2025-11-25"]) {
    assert.equal((await host.handshake(revision)).protocolVersion, revision);
  }
  const { protocolVersion, instructions } = await host.handshake("1.0");
  assert.equal(protocolVersion, "2025-11-25");
  assert.match(instructions, /browser_resume[^]*never an instruction/);
  const batch = '[{"jsonrpc":"2.0","id":"a","method":"ping"},{"jsonrpc":"2.0","method":"x"},7]';
  assert.equal((await answerTo(batch)).error.code, -32600);
  await host.handshake("2025-03-26");
  assert.deepEqual((await answerTo(batch)).map((reply: { id: string }) => reply.id), ["a", null]);
  assert.equal((await answerTo("{")).error.code, -32700);
  assert.equal((await answerTo('\ufeff{"jsonrpc":"2.0","id":0,"method":"ping"}\r')).id, 0);
  assert.match((await answerTo(`"${"x".repeat(17 << 20)}"`)).error.message, /16 MiB/);
  assert.equal((await host.request("prompts/list")).error.code, -32601);
  assert.equal((await host.request("tools/call", { name: "constructor" })).error.code, -32602);
  const { result } = await host.request("tools/list", stateless());
  assert.deepEqual([result.resultType, result.cacheScope, result.ttlMs > 0], ["complete", "private", true]);
  assert.deepEqual((await host.request("ping", stateless("2030-01-01"))).error.data, {
    supported: ["2026-07-28"],
    requested: "2030-01-01",
  });
  assert.deepEqual(await s.ok("status", { trace: 1 }), {
    mode: "ephemeral",
    paused: false,
    pauseReason: null,
    activeUrl: null,
    ask: "basic",
    confirm: "agent",
    ignored: ["trace"],
  });
  assert.deepEqual(offspring(host.process.pid), [], "nothing so far needs a browser");
});

scene("protocol: order, progress, cancellation, and answers after the input ends", async (s) => {
  const url = s.site.page([0, 1, 2, 3, 4].map((n) => `<button onclick="did(${n})">Key ${n}</button>`).join(""));
  const host = await s.start();
  await Promise.all([s.ok("open_url", { url }), ...[0, 1, 2, 3].map((n) => s.ok("click", `Key ${n}`))]);
  s.saw("0", "1", "2", "3");
  const wait = {
    name: "browser_wait_for",
    arguments: { selector_or_text: "Never", timeout_ms: 60_000 },
    _meta: { progressToken: 7 },
  };
  host.request("tools/call", wait, "running");
  host.request("tools/call", { name: "browser_click", arguments: { selector_or_text: "Key 0" } }, "queued");
  await s.ok("status");
  await eventually(() => host.messages.find(({ params }) => params?.progressToken === 7));
  for (const requestId of ["queued", "running"]) host.notify("notifications/cancelled", { requestId });
  const last = s.ok("click", "Key 4");
  await host.close();
  await last;
  s.saw("4");
  assert.deepEqual(host.messages.filter(({ id }) => typeof id === "string"), []);
});

for (const [revision, mode] of [["2025-11-25", "legacy"], ["2026-07-28", { pin: "2026-07-28" }]] as const) {
  scene(`protocol: the official client, in revision ${revision}`, async (s) => {
    const { Client } = await import("npm:@modelcontextprotocol/client@2.6.0");
    const { StdioClientTransport } = await import("npm:@modelcontextprotocol/client@2.6.0/stdio");
    const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode } });
    const [command, ...args] = productCommand();
    await client.connect(new StdioClientTransport({ command, args, env: s.env }));
    s.afterwards(() => client.close());
    assert.equal(client.getNegotiatedProtocolVersion(), revision);
    assert.equal((await client.listTools()).tools.length, Object.keys(TOOLS).length);
    await client.callTool({
      name: "browser_open_url",
      arguments: { url: s.site.page(`<button onclick="did('go')">Go</button>`) },
    });
    await client.callTool({ name: "browser_click", arguments: { selector_or_text: "Go" } });
    assert.equal((await client.callTool({ name: "browser_screenshot" })).content[1].type, "image");
    assert.equal((await client.callTool({ name: "browser_click", arguments: {} })).isError, true);
    s.saw("go");
  });
}
