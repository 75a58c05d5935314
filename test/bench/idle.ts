import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Process } from "../sandbox/processes.ts";
import { range } from "../sandbox/waiting.ts";

/** User and system time, in ticks of 10 ms. Linux only: elsewhere every process seems idle. */
function cpuTicks({ pid }: Process) {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
    return Number(fields[11]) + Number(fields[12]);
  } catch {
    return 0;
  }
}

export const cpuMs = (running: Process) => 10 * cpuTicks(running);

/** Waits until these processes spend a tenth of a second nearly without CPU, but for no more than 30 s. */
export async function idle(processes: Process[]) {
  const total = () => processes.reduce((sum, running) => sum + cpuTicks(running), 0);
  for (const _ of range(300)) {
    const before = total();
    await sleep(100);
    if (total() - before <= 1) return;
  }
}
