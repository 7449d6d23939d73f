// The person: a Chrome of their own, which a test works through a second DevTools connection.
import type { Browser, Page } from "npm:puppeteer-core@26.3.0";
import { findBrowser } from "../../meteordroid.ts";
import { killAll, offspring } from "./processes.ts";
import { eventually } from "./wait.ts";

/** Keeps every browser of the tests on this machine. */
export const OFFLINE_FLAG = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1";

export class Person {
  private constructor(readonly browser: Browser, readonly process: Deno.ChildProcess, readonly cdpUrl: string) {}

  static async start(profile: string, env: Record<string, string>, flags: string[]): Promise<Person> {
    const args = [
      ...Deno.uid() === 0 ? ["--no-sandbox"] : [],
      ..."--no-first-run --disable-background-networking --disable-component-update --password-store=basic".split(" "),
      ..."--use-mock-keychain --remote-debugging-port=0 --window-size=1280,900 --window-position=0,0".split(" "),
      OFFLINE_FLAG,
      `--user-data-dir=${profile}`,
      ...flags,
      "about:blank",
    ];
    await Deno.remove(`${profile}/DevToolsActivePort`).catch(() => {});
    const process = new Deno.Command(findBrowser(), { args, env, stdin: "null", stdout: "null", stderr: "null" })
      .spawn();
    const port = await eventually(() => Deno.readTextFileSync(`${profile}/DevToolsActivePort`).match(/^(\d+)\n./)?.[1]);
    // Imported here, since loading it needs permissions that a bare `deno test` lacks.
    const { default: puppeteer } = await import("npm:puppeteer-core@26.3.0");
    const cdpUrl = `http://127.0.0.1:${port}`;
    return new Person(await puppeteer.connect({ browserURL: cdpUrl, defaultViewport: null }), process, cdpUrl);
  }

  /** Opens a tab in front. */
  async open(url: string): Promise<Page> {
    const page = await this.browser.newPage();
    await page.goto(url);
    return page;
  }

  async tab(url: string): Promise<Page> {
    return (await (await this.browser.waitForTarget((target) => target.url() === url && target.type() === "page"))
      .page())!;
  }

  async #targets(type: string) {
    const cdp = await this.browser.target().createCDPSession();
    return (await cdp.send("Target.getTargets", { filter: [{ type }] })).targetInfos;
  }

  async urls(): Promise<string[]> {
    return (await this.#targets("page")).map((info) => info.url).filter((url) => url.startsWith("http")).sort();
  }

  async frontUrl(): Promise<string | undefined> {
    const tabs = await this.#targets("tab") as { url: string; embedderData?: { tabActive?: boolean } }[];
    return tabs.find((tab) => tab.embedderData?.tabActive)?.url;
  }

  async #accessible(url: string) {
    const cdp = await (await this.tab(url)).createCDPSession();
    return { cdp, nodes: (await cdp.send("Accessibility.getFullAXTree")).nodes.filter((node) => !node.ignored) };
  }

  /** What a screen reader has to say of a tab, overlay included. */
  async hears(url: string): Promise<string> {
    return (await this.#accessible(url)).nodes.map((node) => node.name?.value ?? "").join("\n");
  }

  /** The centre of the button with this accessible name, in the viewport. */
  findButton(url: string, name: string): Promise<{ x: number; y: number }> {
    return eventually(async () => {
      const { cdp, nodes } = await this.#accessible(url);
      const button = nodes.find((node) =>
        node.role?.value === "button" && node.name?.value.replace(/ \(allows nothing\)$/, "") === name
      );
      const { model: { border } } = await cdp.send("DOM.getBoxModel", { backendNodeId: button!.backendDOMNodeId });
      return { x: (border[0] + border[4]) / 2, y: (border[1] + border[5]) / 2 };
    }, `a button named ${name}`);
  }

  async press(url: string, name: string): Promise<void> {
    const { x, y } = await this.findButton(url, name);
    await (await this.tab(url)).mouse.click(x, y);
  }

  async quit(): Promise<void> {
    const family = [this.process.pid, ...offspring(this.process.pid)];
    await this.browser.disconnect();
    killAll(family);
    await this.process.status;
  }
}
