import { split } from "../sandbox/objects.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { range } from "../sandbox/waiting.ts";
import { baseline, type Contender, traefik, us } from "./contenders.ts";
import { nameAt } from "./measure.ts";
import { catchUp, populate, replacePod, routedStatus, withoutEvents } from "./steps.ts";

const PER_NAMESPACE = 1_000;

/**
 * Kubernetes' controllers scan a namespace for each of its Deployments, so past 1,000 there are more namespaces.
 * The first 1,000 and the last few, which the sections change, are in the default one.
 */
function keyAt(index: number, size: number) {
  const group = Math.floor(index / PER_NAMESPACE);
  return group === 0 || index >= size - 10 ? nameAt(index) : `more-${group}/${nameAt(index)}`;
}

/** The sandbox that most sections share. It grows from one size to the next. */
export class Cluster {
  readonly sandbox: Sandbox;
  /** Its Deployments are `nameAt(0)` to `nameAt(size - 1)`. */
  size = 1;
  namespaces = ["default"];

  readonly #firstStatus: string;
  #contenders: Record<"us" | "baseline" | "traefik", Contender> | undefined;
  #contendersSize = 0;

  private constructor(sandbox: Sandbox, firstStatus: object) {
    this.sandbox = sandbox;
    this.#firstStatus = JSON.stringify(firstStatus);
  }

  static async start() {
    const sandbox = await new Sandbox().install();
    sandbox.activator.idleMs = 3_600_000;
    await populate(sandbox, [nameAt(0)]);
    await sandbox.quiet();
    return new Cluster(sandbox, await routedStatus(sandbox, nameAt(0)));
  }

  /** Adds Deployments while no function runs, then starts a new instance, which routes them. */
  async grow(size: number) {
    const { sandbox } = this;
    // Each Deployment is born with the status that it would get, which saves that write and the controllers' answers.
    const statusOf = (key: string) => {
      const [namespace, name] = split(key);
      return JSON.parse(this.#firstStatus.replaceAll(nameAt(0), name).replace("default", namespace.replace("-", "_")));
    };
    const keys = range(size).map((index) => keyAt(index, size));
    const namespaces = [...new Set(keys.map((key) => split(key)[0]))];
    for (const namespace of namespaces) await sandbox.namespace(namespace);
    await sandbox.apply(["--namespaces", namespaces.join()]);
    await withoutEvents(sandbox, async () => {
      await sandbox.quiet();
      await sandbox.activator.scaleToZero();
      await populate(sandbox, keys.slice(this.size), statusOf);
      // The controllers work through their queue in order, so one rollout shows that their backlog is gone.
      await replacePod(sandbox, nameAt(0));
      await catchUp(sandbox);
      await sandbox.quiet();
    });
    Object.assign(this, { size, namespaces });
  }

  /** Adds a namespace, and grants the right to scale, until the cluster next grows. */
  async allowSleep(namespace: string) {
    const { sandbox } = this;
    await sandbox.namespace(namespace);
    await sandbox.activator.scaleToZero();
    await sandbox.apply(["--namespaces", [...this.namespaces, namespace].join(), "--sleep"]);
    await catchUp(sandbox);
    await sandbox.quiet();
  }

  /** Starts and fills the others only when a section asks, since Traefik needs two more objects per Deployment. */
  async contenders() {
    const { sandbox, size } = this;
    this.#contenders ??= { us: us(sandbox), baseline: await baseline(sandbox), traefik: await traefik(sandbox) };
    if (this.#contendersSize === size) return this.#contenders;
    const addresses = new Map(
      [...sandbox.kubelet.running.values()].map(({ pod, address }) => [pod.metadata.labels.app, address]),
    );
    const backends = range(size).map((index): [string, string] => [nameAt(index), addresses.get(nameAt(index))]);
    for (const { fill } of Object.values(this.#contenders)) await fill?.(backends);
    this.#contendersSize = size;
    return this.#contenders;
  }

  async podBytes() {
    const { name } = await this.sandbox.pod(nameAt(0));
    return JSON.stringify(await this.sandbox.kube.get("Pod", "default", name)).length;
  }
}
