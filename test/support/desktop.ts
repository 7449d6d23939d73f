// A real screen and a real pointer: Xvfb and xdotool.
import { findProgram } from "../../meteordroid.ts";
import type { Scene } from "./scene.ts";

export const hasDesktop = () => Deno.build.os === "linux" && findProgram("Xvfb") && findProgram("xdotool");

/** Starts a screen on a free display number, and gives the environment for programs on it. */
export async function startDesktop(s: Scene): Promise<Record<string, string>> {
  const args = ["-displayfd", "1", "-screen", "0", "1280x900x24", "-nolisten", "tcp"];
  const xvfb = new Deno.Command("Xvfb", { args, stdout: "piped", stderr: "null" }).spawn();
  s.afterwards(() => (xvfb.kill(), xvfb.status), "last");
  const { value } = await xvfb.stdout.getReader().read();
  return { DISPLAY: `:${parseInt(new TextDecoder().decode(value))}`, WAYLAND_DISPLAY: "", MINI_COMET_HEADLESS: "0" };
}

export async function xdotool(env: Record<string, string>, ...args: (string | number)[]): Promise<string> {
  const { stdout } = await new Deno.Command("xdotool", { args: args.map(String), env }).output();
  return new TextDecoder().decode(stdout).trim();
}
