import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { deployment, service } from "../sandbox/objects.ts";
import { run } from "../sandbox/processes.ts";
import { needsRelease, release } from "../sandbox/release.ts";
import { CLI } from "../sandbox/sandbox.ts";
import { ActivatorStandIn } from "../sandbox/stand-ins/activator.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { keepPinging, openStream, sleepChecks } from "../support/sleep.ts";

describe("what commit 1a7dc8d recorded of sleep", needsRelease, () => {
  const SLEEPERS = ["visited", "trio", "applied", "reverted", "stopped"];
  // The released function cannot hold a request on every later Caddy.
  const flags = ["--sleep", "--caddy-image", "caddy:2.11.2"];
  const IN_SERVICE_MODE = { annotations: { mode: "service" } };
  let released: Awaited<ReturnType<typeof release>>;
  let reported: Record<string, { state: string; sleepsAt: string }>;
  let activity: object;

  const { sandbox, visit, hasStatus, warnings, unheard } = useSandbox(async (sandbox) => {
    released = await release("1a7dc8d");
    await sandbox.install({ flags, release: released });
    await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s" } });
    await applyPolicy(sandbox, "default", "long", { targetRefs: [{ name: "used" }], sleep: { after: "1h" } });
    for (const name of ["trio", "used"]) await sandbox.kube.create(service(name));
    for (const name of ["visited", "reverted", "stopped"]) await sandbox.deploy(name);
    await sandbox.deploy("trio", { replicas: 3, ...IN_SERVICE_MODE });
    await sandbox.deploy("used", IN_SERVICE_MODE);
    await apply("applied");
    await hasStatus("used", { url: "used.example.com" });
    const stream = await until(() => openStream(sandbox.caddy, "used"));
    await putToSleep(...SLEEPERS);
    stream.close();
    await until(() =>
      sandbox.relay.ping().then(async () => JSON.parse((await activityOf("used")).message).streamAt > 0),
    );
    activity = await activityOf("used");

    await apply("reverted");
    await until(async () => (await warnings("reverted")).some(({ reason }) => reason === "SleepReverted"));
    await unheard(async () => {
      for (const replicas of [1, 0]) await sandbox.scale("stopped", replicas);
      reported = await reports(released.cli);
      sandbox.activator.command = new ActivatorStandIn().command;
    });
  });
  const { replicasOf, fallsAsleep, putToSleep, idleTimePasses } = sleepChecks(sandbox);

  const apply = (name: string) =>
    sandbox.kubectl(
      ["apply", "--server-side", "--force-conflicts", "--field-manager=flux", "-f", "-"],
      JSON.stringify(deployment(name)),
    );
  const activityOf = async (name: string) =>
    (await sandbox.kube.get("Deployment", "default", name)).status.conditions.find(
      ({ type }) => type === "gitspace.caddy/Activity",
    );
  async function reports(cli: string) {
    const env = { KUBECONFIG: sandbox.plane.kubeconfig };
    const { stdout } = await run(process.execPath, [cli, "status", "-o", "json"], { env });
    return Object.fromEntries(JSON.parse(stdout).deployments.map(({ name, sleep }) => [name, sleep]));
  }
  const isServed = async (name: string) => assert.equal((await visit(name)).headers["x-deployment"], `default/${name}`);

  test("the first that the new function hears is a request for a sleeper, which wakes", () => isServed("visited"));

  test("status reads the sleeps, the activity and the back-off as the release did", async () => {
    await sandbox.relay.ping();
    const now = await reports(CLI);
    for (const [name, state] of Object.entries({
      trio: "Asleep",
      applied: "Asleep",
      used: "Awake",
      reverted: "Reverted",
    })) {
      assert.deepEqual([now[name].state, now[name].sleepsAt], [state, reported[name].sleepsAt], name);
    }
    assert.deepEqual(await activityOf("used"), activity);
  });

  test("each sleeper wakes to the replicas that it had, and what a person stopped stays stopped", async () => {
    await Promise.all(["trio", "applied"].map(isServed));
    await hasStatus("stopped", { reason: "ScaledToZero" });
    assert.equal((await visit("stopped")).status, 404);
    assert.deepEqual(await Promise.all(["trio", "applied", "stopped"].map(replicasOf)), [3, 1, 0]);
  });

  test("they sleep and wake again, and the back-off still holds", async () => {
    const pod = await sandbox.pod("reverted");
    keepPinging(sandbox);
    await Promise.all([
      idleTimePasses(),
      ...["trio", "applied"].map((name) => fallsAsleep(name).then(() => isServed(name))),
    ]);
    assert.equal((await visit("reverted")).headers["x-pod"], pod.name);
  });
});
