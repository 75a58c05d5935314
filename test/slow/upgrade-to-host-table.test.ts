// The last release has no host table. Its function and its Pod meet this version's, in every mix.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { needsRelease, release } from "../sandbox/release.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { ActivatorStandIn } from "../sandbox/stand-ins/activator.ts";
import { caddyFor } from "../sandbox/stand-ins/caddy-container.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { becomesReady, onAdminPort, usesTable } from "../support/host-table.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";
import { keepPinging, sleepChecks } from "../support/sleep.ts";

describe("between commit 1a7dc8d and the host table", needsRelease, () => {
  const namespaces = ["default", "naps", "platform"];
  const flags = [
    ...["--sleep", "--policy-namespace", "platform", "--tls", "internal", "--allowed-domains", "default=example.org"],
    // The released function cannot hold a request on every later Caddy.
    ...["--caddy-image", "caddy:2.11.2"],
  ];
  const ANY_CERTIFICATE = { rejectUnauthorized: false };
  const DEV = { ...as("dev"), ...ANY_CERTIFICATE };
  const OWNED = { annotations: { owner: "dev" } };
  let [commands, oldPod, newPod] = [];

  const { sandbox, visit, serves, answers, metric, unheard } = useSandbox(async (sandbox) => {
    const released = await release("1a7dc8d");
    await sandbox.install({ namespaces, flags, release: released });
    commands = { old: released.command, new: new ActivatorStandIn().command };
    oldPod = sandbox.caddy;
    await requireOwners(sandbox);
    await applyPolicy(sandbox, "naps", "sleep", { sleep: { after: "5s", holdFor: "4m" } });
    for (const key of ["vscode", "naps/held", "naps/asleep"]) await sandbox.deploy(key, OWNED);
    const pings = keepPinging(sandbox);
    for (const key of ["naps/held", "naps/asleep"]) await sleepChecks(sandbox).fallsAsleep(key);
    await pings.stop();
  });

  async function runFunction(which: "old" | "new") {
    sandbox.activator.command = commands[which];
    await sandbox.activator.scaleToZero("SIGKILL");
    await until(async () => (await sandbox.relay.ping()).at(-1) === 204);
  }

  let changes = 0;
  /** A change lands on each of these Pods, under its guard. */
  async function expectRouting(...caddies) {
    const name = `change-${changes++}`;
    await sandbox.deploy(name, OWNED);
    const { address } = await sandbox.pod(name);
    for (const caddy of caddies) {
      await serves(name, name, { ...DEV, caddy });
      await sandbox.quiet();
      assert.equal((await visit(name, { ...as("eve"), ...ANY_CERTIFICATE }, caddy)).status, 403);
      const { json } = await until(() => onAdminPort(sandbox, `/id/k8s-default-${name}`, {}, caddy));
      assert.equal(json.outputs[0], `${address}:8089`);
    }
  }

  test("the old function serves an old Pod and a new one at once", async () => {
    await expectRouting(oldPod);
    // The rollout stops with one Pod of each kind.
    await sandbox.kube.patch("Deployment", HOME, "caddy-router-proxy", { spec: { minReadySeconds: 500 } });
    await sandbox.apply(["--namespaces", namespaces.join(), ...flags]);
    newPod = await until(() => sandbox.kubelet.caddies.find(({ table }) => table) ?? false);
    await becomesReady(sandbox, newPod, true);
    await expectRouting(oldPod, newPod);
    assert.equal(await usesTable(newPod), false);
  });

  test("the new function serves both at once, and a request that the old one was holding", async () => {
    await sandbox.rollOut("naps/held", { "sandbox/ready": "false" });
    await sandbox.quiet();
    const post = { ...DEV, method: "POST", path: "/echo", body: "kept" };
    const held = [oldPod, newPod].map((caddy) => visit("held", post, caddy));
    await until(async () => (await metric("held_requests")) === 2);
    // As in a redeploy, the old instance finishes what it holds, while the new one rewrites Caddy.
    const next = await sandbox.deployFunction(commands.new);
    sandbox.relay.subscriber = (request) => next.send(request);
    await sandbox.relay.ping();
    assert.deepEqual([await usesTable(oldPod), await usesTable(newPod)], [false, true]);
    await (await sandbox.pod("naps/held")).setReady(true);
    for (const { text } of await Promise.all(held)) assert.equal(JSON.parse(text).bytes, 4);

    sandbox.relay.subscriber = (request) => sandbox.activator.send(request);
    await sandbox.quiet();
    await next.stop();
    await runFunction("new");
    await expectRouting(oldPod, newPod);
  });

  test("what the old function put to sleep wakes, by the token that the old function wrote", async () => {
    await runFunction("old");
    await unheard(async () => {
      sandbox.activator.command = commands.new;
      assert.equal((await visit("asleep", DEV, oldPod)).headers["x-deployment"], "naps/asleep");
    });
    await runFunction("new");
    await serves("asleep", "naps/asleep", { ...DEV, caddy: newPod });
  });

  test("after a rollback, the new Pod's ids and certificates follow its inline route and not its stale table", async () => {
    await sandbox.annotate("vscode", { hosts: "stale.example.org" });
    await until(
      async () => (await newPod.table.admin("GET", "/id/k8s-default-vscode:stale.example.org")).status === 200,
    );
    await runFunction("old");
    assert.equal(await usesTable(newPod), false);
    await sandbox.annotate("vscode", { hosts: "fresh.example.org" });
    await serves("fresh.example.org", "vscode", { ...DEV, caddy: newPod });
    await sandbox.quiet();
    await assert.rejects(visit("stale.example.org", DEV, newPod), /alert/);
    const statusOf = async (host: string) =>
      (await onAdminPort(sandbox, `/id/k8s-default-vscode:${host}`, {}, newPod)).status;
    assert.deepEqual([await statusOf("fresh.example.org"), await statusOf("stale.example.org")], [200, 404]);
  });

  test("so does its readiness, and the new function keeps that route right while the table is dead", async () => {
    sandbox.kubelet.restartsSidecars = false;
    await newPod.table.stop();
    await runFunction("new");
    await expectRouting(newPod);
    assert.equal((await visit("ready.caddy-router.invalid", { ...DEV, servername: "" }, newPod)).status, 200);
    assert.match((await sandbox.cli("doctor")).stdout, /host-table +warn .*does not use its host table/);
  });

  test("an old Pod that restarts with the new ConfigMap's Caddyfile gets the inline route", async () => {
    const { pod, address } = [...sandbox.kubelet.running.values()].find(({ caddy }) => caddy === oldPod);
    await oldPod.stop();
    const adminPort = Number(new URL(oldPod.adminUrl).port);
    oldPod = sandbox.own(await caddyFor(pod, address, adminPort, sandbox.volumes, sandbox.functionUrl));
    await oldPod.start();
    assert.match(JSON.stringify(await oldPod.admin("GET", "/config/")), /"caddy_router_table":""/);
    await expectRouting(oldPod);
  });

  test("a second upgrade uses the table again", async () => {
    await newPod.table.start();
    await sandbox.relay.ping();
    assert.equal(await usesTable(newPod), true);
    await expectRouting(oldPod, newPod);
    await answers("vscode", 404, { ...DEV, headers: { host: "stale.example.org" } }, newPod);
    await serves("fresh.example.org", "vscode", { ...DEV, caddy: newPod });
  });
});
