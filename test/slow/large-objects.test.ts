import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment } from "../sandbox/objects.ts";
import { inParallel, range } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";

const { sandbox, serves, routed } = useSandbox();

test("400 Deployments and ReplicaSets with 250 KB of annotations each are read within the memory limit", async () => {
  await routed("vscode");
  await sandbox.quiet();
  await sandbox.activator.scaleToZero();
  await sandbox.plane.stopControllers();
  await sandbox.relay.withoutAdapters(/workloads/, async () => {
    const annotations = { padding: "x".repeat(250_000) };
    await inParallel(range(400), 4, async (index) => {
      const { metadata, spec } = deployment(`large-${index}`, {
        replicas: 0,
        labels: { "serving.knative.dev/service": "no-status" },
      });
      for (const kind of ["Deployment", "ReplicaSet"])
        await sandbox.kube.create({ kind, metadata: { ...metadata, annotations }, spec });
    });
    assert.deepEqual((await sandbox.relay.ping()).at(-1), 204);
    await serves("vscode");
    const peak = sandbox.activator.process.peakRssMb();
    assert(peak < 400, `${peak} MB`);
  });
});
