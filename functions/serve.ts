import { once } from "node:events";
import { KubeApi } from "./cluster/api.ts";
import { connectToCluster } from "./cluster/credentials.ts";
import { createEventServer } from "./events/server.ts";
import { EVERYTHING } from "./plan/scope.ts";
import { type Outcome, Router } from "./reconcile/router.ts";
import { messageOf } from "./runtime/errors.ts";
import { EVENT_DEADLINE_MS } from "./runtime/limits.ts";
import { createLog } from "./runtime/log.ts";
import { Metrics } from "./runtime/metrics.ts";
import { byDeadline } from "./runtime/time.ts";
import type { Settings } from "./settings/definitions.ts";
import { localLayers, parseSettings } from "./settings/load.ts";
import { type Layer, SettingsError } from "./settings/schema.ts";
import { watchSettings } from "./settings/watch.ts";

const log = createLog("info");

/** Runs the function until SIGTERM or SIGINT. */
export async function serve(flags: Layer): Promise<void> {
  process.on("uncaughtException", (error) => exitWith([`Crashed: ${error instanceof Error ? error.stack : error}`]));
  await start(flags).catch((error) => exitWith(error instanceof SettingsError ? error.mistakes : [messageOf(error)]));
}

function exitWith(messages: readonly string[]): never {
  log.level = "fatal";
  for (const message of messages) log.fatal(message);
  process.exit(1);
}

async function start(flags: Layer): Promise<void> {
  const load = (): Settings => parseSettings(localLayers(flags));
  const initial = load();
  const api = new KubeApi(await connectToCluster(initial));
  const metrics = new Metrics();
  const routerFor = (settings: Settings): Router => {
    log.level = settings.logLevel;
    return new Router({ settings, api, log, metrics });
  };
  const warn = ({ failures }: Outcome): void => {
    if (failures.length > 0) log.warn({ errors: failures }, "Caddy is not in sync yet");
  };

  let router = Promise.resolve(routerFor(initial));
  const server = createEventServer({ router: () => router, log, metrics });
  const { host, port = 8080 } = initial.listenAddress;
  await once(server.listen(initial.port ?? port, host), "listening").catch((error) => {
    throw new SettingsError([`PORT, LISTEN_ADDRESS: ${messageOf(error)}`]);
  });

  const stopWatching = watchSettings(initial, load, log, (settings) => {
    log.info("settings changed");
    // The old router ends first, or its clean passes would undo the new one's routes.
    router = router.then((old) => old.close()).then(() => routerFor(settings));
    void router.then((next) => next.handle({ scope: EVERYTHING, cause: {} })).then(warn);
  });

  const stop = async (): Promise<void> => {
    stopWatching();
    const closed = once(server.close(), "close").then(async () => (await router).close());
    await byDeadline(closed, Date.now() + EVENT_DEADLINE_MS, () => log.warn("stopping with work undone"));
    process.exit(0);
  };
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => void stop());

  log.info({ port: initial.port ?? port }, "listening");
  warn(await (await router).start());
}
