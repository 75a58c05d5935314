import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";
import { needsTable } from "../support/host-table.ts";
import { applyPolicy } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";

const { sandbox, visit, answers, serves, routed, hasStatus, statusOf, unheard } = useSandbox((sandbox) =>
  sandbox.install({ namespaces: ["default", "busy"], flags: ["--sleep"] }),
);

test(
  "a policy that is edited without pause closes its own hosts, and stops reloading the proxy",
  needsTable,
  async () => {
    for (const key of ["busy/edited", "busy/untouched", "neighbour"]) await routed(key);
    await applyPolicy(sandbox, "busy", "edited", { targetRefs: [{ name: "edited" }], maxRequestBody: "1Mi" });
    const edit = (value: number) =>
      sandbox.kube.patch("RoutePolicy", "busy", "edited", {
        spec: { responseHeaders: { set: { "X-Edit": `${value}` } } },
      });
    const hasEdit = (value: number) => until(async () => (await visit("edited")).headers["x-edit"] === `${value}`);
    for (const value of range(29)) await edit(value).then(() => hasEdit(value));

    const { loads } = sandbox.caddy;
    for (const value of range(10)) await edit(100 + value);
    await hasStatus("busy/edited", { reason: "TooManyReloads" });
    await answers("edited", 503);
    assert.match((await sandbox.cli("status", "busy/edited")).stdout, /TooManyReloads/);
    await serves("untouched", "busy/untouched");
    await routed("newcomer");
    await edit(28).then(() => hasEdit(28));
    assert.equal(sandbox.caddy.loads, loads);
  },
);

test("a backlog of status delays no route, no wake and no new Deployment's status", needsActivityRecords, async () => {
  await applyPolicy(sandbox, "default", "sleep", { targetRefs: [{ name: "sleeper" }], sleep: { after: "5s" } });
  await routed("sleeper");
  await sleepChecks(sandbox).putToSleep("sleeper");
  const stopped = range(400).map((index) => `stopped-${index}`);
  await unheard(() => inParallel(stopped, 8, (name) => sandbox.deploy(name, { replicas: 0 })));

  const kubernetes = await interceptKubernetes(sandbox);
  const isOfBacklog = ({ path }) => /\/stopped-\d+\/status/.test(path);
  kubernetes.fault = (seen) => (isOfBacklog(seen) ? sleep(1_000) : undefined);
  await sandbox.relay.ping();
  await routed("next");
  assert.equal((await visit("sleeper", { method: "POST" })).headers["x-deployment"], "default/sleeper");
  assert(kubernetes.seen.filter(isOfBacklog).length < stopped.length);

  kubernetes.heal();
  for (const name of stopped) await until(async () => (await statusOf(name)).reason === "ScaledToZero");
});
