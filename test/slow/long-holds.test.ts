import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { EVENT_DEADLINE_MS } from "../../functions/runtime/limits.ts";
import { isOldCaddy } from "../sandbox/programs.ts";
import { serveApp } from "../sandbox/stand-ins/app.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { faultProxy, interceptKubernetes } from "../support/fault-proxy.ts";
import { applyPolicy } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";

const needsRetryOn502 = { skip: isOldCaddy("2.11.3") && "Caddy repeats a call that got 502 from 2.11.3 on" };

describe("a request is held on, and runs once", needsActivityRecords, () => {
  const NAMES = ["late", "killed", "blind", "before", "during"];
  type Proxy = Awaited<ReturnType<typeof faultProxy>>;
  let calls: Proxy;
  let kubernetes: Proxy;
  const runs: string[] = [];
  const noteRun = ({ url }) => runs.push(url);

  const { sandbox, visit, metric } = useSandbox(async (sandbox) => {
    await sandbox.boot();
    calls = await faultProxy(sandbox, sandbox.functionUrl);
    await sandbox.install({ flags: ["--sleep", "--function-url", calls.url] });
    kubernetes = await interceptKubernetes(sandbox);
    await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s", holdFor: "4m" } });
    for (const name of NAMES) await sandbox.deploy(name, { annotations: { ports: "3000" } });
    await sleepChecks(sandbox).putToSleep(...NAMES);
    for (const name of ["killed", "before"]) await sandbox.rollOut(name, { "sandbox/ready": "false" });
    await sandbox.quiet();
    sandbox.kubelet.on("request", noteRun);
  });

  /** Returns a check of the answer, for when the fault is over. */
  function post(host: string) {
    const path = `/echo?${host}`;
    const answer = visit(host, { method: "POST", path, body: "kept", timeout: 240_000 });
    return async () => {
      const { status, text } = await answer;
      assert.equal(status, 200, text);
      assert.deepEqual([JSON.parse(text).bytes, runs.filter((url) => url === path).length], [4, 1]);
    };
  }
  const holds = (count: number) => until(async () => assert.equal(await metric("held_requests"), count));
  const callsFor = (name: string) => calls.seen.filter(({ headers }) => headers["x-wake-token"]?.includes(`/${name}`));

  test("until a further port listens, long after the Pod has turned Ready", async () => {
    const isServedOnce = post("late-3000");
    const { name, address } = await sandbox.pod("late");
    await until(() => callsFor("late").some(({ headers }) => Number(headers["x-wake-waited"]) > 10_000));
    const pod = { metadata: { name }, spec: { containers: [{ ports: [{ containerPort: 3000 }] }] } };
    sandbox.own(await serveApp(pod, address, noteRun));
    await isServedOnce();
  });

  test("when the function dies, and Knative answers 502 until there is another", needsRetryOn502, async () => {
    const isServedOnce = post("killed");
    const pod = await sandbox.pod("killed");
    await holds(1);
    calls.fault = () => ({ status: 502 });
    await sandbox.activator.scaleToZero("SIGKILL");
    await until(() => callsFor("killed").length > 10).finally(calls.heal);
    await holds(1);
    await pod.setReady(true);
    await isServedOnce();
  });

  test("when the function starts while the API server is out of reach", needsRetryOn502, async () => {
    await sandbox.quiet();
    await sandbox.activator.scaleToZero();
    kubernetes.fault = () => "reset";
    const isServedOnce = post("blind");
    await until(() => callsFor("blind").length > 3).finally(kubernetes.heal);
    await isServedOnce();
  });

  test("through a long outage of the API server, whether it came before or during it", async () => {
    const checks = [post("before")];
    const pod = await sandbox.pod("before");
    await sandbox.quiet();
    await sandbox.plane.restartApiServer(async () => {
      // It outlasts every timeout and deadline that the function has.
      const endsAt = Date.now() + EVENT_DEADLINE_MS + 15_000;
      checks.push(post("during"));
      await holds(2);
      await until(() => Date.now() > endsAt);
      assert.equal(await metric("held_requests"), 2);
    });
    await pod.setReady(true);
    await Promise.all(checks.map((isServedOnce) => isServedOnce()));
  });
});
