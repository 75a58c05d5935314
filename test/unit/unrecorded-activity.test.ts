import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { policy } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { targetOf } from "../simulation/fake-api.ts";
import { startInstance } from "../simulation/instance.ts";
import { seeded } from "../simulation/random.ts";
import { response } from "../simulation/response.ts";
import { HoldingCaddy } from "../simulation/sleep/caddy.ts";
import { ScalingCluster } from "../simulation/sleep/cluster.ts";
import { inVirtualTime } from "../simulation/virtual-time.ts";
import { watch } from "../simulation/watch.ts";
import { createDeployment, createNamespace } from "../simulation/workloads.ts";

test("a Deployment whose activity cannot be recorded stays awake until it can, and keeps no other awake", () =>
  inVirtualTime(1, async () => {
    const [cluster, caddy] = [new ScalingCluster(seeded(1)), new HoldingCaddy()];
    let isRefused = false;
    const instance = startInstance(
      {
        BASE_DOMAIN: "example.com",
        NAMESPACES: "default",
        SLEEP: "true",
        ROUTER_NAMESPACE: "router",
        FUNCTION_URL: "http://f",
        CADDY_ADMIN_TOKEN: "token",
      },
      async (request) => {
        const target = targetOf(request.path);
        if (target.watchAfter !== undefined)
          return response(
            200,
            watch(cluster, target, request, () => 0),
          );
        return isRefused && request.path.includes("/refused/status") ? response(422) : cluster.answer(request);
      },
      async (request) => caddy.answer(request),
    );
    createNamespace(cluster, "default");
    cluster.create({ apiVersion: "gitspace.caddy/v1alpha1", ...policy("sleep", { sleep: { after: "2h" } }) });
    for (const name of ["refused", "other"]) createDeployment(cluster, `default/${name}`);
    const replicasAfter = async (minutes: number) => {
      for (const _ of range(minutes / 5)) {
        await sleep(5 * 60_000);
        caddy.forgetOlderThan(3_600_000);
        caddy.probe();
        await instance.handle({ type: "ping" });
      }
      return ["refused", "other"].map((name) => cluster.get("Deployment", `default/${name}`).spec.replicas);
    };
    await replicasAfter(40);
    await caddy.visit({ host: "refused.example.com", lastsMs: 0, listens: () => true, onUse: () => {} }, undefined);
    isRefused = true;
    assert.deepEqual(await replicasAfter(150), [1, 0]);
    isRefused = false;
    assert.deepEqual(
      [await replicasAfter(100), await replicasAfter(30)],
      [
        [1, 0],
        [0, 0],
      ],
    );
    await instance.close();
  }));
