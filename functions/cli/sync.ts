import { reportOf } from "../http/reply.ts";
import { RoutingLoop } from "../routing/loop.ts";
import { StatusWriter } from "../routing/status.ts";
import { createLog } from "../runtime/log.ts";
import { createMetrics } from "../runtime/metrics.ts";
import { type Context, differenceIn, SELECTION } from "./context.ts";
import { type Printout, table } from "./output.ts";
import { lookAtCaddy, takeSnapshot } from "./snapshot.ts";

const STATUS_WAIT_MS = 10 * 60_000;

/** The settings that decide which hosts there are, where they lead and what guards them. */
const SHAPE_ROUTES = [
  ...SELECTION,
  ...([
    "baseDomain",
    "hostTemplate",
    "hostLabel",
    "allowedDomains",
    "defaultPort",
    "policyNamespace",
    "sleep",
    "statefulsets",
  ] as const),
];

export async function sync(context: Context, reload: boolean): Promise<Printout> {
  const difference = differenceIn(context, SHAPE_ROUTES);
  if (difference) {
    throw new Error(
      `${difference}. That could move, open or remove hosts, so nothing was changed. --dry-run takes any settings`,
    );
  }
  const dependencies = { ...context, log: createLog("silent"), metrics: createMetrics(), once: true };
  const routing = new RoutingLoop(dependencies);
  const status = new StatusWriter(dependencies, routing);
  const result = reportOf(await routing.handle({ type: "ping", direct: true, reload }));
  await routing.drain();
  await status.flush(STATUS_WAIT_MS);
  routing.close();
  const rows = result.changes.map(({ action, id, host, upstream }) => [action, id, host, upstream]);
  const changes = rows.length > 0 ? table([["ACTION", "ID", "HOST", "UPSTREAM"], ...rows]) : "";
  if (result.errors.length === 0)
    return { json: result, text: changes || (reload ? "Caddy has reloaded." : result.summary), errors: [] };
  // A second look adds how to reach a Caddy from outside the cluster.
  const { errors } = await lookAtCaddy(context);
  const explained = result.errors.map((error) => errors.find((longer) => longer.startsWith(error)) ?? error);
  return { json: result, text: changes, errors: explained };
}

export async function dryRun(context: Context): Promise<Printout> {
  const { replicas, errors } = await takeSnapshot(context);
  const changes = replicas.flatMap(({ name: replica, changes, caddyState }) => [
    ...(caddyState && !caddyState.intact
      ? [{ replica, action: "restore", id: "caddy-router", host: "", upstream: "" }]
      : []),
    ...changes.map(({ action, route: { id, host, upstream } }) => ({
      replica,
      action,
      id,
      host,
      upstream,
    })),
  ]);
  const nothing = errors.length > 0 ? "" : "Nothing to change.";
  const text =
    changes.length > 0
      ? table([["REPLICA", "ACTION", "ID", "HOST", "UPSTREAM"], ...changes.map(Object.values)])
      : nothing;
  return { json: { changes, errors }, text, errors };
}
