// By default each action sleeps 500 ms and writes a whole snapshot to a file, which takes one more call to read. Its
// best route turns off both, and the echo of generated code: one inline snapshot to see the page, `browser_fill_form`
// for the fields, and a snapshot of the status line alone for the outcome.
import { type Contender, idOf, literal, SANDBOX_FLAGS, STATUS_LINE } from "../contender.ts";
import { peerFile } from "../peers.ts";

const REF = /\[ref=(\w+)\]/;
const TUNING = ["--timeout-settle=0", "--snapshot-mode=none", "--codegen=none"];

export const playwright: Contender = {
  name: "playwright",
  role: "peer",
  launch: ({ browser }) => ({
    command: [
      "node",
      peerFile("@playwright/mcp", "cli.js"),
      "--headless",
      "--isolated",
      `--executable-path=${browser}`,
      SANDBOX_FLAGS[0] ?? "--sandbox",
      ...TUNING,
    ],
  }),
  driver: (call) => ({
    async open(url) {
      await call("browser_navigate", { url });
      return call("browser_snapshot");
    },
    enter({ labels, rows }) {
      const code = `async p=>{const s=p.getByRole('status');for(const r of ${literal(rows)}){` +
        `for(const[i,l]of ${
          literal(labels)
        }.entries())await p.getByLabel(l).fill(r[i]);const old=await s.innerText();` +
        `await p.getByRole('button',{name:'Save'}).click();await s.filter({hasNotText:old}).waitFor()}return s.innerText()}`;
      return call("browser_run_code_unsafe", { code });
    },
    async act(view, { fields, button, outcome }) {
      const filled = fields.map(([name, value]) => ({ name, value, type: "textbox", target: idOf(view, name, REF) }));
      if (filled.length) await call("browser_fill_form", { fields: filled });
      await call("browser_click", { target: idOf(view, button, REF) });
      const status = await call("browser_snapshot", { target: STATUS_LINE });
      if (status.includes(outcome)) return status;
      await call("browser_wait_for", { text: outcome });
      return call("browser_snapshot", { target: STATUS_LINE });
    },
  }),
};
