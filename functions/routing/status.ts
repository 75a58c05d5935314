import { isDeepStrictEqual } from "node:util";
import type { KubeClient } from "../kube/client.ts";
import { pathOf, RESOURCES } from "../kube/resources.ts";
import {
  annotationsAreCurrent,
  policyConditionsOf,
  policyStatusIsCurrent,
  recordEvent,
  type Status,
  statusIsCurrent,
  statusOf,
  type Writer,
  warningFor,
  writePolicyStatus,
  writeStatus,
} from "../kube/status.ts";
import { WriteQueue } from "../kube/write-queue.ts";
import { WRITTEN } from "../model/annotations.ts";
import { type Deployment, keyOf, type ReplicaSet, type Rules, type Stored } from "../model/objects.ts";
import { REASONS } from "../model/reasons.ts";
import { mayWrite } from "../plan/installations.ts";
import type { Plan } from "../plan/plan.ts";
import type { PolicyStatus } from "../plan/policy/status.ts";
import type { Result } from "../plan/result.ts";
import { revocationsFor } from "../plan/rollback.ts";
import type { Log } from "../runtime/log.ts";

/** A new Deployment's Pod is often Ready so soon that NoReadyPod need not be written. */
const NO_READY_POD_DELAY_MS = 2_000;

/** A mark stays until its installation takes it back, so neither a command nor a function without a name adds one. */
export const writerFor = ({ routerNamespace }: Rules, once = false): Writer => ({
  installation: routerNamespace ?? "",
  addsMarks: !once && routerNamespace !== undefined,
});

/** Writes status beside the reconciles, so that it neither delays a route nor fails an event. */
export class StatusWriter {
  readonly #kube: KubeClient;
  readonly #log: Log;
  readonly #writer: Writer;
  readonly #queue: WriteQueue;
  /** What was last settled for each state of an object, so that no write is made twice while the cache lags. */
  #reported = new WeakMap<Deployment, Result>();
  #reportedPolicies = new WeakMap<Stored, PolicyStatus["conditions"]>();
  readonly #warned = new Set<string>();

  constructor(kube: KubeClient, log: Log, writer: Writer, signal: AbortSignal) {
    this.#writer = writer;
    this.#kube = kube;
    this.#log = log;
    this.#queue = new WriteQueue(log, signal);
  }

  /** Writes the status that has changed. A policy's first, since it may bring thousands of other writes with it. */
  report({ policies, leavesAlone }: Plan, results: readonly Result[]): void {
    // Which policy is overridden follows from all the Deployments that it reaches.
    for (const policy of leavesAlone ? [] : policies) this.#reportPolicy(policy);
    for (const result of results) if (!leavesAlone?.(keyOf(result.deployment))) this.#reportDeployment(result);
  }

  /** Has the next report try again what was refused for good. */
  forget(): void {
    this.#reported = new WeakMap();
    this.#reportedPolicies = new WeakMap();
  }

  flush(timeoutMs: number): Promise<void> {
    return this.#queue.flush(timeoutMs);
  }

  #reportDeployment(result: Result): void {
    const { deployment } = result;
    const last = this.#reported.get(deployment);
    if (last === result) return;
    this.#reported.set(deployment, result);
    const status = statusOf(result, this.#writer);
    if (status.route?.refusal) this.#warnOfUnknownAnnotations(result);
    if (last && isDeepStrictEqual(statusOf(last, this.#writer), status)) return;
    const isNew = status.route?.refusal?.reason === "NoReadyPod" && !deployment.annotations[WRITTEN.url];
    const write = (): Promise<void> => this.#writeDeployment(deployment, status);
    const job = { object: deployment, write, delayMs: isNew ? NO_READY_POD_DELAY_MS : 0 };
    this.#queue.set(deployment.uid, statusIsCurrent(deployment, status) ? undefined : job);
  }

  /** The annotation has room for one reason, and another may hide these for good. */
  #warnOfUnknownAnnotations({ deployment, refusals }: Result): void {
    for (const refusal of refusals.filter(({ reason }) => reason === "UnknownAnnotation")) {
      const key = `${deployment.uid} ${refusal.message}`;
      const write = (): Promise<void> => recordEvent(this.#kube, deployment, warningFor(refusal));
      if (!this.#warned.has(key)) this.#queue.set(key, { object: deployment, write });
      this.#warned.add(key);
    }
  }

  #reportPolicy(status: PolicyStatus): void {
    const { source, role } = status;
    if (!mayWrite(role)) return void this.#queue.set(source.uid, undefined);
    const conditions = policyConditionsOf(status, this.#writer);
    if (isDeepStrictEqual(this.#reportedPolicies.get(source), conditions)) return;
    this.#reportedPolicies.set(source, conditions);
    const job = { object: source, write: () => writePolicyStatus(this.#kube, source, conditions) };
    this.#queue.set(source.uid, policyStatusIsCurrent(source, conditions) ? undefined : job);
  }

  async #writeDeployment(deployment: Deployment, status: Status): Promise<void> {
    const { url, refusal } = status.route ?? {};
    await writeStatus(this.#kube, deployment, status);
    if (status.manages === false)
      this.#log.warn({ deployment: keyOf(deployment) }, "another installation selects it too");
    if (annotationsAreCurrent(deployment, status)) return;
    this.#log.info({ deployment: keyOf(deployment), url, reason: refusal?.reason }, "status changed");
    const isNewMistake =
      refusal && REASONS[refusal.reason].mistake && refusal.reason !== deployment.annotations[WRITTEN.reason];
    if (isNewMistake) await recordEvent(this.#kube, deployment, warningFor(refusal));
  }
}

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
