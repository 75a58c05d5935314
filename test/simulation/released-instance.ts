import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Send } from "../../functions/runtime/http.ts";
import type { StartInstance } from "./instance.ts";

/** Loads the released version from its unpacked source, to run in place of a current instance. */
export async function loadReleased(root: string): Promise<StartInstance> {
  const load = (file: string) => import(pathToFileURL(join(root, "functions", file)).href);
  const { KubeApi } = await load("cluster/api.ts");
  const { interpret } = await load("events/interpret.ts");
  const { NOTHING } = await load("plan/scope.ts");
  const { Router } = await load("reconcile/router.ts");
  const { TimeoutError } = await load("runtime/http.ts");
  const { createLog } = await load("runtime/log.ts");
  const { Metrics } = await load("runtime/metrics.ts");
  const { parseSettings } = await load("settings/load.ts");
  const log = createLog("silent");

  /** Its client gives a whole answer as text. Every error that the simulated network throws is a timeout. */
  const adapt = (send: Send) => async (request) => {
    const { statusCode, headers, body } = await send(request).catch(({ message }) => {
      throw new TimeoutError(message);
    });
    return { status: statusCode, headers, text: await body.text() };
  };

  return (environment, kubernetes, caddy) => {
    const settings = parseSettings([environment]);
    const api = new KubeApi(adapt(kubernetes));
    const router = new Router({ settings, log, metrics: new Metrics(), api, connect: () => adapt(caddy) });
    return {
      async handle(event) {
        // It knows no request to be filled, but any event has it find the route gone.
        const hint = event ? interpret({ id: "", attributes: {}, ...event }, settings) : { scope: NOTHING };
        return !hint.scope || (await router.handle({ ...hint, cause: {} })).failures.length === 0;
      },
      close: () => router.close(),
    };
  };
}
