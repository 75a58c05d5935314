import type { KubeClient } from "../kube/client.ts";
import { pathOf, RESOURCES } from "../kube/resources.ts";
import { WriteQueue } from "../kube/write-queue.ts";
import { type Deployment, keyOf, type ReplicaSet } from "../plan/model.ts";
import type { Plan } from "../plan/plan.ts";
import { revocationsFor } from "../plan/rollback.ts";
import type { Log } from "../runtime/log.ts";

/** Takes revoked access out of old ReplicaSets. It has a queue of its own, so that it never waits behind status. */
export class RevocationWriter {
  readonly #kube: KubeClient;
  readonly #queue: WriteQueue;
  /** The state of its Deployment that each ReplicaSet was last compared with. */
  #compared = new WeakMap<ReplicaSet, Deployment>();

  constructor(kube: KubeClient, log: Log, signal: AbortSignal) {
    this.#kube = kube;
    this.#queue = new WriteQueue(log, signal);
  }

  write({ state, results, leavesAlone }: Plan): void {
    const managed = new Map<string | undefined, Deployment>();
    for (const { deployment, role } of results) if (role === "manager") managed.set(deployment.uid, deployment);
    for (const replicaSet of state.replicaSets) {
      const deployment = managed.get(replicaSet.deployment?.uid);
      if (!deployment || this.#compared.get(replicaSet) === deployment) continue;
      // An owner reference can name any uid, also that of another namespace's Deployment.
      if (deployment.namespace !== replicaSet.namespace || leavesAlone?.(keyOf(deployment))) continue;
      this.#compared.set(replicaSet, deployment);
      this.#enqueue(replicaSet, revocationsFor(replicaSet, deployment));
    }
  }

  /** Has the next plan try again what was refused for good. */
  forget(): void {
    this.#compared = new WeakMap();
  }

  flush(timeoutMs: number): Promise<void> {
    return this.#queue.flush(timeoutMs);
  }

  /** Through `replicasets/status`, which can set annotations but cannot change the workload. */
  #enqueue(replicaSet: ReplicaSet, annotations: Record<string, string | null>): void {
    const { namespace, name, uid } = replicaSet;
    const path = `${pathOf(RESOURCES.replicaSets, namespace, name)}/status`;
    const write = (): Promise<unknown> => this.#kube.patch(path, { metadata: { uid, annotations } });
    this.#queue.set(uid, Object.keys(annotations).length > 0 ? { object: replicaSet, write } : undefined);
  }
}
