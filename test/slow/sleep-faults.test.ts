import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { direct, ping } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { faultProxy, interceptKubernetes } from "../support/fault-proxy.ts";
import { adminPortOf } from "../support/host-table.ts";
import { applyPolicy } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";

describe("sleep, in doubt and in races", needsActivityRecords, () => {
  const FLAGS = ["--caddy-replicas", "2"];
  const { sandbox, visit, answers, routed, hasStatus, logs, unheard } = useSandbox(async (sandbox) => {
    await sandbox.install({ flags: FLAGS });
    await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s" } });
    await routed("ide");
  });
  const { replicasOf, hasReplicas } = sleepChecks(sandbox);

  const conditionOf = async (type: string) =>
    (await sandbox.kube.get("RoutePolicy", "default", "sleep")).status.conditions.find((one) => one.type === type);
  const doctorOnSleep = async () =>
    JSON.parse((await sandbox.cli("doctor", "-o", "json")).stdout).checks.find(({ check }) => check === "sleep");
  const sleepsAt = async (name = "ide") =>
    Date.parse(JSON.parse((await sandbox.cli("status", name, "-o", "json")).stdout).deployments[0].sleep.sleepsAt);
  const isDue = async (name = "ide") => {
    const due = await until(async () => (await sleepsAt(name)) || false);
    await until(() => Date.now() > due + 1_000);
  };

  test("without the right to scale, the policy says what is missing, and its hosts are served as before", async () => {
    assert.match((await conditionOf("SleepUnavailable")).message, /deployments\/scale.*SLEEP: true/);
    assert.equal((await doctorOnSleep()).result, "fail");

    // The setting alone grants nothing.
    await sandbox.kube.patch("ConfigMap", "caddy-system", "caddy-router", { data: { SLEEP: "true" } });
    await until(() => logs().some(({ msg }) => msg === "settings changed"));
    await sandbox.relay.ping();
    assert.match((await doctorOnSleep()).detail, /deployments\/scale/);
    await sandbox.scale("ide", 0);
    await answers("ide", 404);
    await sandbox.scale("ide", 1);

    await sandbox.apply(["--namespaces", "default", "--sleep", ...FLAGS]);
    await until(() => sandbox.relay.ping().then(async () => !(await conditionOf("SleepUnavailable"))), {
      everyMs: 300,
    });
    await until(async () => (await doctorOnSleep()).result === "ok");
  });

  test("it stays awake while a replica cannot be read, and for a whole idle time after one restarts or goes", async () => {
    const [, second] = sandbox.kubelet.caddies;
    await isDue();
    await second.stop();
    await sandbox.activator.send(direct(ping()));
    assert.equal(await replicasOf("ide"), 1);
    assert.match((await doctorOnSleep()).detail, /cannot be read.*nothing sleeps/);

    const restartedAt = Date.now();
    await second.start();
    assert((await until(async () => (await sleepsAt()) || false)) >= restartedAt + 5_000);
    await sandbox.relay.ping();
    assert.equal(await replicasOf("ide"), 1);

    await isDue();
    await sandbox.kubectl(["-n", "caddy-system", "scale", "deployment/caddy-router-proxy", "--replicas=1"]);
    await sandbox.caddiesReady();
    await sandbox.relay.ping();
    assert.equal(await replicasOf("ide"), 1);
  });

  test("it stays awake on a Caddy that shows no activity records or has a wrong clock, and doctor says so", async () => {
    const admin = await faultProxy(sandbox, adminPortOf(sandbox.caddy));
    const viaProxy = ["--caddy-admin-url", admin.url];
    await isDue();
    await sandbox.activator.scaleToZero();
    sandbox.activator.env.CADDY_ADMIN_URL = admin.url;
    await sandbox.kube.patch("Lease", "caddy-system", "caddy-router", { metadata: { annotations: null } });
    for (const [answer, why] of [
      [{ status: 200, text: "[]" }, /no trace of any request.*2\.11\.2/],
      [{ status: 200, text: "[]", headers: { date: new Date(Date.now() - 120_000).toUTCString() } }, /clock/],
    ] as const) {
      admin.fault = ({ path }) => (path.includes("upstreams") ? answer : undefined);
      await sandbox.relay.ping();
      assert.equal(await replicasOf("ide"), 1);
      assert.match(logs().findLast(({ level }) => level === "warn").msg, why);
      assert.match((await sandbox.cli("doctor", ...viaProxy)).stdout, why);
    }
    admin.heal();
  });

  test("a request that arrives between the decision and the scale-down calls the sleep off", async () => {
    const kubernetes = await interceptKubernetes(sandbox);
    const pod = await sandbox.pod("ide");
    let answer: Awaited<ReturnType<typeof visit>>;
    kubernetes.fault = async ({ method, path }) => {
      if (method === "PATCH" && path.includes("/scale")) answer ??= await visit("ide", { method: "POST" });
      return undefined;
    };
    await sandbox.relay.ping();
    assert.deepEqual([answer.status, answer.headers["x-pod"], await replicasOf("ide")], [200, pod.name, 1]);
    kubernetes.heal();
  });

  test("an instance that has just started puts it to sleep, and a request during the scale-down is served", async () => {
    const old = await sandbox.pod("ide");
    await isDue();
    await sandbox.activator.scaleToZero("SIGKILL");
    await sandbox.relay.ping();
    assert.equal(await replicasOf("ide"), 0);
    const { status, headers } = await visit("ide", { method: "POST" });
    assert.deepEqual([status, headers["x-pod"]], [200, (await sandbox.pod("ide", old)).name]);
  });

  test("started and stopped by a person while the function heard nothing, it stays stopped", async () => {
    await isDue();
    await sandbox.relay.ping();
    await hasReplicas("ide", 0);
    await unheard(async () => {
      await sandbox.scale("ide", 1);
      await sandbox.kubectl(["wait", "deployment/ide", "--for=jsonpath={.status.readyReplicas}=1"]);
      await sandbox.scale("ide", 0);
    });
    assert.equal((await visit("ide")).status, 503);
    await hasStatus("ide", { reason: "ScaledToZero" });
    assert.equal(await replicasOf("ide"), 0);
  });
});
