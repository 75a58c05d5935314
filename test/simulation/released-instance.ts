// Loads a released version from its unpacked source, to run in place of a current instance.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Send } from "../../functions/runtime/http.ts";
import { release } from "../sandbox/release.ts";
import { type StartInstance, starterOf } from "./instance.ts";

const loaderOf =
  ({ root }) =>
  (file: string) =>
    import(pathToFileURL(join(root, "functions", file)).href);

/** The last release without a host table. */
export async function loadSecondRelease(): Promise<StartInstance> {
  const load = loaderOf(await release("1a7dc8d"));
  const { TimeoutError } = await load("runtime/http.ts");
  const files = [
    "controller/controller",
    "http/subject",
    "kube/client",
    "runtime/log",
    "runtime/metrics",
    "settings/load",
  ];
  const start = starterOf(Object.assign({}, ...(await Promise.all(files.map((file) => load(`${file}.ts`))))));
  return (environment, kubernetes, caddy) =>
    start(environment, throwing(TimeoutError, kubernetes), throwing(TimeoutError, caddy));
}

/** Every error of the simulated network is a timeout, which each version knows by a class of its own. */
const throwing =
  (TimeoutError, send: Send): Send =>
  (request) =>
    send(request).catch(({ message }) => {
      throw new TimeoutError(message);
    });

export async function loadFirstRelease(): Promise<StartInstance> {
  const load = loaderOf(await release("e68d344"));
  const { KubeApi } = await load("cluster/api.ts");
  const { interpret } = await load("events/interpret.ts");
  const { NOTHING } = await load("plan/scope.ts");
  const { Router } = await load("reconcile/router.ts");
  const { TimeoutError } = await load("runtime/http.ts");
  const { createLog } = await load("runtime/log.ts");
  const { Metrics } = await load("runtime/metrics.ts");
  const { parseSettings } = await load("settings/load.ts");
  const log = createLog("silent");

  /** Its client gives a whole answer as text. */
  const adapt = (send: Send) => async (request) => {
    const { statusCode, headers, body } = await throwing(TimeoutError, send)(request);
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
