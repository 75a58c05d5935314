import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { KubeClient } from "../../functions/kube/client.ts";
import { toWorkload } from "../../functions/kube/objects.ts";
import { announceSleep, scaleDown, wake } from "../../functions/sleep/store.ts";
import { seeded } from "../simulation/random.ts";
import { ScalingCluster } from "../simulation/sleep/cluster.ts";
import { inVirtualTime } from "../simulation/virtual-time.ts";
import { createDeployment, createNamespace } from "../simulation/workloads.ts";

/** A Deployment that has just been scaled down, and whose controllers have yet to take its Ready Pod away. */
async function justAsleep() {
  const cluster = new ScalingCluster(seeded(1));
  const kube = new KubeClient(async (request) => cluster.answer(request));
  createNamespace(cluster, "default");
  createDeployment(cluster, "default/ide");
  await sleep(10_000);
  const raw = () => cluster.workload("default/ide");
  const workload = () => toWorkload(raw(), { hostLabel: undefined, labelSelector: [] }, "Deployment");
  const setReady = (readyReplicas: number) =>
    cluster.edit(raw(), ({ status }) => Object.assign(status, { readyReplicas }));
  setReady(1);
  await announceSleep(kube, workload(), undefined);
  await scaleDown(kube, workload());
  return { setReady, replicas: () => raw().spec.replicas, woken: wake(kube, workload()) };
}

test("a wake waits until the old Pod has gone, so that no held request is sent to it", () =>
  inVirtualTime(1, async () => {
    const { setReady, replicas, woken } = await justAsleep();
    await sleep(1_000);
    assert.equal(replicas(), 0);
    setReady(0);
    await sleep(500);
    assert.deepEqual([replicas(), await woken], [1, 1]);
  }));

test("it goes on if the controllers never report that", () =>
  inVirtualTime(1, async () => assert.equal(await (await justAsleep()).woken, 1)));
