import type { KubeClient } from "../kube/client.ts";
import { BACK_OFF_HOURS } from "../kube/conditions.ts";
import { type KubeEvent, recordEvent } from "../kube/status.ts";
import { keyOf, type Workload } from "../model/objects.ts";
import { groupPolicyOf } from "../plan/groups.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import type { Step } from "./decide.ts";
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
    const { workload, via } = member;
    const { kube } = this.#dependencies;
    switch (action) {
      case "announce":
        return announceSleep(kube, workload, groupPolicyOf(member));
      case "scale-down":
        return this.#scaleDown(workload, why);
      case "wake":
        return this.#wake(workload, why);
      case "settle":
        return this.#settle(workload);
      case "start-clock":
        return recordActivity(kube, workload, { requestAt: Date.now(), streamAt: 0, streaming: false, via });
      case "stop-clock":
        return recordActivity(kube, workload);
    }
  }

  async #scaleDown(workload: Workload, why: string): Promise<undefined> {
    const { kube, metrics } = this.#dependencies;
    if (!(await scaleDown(kube, workload))) return;
    metrics.sleeps.inc();
    const message = `Scaled to zero at ${timeNow()}, ${why}.`;
    await this.#report(workload, { type: "Normal", reason: "Sleeping", message });
  }

  async #wake(workload: Workload, why: string): Promise<undefined> {
    const { kube, metrics } = this.#dependencies;
    const replicas = await wake(kube, workload);
    if (!replicas) return;
    metrics.wakes.inc();
    const message = `Scaled to ${replicas} at ${timeNow()}, ${why}.`;
    await this.#report(workload, { type: "Normal", reason: "Woken", message });
  }

  async #settle(workload: Workload): Promise<undefined> {
    const manager = await settle(this.#dependencies.kube, workload);
    if (!manager) return;
    const message =
      `${manager} put the replicas back again at ${timeNow()}, so the workload stays awake for ${BACK_OFF_HOURS} ` +
      "hours. Leave spec.replicas out of its manifest, or have that controller ignore the field.";
    await this.#report(workload, { type: "Warning", reason: "SleepReverted", message });
  }

  async #report(workload: Workload, event: KubeEvent): Promise<void> {
    const { kube, log } = this.#dependencies;
    log.info({ deployment: keyOf(workload), reason: event.reason }, event.message);
    await recordEvent(kube, workload, event).catch((error) => log.warn(messageOf(error)));
  }
}
