import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { HOME } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { becomesReady, needsTable } from "../support/host-table.ts";

describe("a Caddy Pod whose proxy listens before its host table", needsTable, () => {
  const { sandbox, visit, routed, logs } = useSandbox();

  test("it takes no visitors until its table is filled, and needs no event for that", async () => {
    const { kubelet, caddy: old } = sandbox;
    await routed("vscode");
    await sandbox.quiet();
    sandbox.relay.drop = () => true;
    let letTableListen: (value?: unknown) => void;
    kubelet.sidecarsListenAfter = new Promise((resolve) => {
      letTableListen = resolve;
    });
    await sandbox.kubectl(["-n", HOME, "rollout", "restart", "deployment/caddy-router-proxy"]);
    const fresh = await until(() => kubelet.caddies.find((caddy) => caddy !== old) ?? false);
    // The function has found the new Pod, and could not fill it.
    await until(() => logs().some(({ level }) => level === "warn" || level === "error"));
    assert.notEqual((await visit("ready.caddy-router.invalid", {}, fresh)).status, 200);
    assert.equal((await visit("vscode", {}, old)).headers["x-deployment"], "default/vscode");
    assert.deepEqual(kubelet.caddies, [old, fresh]);

    letTableListen();
    await becomesReady(sandbox, fresh, true);
    assert.equal((await visit("vscode", {}, fresh)).headers["x-deployment"], "default/vscode");
  });
});
