// The floor is driven and checked like a contender; see floor_server.ts.
import { fileURLToPath } from "node:url";
import { type Contender, SANDBOX_FLAGS } from "../contender.ts";

const SERVER = fileURLToPath(new URL("../floor_server.ts", import.meta.url));

export const floor: Contender = {
  name: "floor",
  role: "floor",
  launch: ({ browser }) => ({
    command: [Deno.execPath(), "run", "-A", "--no-config", SERVER, browser, ...SANDBOX_FLAGS],
  }),
  driver: (call) => ({
    open: (url) => call("open", { url }),
    act: (_view, step) => call("act", step),
  }),
};
