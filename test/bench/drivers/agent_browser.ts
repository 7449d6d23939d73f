// Each call starts a process, so its best route batches the actions; `batch` comes with the `debug` tool profile, which
// lengthens the tool list. The first look stays outside: batching it too saves a call, but the snapshot then comes as
// JSON, over four times as long. Only its text is counted, not the `structuredContent` beside it.
import { existsSync } from "node:fs";
import { choreInPage, type Contender, idOf, SANDBOX_FLAGS, STATUS_LINE } from "../contender.ts";
import { AGENT_BROWSER } from "../peers.ts";

const REF = /ref=(\w+)/;

export const agentBrowser: Contender = {
  name: "agent-browser",
  role: "peer",
  launch: ({ browser, home }) => ({
    command: [AGENT_BROWSER, "mcp", "--tools", "core,debug"],
    env: {
      AGENT_BROWSER_EXECUTABLE_PATH: browser,
      AGENT_BROWSER_ARGS: SANDBOX_FLAGS.join(),
      AGENT_BROWSER_SESSION: "bench",
      AGENT_BROWSER_SOCKET_DIR: home,
      AGENT_BROWSER_NO_VERSION_CHECK: "1",
      // The daemon then leaves by itself even if the benchmark is killed.
      AGENT_BROWSER_IDLE_TIMEOUT_MS: "60000",
    },
  }),
  daemon: {
    pid({ home }) {
      const file = `${home}/bench.pid`;
      return existsSync(file) && Number(Deno.readTextFileSync(file)) || undefined;
    },
    stopTool: "agent_browser_close",
  },
  driver: (call) => ({
    async open(url) {
      await call("agent_browser_open", { url });
      return call("agent_browser_snapshot", { interactive: true, compact: true });
    },
    enter: (chore) => call("agent_browser_eval", { script: `(${choreInPage(chore)})()` }),
    async act(view, { fields, button, outcome }) {
      const batch = (...commands: string[][]) =>
        call("agent_browser_batch", { commands, bail: true, omitCommand: true });
      const filling = fields.map(([label, value]) => ["fill", `@${idOf(view, label, REF)}`, value]);
      const read = ["get", "text", STATUS_LINE];
      // `wait --text` polls every 100 ms, so it is only the fallback for a moment's pause after saving.
      const pause = fields.length ? [["wait", "10"]] : [];
      const results = await batch(...filling, ["click", `@${idOf(view, button, REF)}`], ...pause, read);
      return results.includes(outcome) ? results : batch(["wait", "--text", outcome], read);
    },
  }),
};
