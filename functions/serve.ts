import { once } from "node:events";
import { type Controllers, closeControllers, startControllers } from "./http/controllers.ts";
import { createEventServer } from "./http/server.ts";
import { connectToCluster } from "./kube/connect.ts";
import { recordVersion } from "./kube/lease.ts";
import { messageOf } from "./runtime/errors.ts";
import { EVENT_DEADLINE_MS } from "./runtime/limits.ts";
import { createLog } from "./runtime/log.ts";
import { createMetrics } from "./runtime/metrics.ts";
import { delay, within } from "./runtime/time.ts";
import { VERSION } from "./runtime/version.ts";
import type { Settings } from "./settings/definitions.ts";
import { localLayers, parseSettings, watchSettings } from "./settings/load.ts";
import { type Layer, SettingsError } from "./settings/schema.ts";

/** How long we wait for the request that Knative started us for. If that is a wake call, a list of the cluster would slow it. */
const FIRST_REQUEST_MS = 1_000;

const log = createLog("info");

/** Runs the function until SIGTERM or SIGINT. */
export async function serve(flags: Layer): Promise<void> {
  process.on("uncaughtException", (error) => exitWith([`Crashed: ${error instanceof Error ? error.stack : error}`]));
  await start(flags).catch((error) => exitWith(error instanceof SettingsError ? error.mistakes : [messageOf(error)]));
}

function exitWith(messages: readonly string[]): never {
  log.level = "fatal";
  for (const message of messages) log.fatal({ version: VERSION }, message);
  process.exit(1);
}

async function start(flags: Layer): Promise<void> {
  const load = (): Settings => parseSettings(localLayers(flags));
  const initial = load();
  const kube = await connectToCluster(initial);
  const metrics = createMetrics();
  const controllersFor = (settings: Settings): Controllers => {
    log.level = settings.logLevel;
    return startControllers({ settings, kube, log, metrics });
  };
  const warn = (errors: readonly string[]): void => {
    if (errors.length > 0) log.warn({ errors }, "Caddy is not in sync yet");
  };

  let controllers = Promise.resolve(controllersFor(initial));
  const server = createEventServer({ controllers: () => controllers, log, metrics });
  const { host, port = 8080 } = initial.listenAddress;
  await once(server.listen({ port: initial.port ?? port, host, backlog: server.maxConnections }), "listening").catch(
    (error) => {
      throw new SettingsError([`PORT, LISTEN_ADDRESS: ${messageOf(error)}`]);
    },
  );

  const stopWatching = watchSettings(initial, load, log, (settings) => {
    log.info("settings changed");
    // The old controllers end first, or they would undo the new ones' routes.
    controllers = controllers.then((old) => closeControllers(old)).then(() => controllersFor(settings));
    void controllers.then(({ routing }) => routing.handle({ type: "resync" })).then(({ failures }) => warn(failures));
  });

  const stop = async (): Promise<void> => {
    stopWatching();
    const finish = async (): Promise<boolean> => {
      await once(server.close(), "close");
      await closeControllers(await controllers, EVENT_DEADLINE_MS);
      return true;
    };
    if (!(await within(EVENT_DEADLINE_MS, finish()))) log.warn("stopping with work undone");
    process.exit(0);
  };
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => void stop());

  log.info({ version: VERSION, port: initial.port ?? port }, "listening");

  if (initial.routerNamespace)
    void recordVersion(kube, initial.routerNamespace).catch((error) =>
      log.warn(`The version is not recorded: ${messageOf(error)}`),
    );
  await delay(FIRST_REQUEST_MS);
  warn(await (await controllers).routing.start());
}
