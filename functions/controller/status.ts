import { isDeepStrictEqual } from "node:util";
import type { KubeClient } from "../kube/client.ts";
import {
  policyStatusIsCurrent,
  recordEvent,
  type Status,
  statusIsCurrent,
  statusOf,
  warningFor,
  writePolicyStatus,
  writeStatus,
} from "../kube/status.ts";
import { WriteQueue } from "../kube/write-queue.ts";
import { WRITTEN } from "../plan/annotations.ts";
import { type Deployment, keyOf, type Stored } from "../plan/model.ts";
import type { PolicyStatus } from "../plan/policy/status.ts";
import { REASONS } from "../plan/reasons.ts";
import type { Result } from "../plan/result.ts";
import { choreFor } from "../plan/sleep.ts";
import type { Log } from "../runtime/log.ts";
import { resultsOf } from "./outcome.ts";
import type { ReplicaSync } from "./replicas.ts";
import type { Scaler } from "./scaler.ts";

/** A new Deployment's Pod is often Ready so soon that NoReadyPod need not be written. */
const NO_READY_POD_DELAY_MS = 2_000;

export interface StatusDependencies {
  kube: KubeClient;
  log: Log;
  scaler: Scaler;
  signal: AbortSignal;
}

/** Writes status, and has the chores of sleep done, beside the reconciles. Neither delays a route or fails an event. */
export class StatusWriter {
  /** As last reported. */
  results: readonly Result[] = [];

  readonly #dependencies: StatusDependencies;
  readonly #queue: WriteQueue;
  /** What was last settled for each state of an object, so that no write is made twice while the cache lags. */
  #reported = new WeakMap<Deployment, Result>();
  #reportedPolicies = new WeakMap<Stored, PolicyStatus["conditions"]>();
  readonly #warned = new Set<string>();
  /** The lists of results that have been gone through. */
  #seen = new WeakSet<object>();

  constructor(dependencies: StatusDependencies) {
    this.#dependencies = dependencies;
    this.#queue = new WriteQueue(dependencies.log, dependencies.signal);
  }

  /** Writes the status that has changed, as far as some replica holds it. Syncs merge, so each names its own plan. */
  report(syncs: readonly ReplicaSync[]): void {
    const synced = syncs.filter((sync) => sync.state === "synced");
    if (synced.every(({ results }) => this.#seen.has(results))) return;
    for (const { results } of synced) this.#seen.add(results);
    this.results = resultsOf(syncs);
    // A policy first, since it may bring thousands of writes to Deployments with it.
    for (const policy of synced[0]?.plan.policies ?? []) this.#reportPolicy(policy);
    for (const result of this.results) this.#reportDeployment(result);
  }

  /** Has the next report try again what was refused for good. */
  forget(): void {
    this.#reported = new WeakMap();
    this.#reportedPolicies = new WeakMap();
    this.#seen = new WeakSet();
  }

  flush(timeoutMs: number): Promise<void> {
    return this.#queue.flush(timeoutMs);
  }

  #reportDeployment(result: Result): void {
    const { deployment } = result;
    const last = this.#reported.get(deployment);
    if (last === result) return;
    this.#reported.set(deployment, result);
    const chore = choreFor(result, Date.now());
    const doChore = chore && (() => this.#dependencies.scaler.do(chore, result));
    this.#queue.set(`${deployment.uid} sleep`, doChore && { object: deployment, write: doChore });

    const status = statusOf(result);
    if (status.refusal) this.#warnOfUnknownAnnotations(result);
    if (last && isDeepStrictEqual(statusOf(last), status)) return;
    const isNew = status.refusal?.reason === "NoReadyPod" && !deployment.annotations[WRITTEN.url];
    const write = (): Promise<void> => this.#writeDeployment(deployment, status);
    const job = { object: deployment, write, delayMs: isNew ? NO_READY_POD_DELAY_MS : 0 };
    this.#queue.set(deployment.uid, statusIsCurrent(deployment, status) ? undefined : job);
  }

  /** The annotation has room for one reason, and another may hide these for good. */
  #warnOfUnknownAnnotations({ deployment, refusals }: Result): void {
    for (const refusal of refusals.filter(({ reason }) => reason === "UnknownAnnotation")) {
      const key = `${deployment.uid} ${refusal.message}`;
      const write = (): Promise<void> => recordEvent(this.#dependencies.kube, deployment, warningFor(refusal));
      if (!this.#warned.has(key)) this.#queue.set(key, { object: deployment, write });
      this.#warned.add(key);
    }
  }

  #reportPolicy(status: PolicyStatus): void {
    const { source, conditions } = status;
    if (isDeepStrictEqual(this.#reportedPolicies.get(source), conditions)) return;
    this.#reportedPolicies.set(source, conditions);
    const job = { object: source, write: () => writePolicyStatus(this.#dependencies.kube, status) };
    this.#queue.set(source.uid, policyStatusIsCurrent(status) ? undefined : job);
  }

  async #writeDeployment(deployment: Deployment, status: Status): Promise<void> {
    const { kube, log } = this.#dependencies;
    const { url, refusal } = status;
    await writeStatus(kube, deployment, status);
    log.info({ deployment: keyOf(deployment), url, reason: refusal?.reason }, "status changed");
    const isNewMistake =
      refusal && REASONS[refusal.reason].mistake && refusal.reason !== deployment.annotations[WRITTEN.reason];
    if (isNewMistake) await recordEvent(kube, deployment, warningFor(refusal));
  }
}
