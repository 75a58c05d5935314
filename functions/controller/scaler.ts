import type { KubeClient } from "../kube/client.ts";
import { recordActivity, scaleDown, settle, wake } from "../kube/sleep.ts";
import { BACK_OFF_HOURS } from "../kube/sleep-conditions.ts";
import { type KubeEvent, recordEvent } from "../kube/status.ts";
import { type Deployment, keyOf } from "../plan/model.ts";
import type { Result } from "../plan/result.ts";
import type { Chore } from "../plan/sleep.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";

export interface ScalerDependencies {
  kube: KubeClient;
  log: Log;
  metrics: Metrics;
}

const timeOf = (ms: number): string => new Date(ms).toISOString();

/** Scales Deployments down and up, with an Event, a metric and a log line for each. */
export class Scaler {
  readonly #dependencies: ScalerDependencies;

  constructor(dependencies: ScalerDependencies) {
    this.#dependencies = dependencies;
  }

  async sleep(deployment: Deployment, activeAt: number): Promise<void> {
    const { kube, metrics } = this.#dependencies;
    if (!(await scaleDown(kube, deployment))) return;
    metrics.sleeps.inc();
    const message = `Scaled to zero at ${timeOf(Date.now())}. Its last activity was at ${timeOf(activeAt)}.`;
    await this.#tell(deployment, { type: "Normal", reason: "Sleeping", message });
  }

  async wake(deployment: Deployment, why: string): Promise<void> {
    const { kube, metrics } = this.#dependencies;
    const replicas = await wake(kube, deployment);
    if (!replicas) return;
    metrics.wakes.inc();
    const message = `Scaled to ${replicas} at ${timeOf(Date.now())}, ${why}.`;
    await this.#tell(deployment, { type: "Normal", reason: "Woken", message });
  }

  do(chore: Chore, { deployment, running }: Result): Promise<unknown> {
    const { kube } = this.#dependencies;
    switch (chore) {
      case "wake":
        return this.wake(deployment, "since it is no longer meant to sleep");
      case "settle":
        return this.#settle(deployment);
      case "start-clock":
        return recordActivity(kube, deployment, {
          requestAt: Date.now(),
          streamAt: 0,
          streaming: false,
          via: running?.via,
        });
      case "stop-clock":
        return recordActivity(kube, deployment);
    }
  }

  async #settle(deployment: Deployment): Promise<void> {
    const manager = await settle(this.#dependencies.kube, deployment);
    if (!manager) return;
    const message =
      `${manager} put the replicas back at ${timeOf(Date.now())}, so the Deployment stays awake for ${BACK_OFF_HOURS} ` +
      "hours. Leave spec.replicas out of its manifest, or have that controller ignore the field.";
    await this.#tell(deployment, { type: "Warning", reason: "SleepReverted", message });
  }

  async #tell(deployment: Deployment, event: KubeEvent): Promise<void> {
    const { kube, log } = this.#dependencies;
    log.info({ deployment: keyOf(deployment), reason: event.reason }, event.message);
    await recordEvent(kube, deployment, event).catch((error) => log.warn(messageOf(error)));
  }
}
