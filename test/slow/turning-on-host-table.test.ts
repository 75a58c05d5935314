import assert from "node:assert/strict";
import { test } from "node:test";
import { HOME } from "../sandbox/sandbox.ts";
import { caddyFor } from "../sandbox/stand-ins/caddy-container.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { becomesReady, needsTable, usesTable } from "../support/host-table.ts";
import { as, requireOwners } from "../support/login.ts";

const namespaces = ["default", "platform"];
const flags = ["--policy-namespace", "platform"];

const { sandbox, visit, serves } = useSandbox(async (sandbox) => {
  await sandbox.install({ namespaces, flags: [...flags, "--no-host-table"] });
  await requireOwners(sandbox);
});

test("a Pod without a table that restarts on a Caddyfile with one gets the inline route", needsTable, async () => {
  const { pod, address, caddy } = [...sandbox.kubelet.running.values()].find(({ caddy }) => caddy);
  // The rollout stops with one Pod of each kind.
  await sandbox.kube.patch("Deployment", HOME, "caddy-router-proxy", { spec: { minReadySeconds: 500 } });
  await sandbox.apply(["--namespaces", namespaces.join(), ...flags]);
  const withTable = await until(() => sandbox.kubelet.caddies.find(({ table }) => table) ?? false);
  await becomesReady(sandbox, withTable, true);

  await caddy.stop();
  const adminPort = Number(new URL(caddy.adminUrl).port);
  const restarted = sandbox.own(await caddyFor(pod, address, adminPort, sandbox.volumes, sandbox.functionUrl));
  await restarted.start();
  assert.match(JSON.stringify(await restarted.admin("GET", "/config/")), /"caddy_router_table":""/);

  await sandbox.deploy("vscode", { annotations: { owner: "dev" } });
  for (const one of [restarted, withTable]) {
    await serves("vscode", "vscode", { ...as("dev"), caddy: one });
    await sandbox.quiet();
    assert.equal((await visit("vscode", as("eve"), one)).status, 403);
  }
  assert.deepEqual([await usesTable(restarted), await usesTable(withTable)], [false, true]);
});
