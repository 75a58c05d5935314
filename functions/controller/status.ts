import { isDeepStrictEqual } from "node:util";
import { hasStatus, type KubeClient } from "../kube/client.ts";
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
import { WRITTEN } from "../plan/annotations.ts";
import { type Deployment, keyOf, type Stored } from "../plan/model.ts";
import type { PolicyStatus } from "../plan/policy-status.ts";
import { REASONS } from "../plan/reasons.ts";
import type { Result } from "../plan/result.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import { backoff, Condition, sleep } from "../runtime/time.ts";
import { resultsOf } from "./outcome.ts";
import type { ReplicaSync } from "./replicas.ts";

const WORKERS = 4;
/** A new Deployment's Pod is often Ready so soon that NoReadyPod need not be written. */
const NO_READY_POD_DELAY_MS = 2_000;

interface Job {
  object: Stored;
  write(): Promise<void>;
  delayMs?: number;
  attempt?: number;
}

export interface StatusDependencies {
  kube: KubeClient;
  log: Log;
  signal: AbortSignal;
}

/** Writes status beside the reconciles, so that it never delays a route or fails an event. */
export class StatusWriter {
  /** As last reported. */
  results: readonly Result[] = [];

  readonly #dependencies: StatusDependencies;
  /** By uid: the latest write for each object, until it is done. */
  readonly #latest = new Map<string, Job>();
  readonly #due = new Set<string>();
  readonly #running = new Set<string>();
  readonly #progress = new Condition();
  /** What was last settled for each state of an object, so that no write is made twice while the cache lags. */
  #reported = new WeakMap<Deployment, Result>();
  #reportedPolicies = new WeakMap<Stored, PolicyStatus["conditions"]>();
  /** The lists of results that have been gone through. */
  #seen = new WeakSet<object>();

  constructor(dependencies: StatusDependencies) {
    this.#dependencies = dependencies;
  }

  /** Writes the status that has changed, as far as some replica holds it. Syncs merge, so each names its own plan. */
  report(syncs: readonly ReplicaSync[]): void {
    const synced = syncs.filter((sync) => sync.state === "synced");
    if (synced.every(({ results }) => this.#seen.has(results))) return;
    for (const { results } of synced) this.#seen.add(results);
    this.results = resultsOf(syncs);
    for (const result of this.results) this.#reportDeployment(result);
    for (const policy of synced[0]?.plan.policies ?? []) this.#reportPolicy(policy);
  }

  /** Has the next report try again what was refused for good. */
  forget(): void {
    this.#reported = new WeakMap();
    this.#reportedPolicies = new WeakMap();
    this.#seen = new WeakSet();
  }

  /** Starts the writes that are waiting, and resolves when each has had a try, or after this long. */
  async flush(timeoutMs: number): Promise<void> {
    for (const uid of this.#latest.keys()) this.#due.add(uid);
    this.#startNext();
    await this.#progress.wait(() => this.#due.size + this.#running.size === 0, timeoutMs);
  }

  #reportDeployment(result: Result): void {
    const { deployment } = result;
    const last = this.#reported.get(deployment);
    if (last === result) return;
    this.#reported.set(deployment, result);
    const status = statusOf(result);
    if (last && isDeepStrictEqual(statusOf(last), status)) return;
    const isNew = status.refusal?.reason === "NoReadyPod" && !deployment.annotations[WRITTEN.url];
    const write = (): Promise<void> => this.#writeDeployment(deployment, status);
    if (statusIsCurrent(deployment, status)) this.#latest.delete(deployment.uid);
    else this.#add({ object: deployment, write, delayMs: isNew ? NO_READY_POD_DELAY_MS : 0 });
  }

  #reportPolicy(status: PolicyStatus): void {
    const { source, conditions } = status;
    if (isDeepStrictEqual(this.#reportedPolicies.get(source), conditions)) return;
    this.#reportedPolicies.set(source, conditions);
    if (policyStatusIsCurrent(status)) this.#latest.delete(source.uid);
    else this.#add({ object: source, write: () => writePolicyStatus(this.#dependencies.kube, status) });
  }

  #add(job: Job): void {
    const { uid } = job.object;
    const enqueue = (): void => {
      if (this.#latest.get(uid) === job) this.#due.add(uid);
      this.#startNext();
    };
    this.#latest.set(uid, job);
    if (job.delayMs) sleep(job.delayMs, this.#dependencies.signal).then(enqueue, () => {});
    else enqueue();
  }

  #startNext(): void {
    for (const uid of this.#due) {
      if (this.#running.size >= WORKERS) return;
      if (this.#running.has(uid)) continue;
      this.#due.delete(uid);
      const job = this.#latest.get(uid);
      if (job) void this.#run(uid, job);
    }
    this.#progress.notify();
  }

  async #run(uid: string, job: Job): Promise<void> {
    const { log, signal } = this.#dependencies;
    this.#running.add(uid);
    const error = await job.write().catch((error: unknown) => error);
    if (signal.aborted) return;
    this.#running.delete(uid);
    if (error && !hasStatus(error, 404, 409)) log.warn({ object: keyOf(job.object) }, messageOf(error));
    if (this.#latest.get(uid) === job) {
      const { attempt = 0 } = job;
      // The object is gone, or a webhook or a size limit refuses its status for good.
      if (!error || hasStatus(error, 400, 403, 404, 409, 413, 422)) this.#latest.delete(uid);
      else this.#add({ ...job, attempt: attempt + 1, delayMs: backoff(attempt, 500, 10_000) });
    }
    this.#startNext();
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
