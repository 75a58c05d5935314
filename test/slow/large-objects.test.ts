import assert from "node:assert/strict";
import { test } from "node:test";
import { deployment } from "../sandbox/objects.ts";
import { inParallel, range } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";

const { sandbox, serves, routed } = useSandbox(async (sandbox) => {
  await sandbox.install();
  await routed("vscode");
  await sandbox.quiet();
  await sandbox.plane.stopControllers();
});

/** Knative's own Deployments get no status, which would take most of a test's time. */
const stopped = (name: string, annotations = {}) =>
  deployment(name, { replicas: 0, annotations, labels: { "serving.knative.dev/service": "no-status" } });

/** Creates each Deployment and a ReplicaSet like it, and has a new instance read them. */
async function areReadWithinTheLimit(count: number, deploymentAt: (index: number) => ReturnType<typeof stopped>) {
  const KINDS = ["Deployment", "ReplicaSet"];
  await sandbox.activator.scaleToZero();
  await sandbox.relay.withoutAdapters(/workloads/, async () => {
    await inParallel(range(count), 4, async (index) => {
      const { metadata, spec } = deploymentAt(index);
      for (const kind of KINDS) await sandbox.kube.create({ kind, metadata, spec });
    });
    assert.deepEqual((await sandbox.relay.ping()).at(-1), 204);
    await serves("vscode");
    const peak = sandbox.activator.process.peakRssMb();
    assert(peak < 300, `${peak} MB`);
    await sandbox.activator.scaleToZero();
    await inParallel(range(count), 4, async (index) => {
      for (const kind of KINDS) await sandbox.kube.delete(kind, "default", deploymentAt(index).metadata.name);
    });
  });
}

test("600 Deployments with 250 KB in one of our annotations are read within the memory limit", () => {
  const texts = ["語".repeat(83_000), "x".repeat(250_000), `a-long-enough-name${" ".repeat(250_000)}`];
  const keys = ["share", "owner", "hosts", "route.url", "unknown"];
  return areReadWithinTheLimit(600, (index) => stopped(`large-${index}`, { [keys[index % 5]]: texts[index % 3] }));
});

test("so are 150 with 15,000 labels in the Pod template", () =>
  areReadWithinTheLimit(150, (index) => {
    const labelled = stopped(`labelled-${index}`);
    const labels = Object.fromEntries(range(15_000).map((label) => [`l${index}-${label}`, "x"]));
    Object.assign(labelled.spec.template.metadata.labels, labels);
    return labelled;
  }));
