import { closeControllers, startControllers } from "../../functions/http/controllers.ts";
import { reconcile } from "../../functions/http/handle.ts";
import { KubeClient } from "../../functions/kube/client.ts";
import type { Request } from "../../functions/routing/request.ts";
import type { Send } from "../../functions/runtime/http.ts";
import { createLog } from "../../functions/runtime/log.ts";
import { createMetrics } from "../../functions/runtime/metrics.ts";
import { parseSettings } from "../../functions/settings/load.ts";

export type Instance = ReturnType<typeof startInstance>;

/** One running copy of the function, without its HTTP server. */
export function startInstance(
  environment: Record<string, string>,
  kubernetes: Send,
  caddy: (request, url: string) => ReturnType<Send>,
) {
  const controllers = startControllers({
    settings: parseSettings([environment]),
    kube: new KubeClient(kubernetes),
    log: createLog("silent"),
    metrics: createMetrics(),
    connect: (url) => (request) => caddy(request, url),
  });
  return {
    ...controllers,
    handle: (request: Request) => reconcile(request, controllers),
    close: () => closeControllers(controllers),
  };
}
