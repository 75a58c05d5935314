import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const children = new Set<ChildProcess>();
const folders = new Set<string>();

// However this process ends, short of SIGKILL, nothing that it started outlives it.
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  for (const folder of folders) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});
for (const [signal, code] of Object.entries({ SIGHUP: 129, SIGINT: 130, SIGTERM: 143 })) {
  process.on(signal, () => process.exit(code));
}

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "caddy-router-"));
  folders.add(folder);
  return folder;
}

function track(command: string, args: string[], options: SpawnOptions) {
  const child = spawn(command, args, options);
  children.add(child);
  child.on("exit", () => children.delete(child));
  return child;
}

export const flags = (values: object) => Object.entries(values).map(([name, value]) => `--${name}=${value}`);

/** Go trades memory for CPU, which the control plane shares with what is being tested. */
export const LESS_COLLECTING = { GOGC: "400", GOMEMLIMIT: "4GiB" };

export type Process = ReturnType<typeof start>;

/** Starts a program that keeps running, and keeps its last lines of output. */
export function start(command: string, args: string[], options: SpawnOptions = {}, onLine?: (line: string) => void) {
  const child = track(command, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const lines: string[] = [];
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => {
      if (lines.push(line) > 400) lines.splice(0, 200);
      onLine?.(line);
    });
  }
  const exited = once(child, "close").then(([code]) => code);
  return {
    pid: child.pid,
    lines,
    exited,
    running: () => children.has(child),
    signal: (signal: NodeJS.Signals) => child.kill(signal),
    stop(signal: NodeJS.Signals = "SIGKILL") {
      child.kill(signal);
      return exited;
    },
    /** Linux only. */
    peakRssMb() {
      try {
        return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1] ?? 0) / 1024;
      } catch {
        return 0;
      }
    },
  };
}

/** Runs a program to its end, without blocking the stand-ins that live in this process. */
export async function run(
  command: string,
  args: string[],
  { input, ...options }: SpawnOptions & { input?: string } = {},
) {
  const child = track(command, args, options);
  const result = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => {
    result.stdout += text;
  });
  child.stderr.setEncoding("utf8").on("data", (text) => {
    result.stderr += text;
  });
  child.stdin.on("error", () => {}).end(input);
  const [code] = await once(child, "close");
  return { ...result, code };
}

export async function mustRun(...args: Parameters<typeof run>) {
  const { code, stdout, stderr } = await run(...args);
  if (code !== 0) throw new Error(`${args[0]} ${args[1].join(" ")} exited with ${code}:\n${stderr}${stdout}`);
  return stdout;
}
