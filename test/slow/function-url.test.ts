import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";

const { sandbox, visit, routed } = useSandbox((sandbox) => sandbox.install({ flags: ["--sleep"] }));

test("doctor and status name a FUNCTION_URL that leads nowhere", needsActivityRecords, async () => {
  await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s", holdFor: "5s" } });
  await routed("ide");
  await sleepChecks(sandbox).putToSleep("ide");
  assert.match((await sandbox.cli("doctor")).stdout, /^function-url +ok/m);
  assert.match((await sandbox.cli("status", "ide")).stdout, /its next request wakes it/);

  const nowhere = `127.0.0.1:${await sandbox.block.freePort()}`;
  await sandbox.kube.patch("ConfigMap", "caddy-system", "caddy-router", { data: { FUNCTION_URL: nowhere } });
  await until(async () => (await sandbox.cli("sync", "--dry-run")).stdout === "Nothing to change.\n");
  assert.equal((await visit("ide")).status, 503);
  const cause = new RegExp(`at FUNCTION_URL http://${nowhere}: .*connection refused`);
  for (const [args, exitCode] of [
    [["doctor"], 1],
    [["status", "ide"], 1],
    [["status"], 0],
  ] as const) {
    const { stdout, code } = await sandbox.cli(...args);
    assert.deepEqual([args, code], [args, exitCode]);
    assert.match(stdout, cause);
    assert.doesNotMatch(stdout, /request wakes it/);
  }
});
