// Every action reports what it changed, so no look-up follows it. The form job could be a single batch, but an agent
// must see a page before it fills it: two calls, as for every other contender the look comes first.
import { productCommand, ROOT } from "../../support/host.ts";
import { type Contender, SANDBOX_FLAGS } from "../contender.ts";

export const meteordroid: Contender = {
  name: "meteordroid",
  role: "ours",
  launch: ({ browser }) => ({
    command: productCommand(),
    env: { CHROME_PATH: browser, MINI_COMET_HEADLESS: "1", MINI_COMET_MODE: "ephemeral" },
  }),
  driver: (call) => ({
    open: (url) => call("browser_open_url", { url }),
    read: () => call("browser_get_page_text"),
    enter({ labels, rows, file }) {
      const names = file ? labels : labels.map((_, n) => "abc"[n]);
      const typing = labels.map((label, n) => ({ action: "type", selector_or_text: label, text: `{{${names[n]}}}` }));
      const steps = [...typing, { action: "click", selector_or_text: "Save" }];
      return call("browser_batch", file ? { steps, rows_file: file } : { steps, rows: [names, ...rows] });
    },
    act(_view, { fields, button }) {
      if (!fields.length) return call("browser_click", { selector_or_text: button });
      const typing = fields.map(([label, text]) => ({ action: "type", selector_or_text: label, text }));
      return call("browser_batch", { steps: [...typing, { action: "click", selector_or_text: button }] });
    },
  }),
};

/** The same in a Chrome that is running already, where it works in a tab behind the person's. */
export const attached = ["cdp", "everyday"].map((name): Contender => ({
  name,
  role: "attached",
  launch: ({ browser }) => ({
    command: [
      Deno.execPath(),
      "run",
      "-A",
      "--no-config",
      `${ROOT}test/bench/attached_server.ts`,
      name,
      browser,
      ...SANDBOX_FLAGS,
    ],
  }),
  driver: meteordroid.driver,
}));
