// Its best route is the one its descriptions advise: `fill_form` for the fields, and `includeSnapshot` on the click,
// which saves a call. A navigation has no such option. Page ids are off, which shortens its tool list.
import { choreInPage, type Contender, idOf, SANDBOX_FLAGS } from "../contender.ts";
import { peerFile } from "../peers.ts";

const UID = /uid=(\w+)/;

export const chromeDevtools: Contender = {
  name: "chrome-devtools",
  role: "peer",
  launch: ({ browser }) => ({
    command: [
      "node",
      peerFile("chrome-devtools-mcp", "out/Default/gen/src/bin/chrome-devtools-mcp.js"),
      "--headless",
      "--isolated",
      `--executable-path=${browser}`,
      ...SANDBOX_FLAGS.map((flag) => `--chrome-arg=${flag}`),
      "--no-page-id-routing",
      "--no-usage-statistics",
      "--no-performance-crux",
    ],
    env: { CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS: "1", CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1" },
  }),
  driver: (call) => ({
    async open(url) {
      await call("navigate_page", { url });
      return call("take_snapshot");
    },
    enter: (chore) => call("evaluate_script", { function: choreInPage(chore) }),
    async act(view, { fields, button, outcome }) {
      const elements = fields.map(([label, value]) => ({ uid: idOf(view, label, UID), value }));
      if (elements.length) await call("fill_form", { elements });
      const page = await call("click", { uid: idOf(view, button, UID), includeSnapshot: true });
      return page.includes(outcome) ? page : call("wait_for", { text: [outcome] });
    },
  }),
};
