import { Agent } from "node:http";
import { policy } from "../sandbox/objects.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { MARK } from "./cluster.ts";
import { median, nameAt } from "./measure.ts";
import { heading, mb, ms, row } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp, syncFully } from "./steps.ts";
import { deployWorkspace } from "./workspace.ts";

/** What a workspace leaves in Caddy's hour of memory when it is busy half of the time, and sleeps after 30 minutes. */
const MARKS_EACH = 9;
const BUCKET_MS = 2_000;

/** Every Deployment has a sleep policy and recent activity. Each check is made by an instance that its ping started. */
export const idleCheck: Section = {
  name: "idle-check",
  async alone({ sizes, roundsAt, tiny }) {
    heading("Idle checks");
    const sandbox = await new Sandbox().install({ flags: ["--sleep"] });
    const { kube, activator, relay } = sandbox;
    await sandbox.quiet();
    await sandbox.plane.stopControllers();
    await activator.scaleToZero();
    relay.drop = ({ attributes }) => attributes.type !== "dev.knative.sources.ping";
    await kube.create(policy("sleep", { sleep: { after: "30m" } }));
    // `sync` makes no idle check, in which all would fall asleep.
    const setAfter = async (after: string) => {
      await kube.patch("RoutePolicy", "default", "sleep", { spec: { sleep: { after } } });
      await syncFully(sandbox);
    };

    for (const [index, size] of sizes.entries()) {
      await inParallel(range(size).slice(sizes[index - 1]), 16, (number) => deployWithPod(sandbox, nameAt(number)));
      await sandbox.pod(nameAt(size - 1));
      await setAfter("10s");
      await visitAll(sandbox, range(size).slice(sizes[index - 1]), tiny ? 1 : MARKS_EACH);
      await setAfter("30m");

      const [times, peaks] = [[], []];
      for (const _ of range(roundsAt(size))) {
        await catchUp(sandbox);
        const { text } = await activator.send({ method: "GET", path: "/metrics" });
        const metric = (part: string) =>
          Number(new RegExp(`idle_check_duration_seconds_${part}.outcome="done". (.*)`).exec(text)[1]);
        times.push((1000 * metric("sum")) / metric("count"));
        peaks.push(activator.process.peakRssMb());
        await activator.scaleToZero();
      }
      row(`At ${size} Deployments`, `${ms(median(times))}; the instance's peak RSS is ${mb(Math.max(...peaks))}`);
    }
    await sandbox.stop();
  },
};

/** What Kubernetes' controllers and the function would make, in a fraction of their time. */
async function deployWithPod(sandbox: Sandbox, name: string) {
  const ownedBy = ({ apiVersion, kind, metadata: { uid } }) => ({
    namespace: "default",
    name,
    ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
  });
  const status = {
    "route.url": `${name}.example.com`,
    "route.id": `k8s-default-${name}`,
    "route.synced-at": new Date().toISOString(),
  };
  const deployment = await deployWorkspace(sandbox, name, { annotations: status });
  const message = JSON.stringify({ requestAt: Date.now(), streamAt: 0, streaming: false });
  const clock = { type: "gitspace.caddy/Activity", status: "True", message };
  await sandbox.kube.patch("Deployment", "default", `${name}/status`, { status: { conditions: [MARK, clock] } });
  const { selector, template } = deployment.spec;
  const replicaSet = await sandbox.kube.create({
    kind: "ReplicaSet",
    metadata: ownedBy(deployment),
    spec: { selector, template },
  });
  await sandbox.kube.create({
    kind: "Pod",
    metadata: { ...template.metadata, ...ownedBy(replicaSet) },
    spec: template.spec,
  });
}

async function visitAll({ caddy }: Sandbox, numbers: number[], times: number) {
  const agent = new Agent({ keepAlive: true });
  for (const _ of range(times)) {
    await inParallel(numbers, 8, (number) => caddy.request(`${nameAt(number)}.example.com`, { agent }));
    const bucket = Math.floor(Date.now() / BUCKET_MS);
    await until(() => Math.floor(Date.now() / BUCKET_MS) > bucket);
  }
}
