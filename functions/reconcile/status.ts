import { hasStatus, type KubeApi } from "../cluster/api.ts";
import {
  acceptanceIsCurrent,
  annotationPatch,
  reportMistake,
  type Status,
  statusOf,
  writeAcceptance,
  writeStatus,
} from "../cluster/status.ts";
import { WRITTEN } from "../plan/annotations.ts";
import { type Claimant, type Key, keyOf } from "../plan/model.ts";
import type { Verdict } from "../plan/plan.ts";
import { REASONS, type Reason } from "../plan/reasons.ts";
import type { Scope } from "../plan/scope.ts";
import { covers } from "../plan/view.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import type { Pass } from "./pass.ts";
import { StatusQueue } from "./status-queue.ts";

/** The reasons that follow from one Caddy's config, and so may differ between replicas. */
const PER_REPLICA: readonly Reason[] = ["HostReserved", "HostNotCovered", "CaddyRejected"];

interface Surroundings {
  api: KubeApi;
  log: Log;
  /** Whether any replica that is up has this route. */
  isServed(id: string, host: string): boolean;
  onFailure(): void;
}

/** The one place where status is settled: after Caddy, and only for what a pass found right there. */
export class StatusReporter {
  readonly #around: Surroundings;
  readonly #queue: StatusQueue;
  readonly #reasons = new Map<Key, string>();

  constructor(around: Surroundings) {
    this.#around = around;
    this.#queue = new StatusQueue((key, message) => {
      around.log.warn({ object: key }, message);
      around.onFailure();
    });
  }

  report({ plan, view, write }: Pass): void {
    if (write !== "none") this.#queue.hold();
    for (const key of this.#reasons.keys())
      if (!view.workloads.has(key) && covers(view, key)) this.#reasons.delete(key);
    for (const [key, verdict] of plan.verdicts) if (!plan.touched.keys.has(key)) this.#reportDeployment(verdict);
    for (const policy of write === "none" ? plan.policies : []) {
      if (acceptanceIsCurrent(policy)) continue;
      const { source } = policy;
      this.#queue.add({ id: source.uid, key: keyOf(source), write: () => writeAcceptance(this.#around.api, policy) });
    }
  }

  flush(scope: Scope): Promise<string[]> {
    return this.#queue.flush(scope);
  }

  countByReason(): Map<string, number> {
    const counts = new Map<string, number>();
    for (const reason of this.#reasons.values()) counts.set(reason, (counts.get(reason) ?? 0) + 1);
    return counts;
  }

  #reportDeployment(verdict: Verdict): void {
    const { workload, live, refusals } = verdict;
    const key = keyOf(workload);
    this.#reasons.set(key, live ? "Routed" : String(refusals[0]?.reason));
    const servedElsewhere = verdict.hosts.some(
      ({ claim, refusal }) =>
        refusal && PER_REPLICA.includes(refusal.reason) && this.#around.isServed(claim.id, claim.host),
    );
    if (servedElsewhere) return;
    const status = statusOf(verdict);
    if (!this.#queue.has(key) && !annotationPatch(workload.annotations, status)) return;
    const passing = status.refusal?.reason === "NoReadyPod" && !workload.annotations[WRITTEN.url];
    this.#queue.add({ id: key, key, passing, write: () => this.#write(workload, status) });
  }

  async #write(deployment: Claimant, status: Status): Promise<void> {
    const { api, log } = this.#around;
    const { url, refusal } = status;
    const patch = await writeStatus(api, deployment, status).catch((error) => {
      // A webhook or a size limit refuses this one Deployment's status for good, which is no cause to retry an event.
      if (!hasStatus(error, 400, 403, 413, 422)) throw error;
      log.warn({ object: keyOf(deployment) }, messageOf(error));
    });
    if (!patch) return;
    log.info({ deployment: keyOf(deployment), url, reason: refusal?.reason }, "status changed");
    if (!refusal || !patch[WRITTEN.reason] || !REASONS[refusal.reason].mistake) return;
    await reportMistake(api, deployment, refusal).catch((error) =>
      log.warn({ object: keyOf(deployment) }, messageOf(error)),
    );
  }
}
