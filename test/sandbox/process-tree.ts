import { execFileSync } from "node:child_process";

/** The leader's process group and all that descend from it. A terminal's shell is in a group of its own. */
function treeOf(leader: number) {
  const table = execFileSync("ps", ["-A", "-o", "pid=,ppid=,pgid="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/).map(Number));
  const tree = new Set(table.filter(([, , group]) => group === leader).map(([pid]) => pid));
  for (const member of tree) {
    for (const [pid, parent, group] of table) if (parent === member || group === member) tree.add(pid);
  }
  return [...tree];
}

function signal(pid: number, name: NodeJS.Signals) {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

/**
 * Kills a process that was started `detached`, and what it started. It misses a daemon that has left both its parent
 * and its group. It is synchronous, so that it can run while this process exits.
 */
export function killTree(leader: number) {
  // Stopped first, so that none forks or loses its parent between the listing and the kill.
  const stopped = new Set<number>();
  for (let fresh = treeOf(leader); fresh.length > 0; fresh = treeOf(leader).filter((pid) => !stopped.has(pid))) {
    for (const pid of fresh) {
      signal(pid, "SIGSTOP");
      stopped.add(pid);
    }
  }
  for (const pid of stopped) signal(pid, "SIGKILL");
}
