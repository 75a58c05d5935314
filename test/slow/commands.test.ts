import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { mustRun, start } from "../sandbox/processes.ts";
import { onPath, ROOT } from "../sandbox/programs.ts";
import { until } from "../sandbox/waiting.ts";
import { needsActivityRecords } from "../support/sleep.ts";

// Not through npm, which would rebuild dist/ under the other tests. It starts its own API server, as it does for a user.
const launch = (script: string, ...args: string[]) =>
  start(process.execPath, ["--import", "tsx", script, ...args], {
    cwd: ROOT,
    env: { ...process.env, API_SERVER_POOL: "" },
  });

async function childrenOf(pid: number) {
  const rows = (await mustRun("ps", ["-A", "-o", "pid=,ppid=,comm="]))
    .trim()
    .split("\n")
    .map((row) => row.trim().split(/\s+/));
  return rows.filter(([, parent]) => Number(parent) === pid).map(([child, , command]) => ({ pid: child, command }));
}

async function expectGone(children) {
  assert(["etcd", "kube-apiserver", "caddy"].every((name) => children.some(({ command }) => command.endsWith(name))));
  await until(async () => {
    const alive = (await mustRun("ps", ["-A", "-o", "pid=,stat="])).split("\n").map((row) => row.trim().split(/\s+/));
    return !alive.some(([pid, state]) => !state?.startsWith("Z") && children.some((child) => child.pid === pid));
  });
}

test("the demo runs the main job from start to end, and leaves no process", async () => {
  const demo = launch("test/demo/demo.ts");
  await until(() => demo.lines.join().includes("Create the Deployment"), { timeoutMs: 120_000 });
  const children = await childrenOf(demo.pid);
  assert.equal(await demo.exited, 0, demo.lines.join("\n"));
  assert.match(
    demo.lines.join("\n"),
    /200 Hello from Pod vscode-.*Replace.*200 Hello.*302 https:\/\/login.*200 Hello.*403.*404.*ScaledToZero.*Delete.*404.*exited with code 0/s,
  );
  await expectGone(children);
});

test("in the manual sandbox the printed lines do the work, and Ctrl-C leaves nothing behind", async () => {
  const sandbox = launch("test/demo/sandbox.ts", "--manual");
  await until(() => sandbox.lines.join().includes("Ctrl-C"), { timeoutMs: 120_000 });
  const lines = sandbox.lines.filter((line) => /^ {2}(export|kubectl|curl|node) /.test(line));
  const shell = (script: string[]) => mustRun("bash", ["-ec", script.join("\n")], { cwd: ROOT });
  assert.match(await shell(lines.filter((line) => !/cloudevents|node /.test(line))), /Nothing is running at this host/);
  assert.match(await shell(lines), /"action": "create".*Hello from Pod vscode-.*State: +Routed.*connection +ok/s);
  const invoke = sandbox.lines.filter((line) => line.startsWith("  func "));
  if (onPath("func")) assert.match(await shell(invoke), /Nothing to change/);

  const children = await childrenOf(sandbox.pid);
  assert.equal(await sandbox.stop("SIGINT"), 130);
  await expectGone(children);
  assert(!existsSync(/KUBECONFIG=(\S+)/.exec(lines[0])[1]));
});

test("the sandbox explains its flags, and refuses a wrong one without a stack trace", async () => {
  const [help, wrong] = ["--help", "--manaul"].map((flag) => launch("test/demo/sandbox.ts", flag));
  assert.deepEqual([await help.exited, await wrong.exited], [0, 2]);
  for (const { lines } of [help, wrong])
    assert.match(lines.join("\n"), /^(Unknown option .*\n\n)?Usage: npm run sandbox[^/]*$/);
});

test(
  "in the private sandbox the printed lines refuse a stranger, admit the owner, wake what sleeps, and sign out of a preview",
  needsActivityRecords,
  async (t) => {
    const sandbox = launch("test/demo/sandbox.ts", "--private");
    t.after(() => sandbox.stop("SIGINT"));
    await until(() => sandbox.lines.join().includes("Ctrl-C"), { timeoutMs: 600_000 });
    const lines = sandbox.lines.filter((line) => /^ {2}(source|kubectl|sign_in|sign_out|node|visit) /.test(line));
    assert.match(
      await mustRun("bash", ["-ec", lines.join("\n")], { cwd: ROOT }),
      /^403$.*^200$.*"name":"vscode".*Asleep until its next request.*^200$.*^403$.*^Hello from Pod api-.*^401$/ms,
    );
  },
);
