// Run before the tasks: installs Chromium where no browser is found, and with --desktop the headed tests' Xvfb and
// xdotool. On a terminal it asks first.
import { Failure, findBrowser, findProgram } from "../../meteordroid.ts";

interface Manager {
  /** The commands that come before, then the one that takes the packages. */
  commands: string[][];
  browser: string;
  xvfb?: string;
}

const MANAGERS: Record<string, Manager> = {
  "apt-get": { commands: [["update"], ["install", "-y"]], browser: "chromium", xvfb: "xvfb" },
  "dnf": { commands: [["install", "-y"]], browser: "chromium", xvfb: "xorg-x11-server-Xvfb" },
  "pacman": { commands: [["-S", "--noconfirm"]], browser: "chromium", xvfb: "xorg-server-xvfb" },
  "zypper": { commands: [["install", "-y"]], browser: "chromium", xvfb: "xorg-x11-server-Xvfb" },
  "brew": { commands: [["install", "--cask"]], browser: "chromium" },
  "winget.exe": { commands: [["install", "--exact"]], browser: "Google.Chrome" },
};

function lacksBrowser(): boolean {
  try {
    return !findBrowser();
  } catch (error) {
    // A wrong CHROME_PATH is not mended by installing.
    if (Deno.env.get("CHROME_PATH")?.trim()) throw error;
    return true;
  }
}

function install(program: string, { commands }: Manager, packages: string[]): boolean {
  const sudo = Deno.build.os === "linux" && Deno.uid() !== 0 ? ["sudo"] : [];
  const lines = commands.map((args, n) => [...sudo, program, ...args, ...n === commands.length - 1 ? packages : []]);
  const shown = lines.map((line) => line.join(" ")).join(" && ");
  if (Deno.stdin.isTerminal() && !confirm(`Missing: ${packages.join(", ")}. Run "${shown}"?`)) return false;
  console.error(shown);
  const options = { env: { DEBIAN_FRONTEND: "noninteractive" }, stdout: "inherit", stderr: "inherit" } as const;
  return lines.map(([name, ...args]) => new Deno.Command(name, { args, ...options }).outputSync().success).at(-1)!;
}

try {
  const [program, manager] = Object.entries(MANAGERS).find(([name]) => findProgram(name)) ?? [];
  const lacksDesktop = Deno.args.includes("--desktop") && !(findProgram("Xvfb") && findProgram("xdotool"));
  const packages = [
    ...manager && lacksBrowser() ? [manager.browser] : [],
    ...manager?.xvfb && lacksDesktop ? [manager.xvfb, "xdotool"] : [],
    ...program === "apt-get" && !findProgram("ps") ? ["procps"] : [],
  ];
  if (packages.length && !install(program!, manager!, packages)) {
    console.error(`Not installed: ${packages.join(", ")}.`);
  }
  findBrowser();
} catch (error) {
  console.error(error instanceof Failure ? `${error.message} ${error.hint}` : error);
  Deno.exit(1);
}
