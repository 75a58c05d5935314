import type { KubeClient } from "../kube/client.ts";
import { BACK_OFF_HOURS } from "../kube/conditions.ts";
import { type KubeEvent, recordEvent } from "../kube/status.ts";
import { type Deployment, keyOf } from "../model/objects.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import type { Step } from "./decide.ts";
import { groupPolicyOf } from "./group.ts";
import { announceSleep, recordActivity, scaleDown, settle, wake } from "./store.ts";

interface ScalerDependencies {
  kube: KubeClient;
  log: Log;
  metrics: Metrics;
}

const timeNow = (): string => new Date().toISOString();

/** Takes the steps that were decided on, with an Event, a metric and a log line for each sleep and wake. */
export class Scaler {
  readonly #dependencies: ScalerDependencies;

  constructor(dependencies: ScalerDependencies) {
    this.#dependencies = dependencies;
  }

  /** For `announce`, resolves to the resourceVersion that has the sleep record. */
  async take({ member, action, why }: Step): Promise<bigint | undefined> {
    const { deployment, via } = member;
    const { kube } = this.#dependencies;
    switch (action) {
      case "announce":
        return announceSleep(kube, deployment, groupPolicyOf(member));
      case "scale-down":
        return this.#scaleDown(deployment, why);
      case "wake":
        return this.#wake(deployment, why);
      case "settle":
        return this.#settle(deployment);
      case "start-clock":
        return recordActivity(kube, deployment, { requestAt: Date.now(), streamAt: 0, streaming: false, via });
      case "stop-clock":
        return recordActivity(kube, deployment);
    }
  }

  async #scaleDown(deployment: Deployment, why: string): Promise<undefined> {
    const { kube, metrics } = this.#dependencies;
    if (!(await scaleDown(kube, deployment))) return;
    metrics.sleeps.inc();
    const message = `Scaled to zero at ${timeNow()}, ${why}.`;
    await this.#report(deployment, { type: "Normal", reason: "Sleeping", message });
  }

  async #wake(deployment: Deployment, why: string): Promise<undefined> {
    const { kube, metrics } = this.#dependencies;
    const replicas = await wake(kube, deployment);
    if (!replicas) return;
    metrics.wakes.inc();
    const message = `Scaled to ${replicas} at ${timeNow()}, ${why}.`;
    await this.#report(deployment, { type: "Normal", reason: "Woken", message });
  }

  async #settle(deployment: Deployment): Promise<undefined> {
    const manager = await settle(this.#dependencies.kube, deployment);
    if (!manager) return;
    const message =
      `${manager} put the replicas back again at ${timeNow()}, so the Deployment stays awake for ${BACK_OFF_HOURS} ` +
      "hours. Leave spec.replicas out of its manifest, or have that controller ignore the field.";
    await this.#report(deployment, { type: "Warning", reason: "SleepReverted", message });
  }

  async #report(deployment: Deployment, event: KubeEvent): Promise<void> {
    const { kube, log } = this.#dependencies;
    log.info({ deployment: keyOf(deployment), reason: event.reason }, event.message);
    await recordEvent(kube, deployment, event).catch((error) => log.warn(messageOf(error)));
  }
}
