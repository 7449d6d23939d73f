// The processes that a test started, found by their parent's id.

function table(): { pid: number; parent: number; command: string }[] {
  const { stdout } = new Deno.Command("ps", { args: ["-axww", "-o", "pid=,ppid=,stat=,command="] }).outputSync();
  return [...new TextDecoder().decode(stdout).matchAll(/^ *(\d+) +(\d+) +(\S+) +(.*)$/gm)]
    .filter((row) => !row[3].startsWith("Z"))
    .map((row) => ({ pid: Number(row[1]), parent: Number(row[2]), command: row[4] }));
}

/** Children, grandchildren and so on, or only those whose command line has `word`. */
export function offspring(pid: number, word = ""): number[] {
  const rows = table();
  const below = (id: number): typeof rows =>
    rows.filter((row) => row.parent === id).flatMap((row) => [row, ...below(row.pid)]);
  return below(pid).filter((row) => row.command.includes(word)).map((row) => row.pid);
}

export function stillRunning(pids: number[]): number[] {
  return table().map((row) => row.pid).filter((pid) => pids.includes(pid));
}

export function killAll(pids: number[]): void {
  for (const pid of pids) {
    try {
      Deno.kill(pid, "SIGKILL");
    } catch { /* It went with its parent. */ }
  }
}

export function residentMegabytes(pid: number): number {
  const { stdout } = new Deno.Command("ps", { args: ["-o", "rss=", "-p", String(pid)] }).outputSync();
  return Number(new TextDecoder().decode(stdout)) / 1024;
}
