import { subjectOf } from "../../functions/http/subject.ts";
import { KubeClient } from "../../functions/kube/client.ts";
import { Controller } from "../../functions/routing/loop.ts";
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

const CURRENT = { Controller, subjectOf, KubeClient, createLog, createMetrics, parseSettings };

export const dependenciesOf = (environment: Record<string, string>, kubernetes: Send, caddy: Send, code = CURRENT) => ({
  settings: code.parseSettings([environment]),
  kube: new code.KubeClient(kubernetes),
  log: code.createLog("silent"),
  metrics: code.createMetrics(),
  connect: () => caddy,
});

export const createController = (environment: Record<string, string>, kubernetes: Send, caddy: Send, code = CURRENT) =>
  new code.Controller(dependenciesOf(environment, kubernetes, caddy, code));

/** For any version whose modules have today's shape. */
export const starterOf =
  (code: typeof CURRENT): StartInstance =>
  (environment, kubernetes, caddy) => {
    const controller = createController(environment, kubernetes, caddy, code);
    return {
      async handle(event) {
        const subject = event ? code.subjectOf(event as never, controller.settings) : ({ type: "fill" } as const);
        return subject.type === "ignored" || (await controller.handle(subject)).failures.length === 0;
      },
      close: () => controller.close(),
    };
  };

export const startInstance = starterOf(CURRENT);
