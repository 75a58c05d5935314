import { isDeepStrictEqual } from "node:util";
import type { KubeClient } from "../kube/client.ts";
import { recordResync } from "../kube/lease.ts";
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
import { keyOf, type ReplicaSet, type Stored, type Workload } from "../model/objects.ts";
import { REASONS } from "../model/reasons.ts";
import { mayWrite } from "../plan/installations.ts";
import type { Plan } from "../plan/plan.ts";
import type { PolicyStatus } from "../plan/policy/status.ts";
import { liveRoute, type Result, refusalsOf } from "../plan/result.ts";
import { revocationsFor } from "../plan/rollback.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import type { Dependencies, RoutingLoop } from "./loop.ts";

/** A new workload's Pod is often Ready so soon that NoReadyPod need not be written. */
const NO_READY_POD_DELAY_MS = 2_000;

/** Writes what the loop publishes to Kubernetes, in the background, so that it neither delays a route nor fails an event. */
export class StatusWriter {
  readonly #dependencies: Dependencies;
  readonly #kube: KubeClient;
  readonly #log: Log;
  readonly #writer: Writer;
  readonly #queue: WriteQueue;
  readonly #revocations: RevocationWriter;
  #results: readonly Result[] = [];
  /** What we last queued for each state of an object, so that no write is made twice while the cache lags. */
  #reported = new WeakMap<Workload, Result>();
  #reportedPolicies = new WeakMap<Stored, PolicyStatus["conditions"]>();
  /** The warnings that the last plan had, each of which has had its Event. */
  #warned = new Set<string>();

  constructor(dependencies: Dependencies, routing: RoutingLoop) {
    const { settings, log, once } = dependencies;
    this.#dependencies = dependencies;
    this.#kube = dependencies.kube.until(routing.signal);
    this.#log = log;
    // Only a running installation takes its marks back, so neither a command nor a function without a name adds one.
    const addsMarks = !once && settings.routerNamespace !== undefined;
    this.#writer = { installation: settings.routerNamespace ?? "", addsMarks };
    this.#queue = new WriteQueue(log, routing.signal);
    this.#revocations = new RevocationWriter(this.#kube, log, routing.signal);
    routing.on("synced", (plan, results) => this.#report(plan, results));
    routing.on("resync", () => this.#forget());
  }

  /** Resolves when each queued write has had a try, or after this long. */
  async flush(timeoutMs: number): Promise<void> {
    await Promise.all([this.#queue.flush(timeoutMs), this.#revocations.flush(timeoutMs)]);
  }

  /** Notes in the Lease that a ping was served, which shows that the function works even while it is at zero. */
  async recordResync(sentAt: number | undefined): Promise<void> {
    const { metrics, settings } = this.#dependencies;
    metrics.lastResync.setToCurrentTime();
    if (!settings.routerNamespace) return;
    await recordResync(this.#kube, settings.routerNamespace, sentAt).catch((error) => this.#log.warn(messageOf(error)));
  }

  /** Sets the gauge of workloads by reason, which is worked out only for a scrape. */
  measure(): void {
    const { deployments } = this.#dependencies.metrics;
    deployments.reset();
    for (const result of this.#results)
      deployments.inc({ reason: liveRoute(result) ? "Routed" : refusalsOf(result)[0]?.reason });
  }

  /** A new policy may bring thousands of other writes with it. Its own is queued last, and so is among the first to be made. */
  #report(plan: Plan, results: readonly Result[]): void {
    this.#results = results;
    this.#revocations.write(plan);
    for (const result of results) this.#reportWorkload(result);
    this.#warnRegardless(results);
    for (const policy of plan.policies) this.#reportPolicy(policy);
  }

  /** Has the next report try again each write that Kubernetes refused for good. */
  #forget(): void {
    this.#reported = new WeakMap();
    this.#reportedPolicies = new WeakMap();
    this.#revocations.forget();
  }

  #reportWorkload(result: Result): void {
    const { workload } = result;
    const last = this.#reported.get(workload);
    if (last === result) return;
    this.#reported.set(workload, result);
    const status = statusOf(result, this.#writer);
    if (last && isDeepStrictEqual(statusOf(last, this.#writer), status)) return;
    const isNew = status.route?.refusal?.reason === "NoReadyPod" && !workload.annotations[WRITTEN.url];
    const write = (): Promise<void> => this.#writeWorkload(workload, status);
    const job = { object: workload, write, delayMs: isNew ? NO_READY_POD_DELAY_MS : 0 };
    this.#queue.set(workload.uid, statusIsCurrent(workload, status) ? undefined : job);
  }

  /** The status annotation holds only one reason, which may never be an unknown annotation or CannotSleep. So those get an Event regardless. */
  #warnRegardless(results: readonly Result[]): void {
    const before = this.#warned;
    this.#warned = new Set();
    for (const { workload, role, refusals } of results) {
      for (const refusal of role === "manager" ? refusals : []) {
        if (refusal.reason !== "UnknownAnnotation" && refusal.reason !== "CannotSleep") continue;
        const key = `${workload.uid} ${refusal.message}`;
        const write = (): Promise<void> => recordEvent(this.#kube, workload, warningFor(refusal));
        if (!before.has(key)) this.#queue.set(key, { object: workload, write });
        this.#warned.add(key);
      }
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

  async #writeWorkload(workload: Workload, status: Status): Promise<void> {
    const { url, refusal } = status.route ?? {};
    await writeStatus(this.#kube, workload, status);
    if (status.manages === false)
      this.#log.warn({ deployment: keyOf(workload) }, "another installation selects it too");
    if (annotationsAreCurrent(workload, status)) return;
    this.#log.info({ deployment: keyOf(workload), url, reason: refusal?.reason }, "status changed");
    const isNewMistake =
      refusal && REASONS[refusal.reason].mistake && refusal.reason !== workload.annotations[WRITTEN.reason];
    if (isNewMistake) await recordEvent(this.#kube, workload, warningFor(refusal));
  }
}

/** Takes revoked access out of old ReplicaSets. It has a queue of its own, so that it never waits behind status. */
class RevocationWriter {
  readonly #kube: KubeClient;
  readonly #queue: WriteQueue;
  /** The state of its workload that each ReplicaSet was last compared with. */
  #compared = new WeakMap<ReplicaSet, Workload>();

  constructor(kube: KubeClient, log: Log, signal: AbortSignal) {
    this.#kube = kube;
    this.#queue = new WriteQueue(log, signal);
  }

  write({ state, results }: Plan): void {
    const managed = new Map<string | undefined, Workload>();
    for (const { workload, role } of results) if (role === "manager") managed.set(workload.uid, workload);
    for (const replicaSet of state.replicaSets) {
      const workload = managed.get(replicaSet.deployment?.uid);
      if (!workload || this.#compared.get(replicaSet) === workload) continue;
      // An owner reference can name any uid, also that of another namespace's workload.
      if (workload.namespace !== replicaSet.namespace) continue;
      this.#compared.set(replicaSet, workload);
      this.#enqueue(replicaSet, revocationsFor(replicaSet, workload));
    }
  }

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
