import { Controller } from "../../functions/controller/controller.ts";
import { subjectOf } from "../../functions/http/subject.ts";
import { KubeClient } from "../../functions/kube/client.ts";
import type { Send } from "../../functions/runtime/http.ts";
import { createLog } from "../../functions/runtime/log.ts";
import { createMetrics } from "../../functions/runtime/metrics.ts";
import { parseSettings } from "../../functions/settings/load.ts";

/** One running copy of the function. */
export interface Instance {
  /** Resolves to whether the answer is 2xx. Without an event, the request comes from an empty Caddy. */
  handle(event?: { type: string; data?: object }): Promise<boolean>;
  close(): Promise<void>;
}

export type StartInstance = (environment: Record<string, string>, kubernetes: Send, caddy: Send) => Instance;

const log = createLog("silent");

export const createController = (environment: Record<string, string>, kubernetes: Send, caddy: Send) =>
  new Controller({
    settings: parseSettings([environment]),
    kube: new KubeClient(kubernetes),
    log,
    metrics: createMetrics(),
    connect: () => caddy,
  });

export const startInstance: StartInstance = (environment, kubernetes, caddy) => {
  const controller = createController(environment, kubernetes, caddy);
  return {
    async handle(event) {
      const subject = event ? subjectOf(event as never, controller.settings) : ({ type: "fill" } as const);
      return subject.type === "ignored" || (await controller.handle(subject)).failures.length === 0;
    },
    close: () => controller.close(),
  };
};
