import { reportOf } from "../http/reply.ts";
import { keyOf } from "../model/objects.ts";
import { type Change, guardOf, type Routes } from "../plan/route.ts";
import { Controller } from "../routing/loop.ts";
import { createLog } from "../runtime/log.ts";
import { createMetrics } from "../runtime/metrics.ts";
import { isAsleep, isReady } from "../sleep/group.ts";
import { type Context, lookAtCaddy, overrides } from "./context.ts";
import { type Printout, table } from "./output.ts";
import { takeSnapshot } from "./snapshot.ts";

const STATUS_WAIT_MS = 10 * 60_000;

export async function sync(context: Context, reload: boolean): Promise<Printout> {
  const danger = await dangerIn(context);
  if (danger) throw new Error(`${danger}. Nothing was changed`);
  const controller = new Controller({ ...context, log: createLog("silent"), metrics: createMetrics(), once: true });
  const result = reportOf(await controller.handle({ type: "ping", direct: true, reload }));
  await controller.close(STATUS_WAIT_MS);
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

/** Keeps a sync under other settings than the installed ones from taking away a route or a guard. */

/** Why the sync must not run. Fewer namespaces or a narrower selector are no reason, since the plan leaves the rest alone. */
export async function dangerIn(context: Context): Promise<string | undefined> {
  const { settings, installed, home } = context;
  // A new route has no old one to be compared with.
  if (installed === "unknown" && !settings.policyNamespace) {
    return `The installed settings cannot be read in namespace ${home}, so a route might lose the policies of POLICY_NAMESPACE. Name the installation with -n, get the right to read its ConfigMap, or give --policy-namespace`;
  }
  if (installed !== "unknown" && installed?.policyNamespace && overrides(context, ["policyNamespace"])) {
    return `The installed POLICY_NAMESPACE is ${installed.policyNamespace}, and routes would lose its policies`;
  }
  if (installed !== "unknown" && settings.partial) {
    const empty = (await lookAtCaddy(context)).looks.find(({ caddyState }) => caddyState?.empty);
    if (empty)
      return `Caddy ${empty.name} is empty, and would turn Ready with only some of its routes. Sync under the installed settings`;
  }
  if (!overrides(context, ["allowedDomains", "sleep"])) return undefined;

  const { replicas, results } = await takeSnapshot(context);
  const inUse = new Set(results.filter((one) => isReady(one) || isAsleep(one)).map((one) => keyOf(one.deployment)));
  const isLoss = ({ action, route }: Change, served: Routes): boolean =>
    action === "delete" ? inUse.has(route.deployment) : guardOf(served.get(route.id) ?? route) !== guardOf(route);
  const [lost] = replicas.flatMap(({ changes, caddyState: { routes = new Map() } = {} }) => [
    ...changes.filter((change) => isLoss(change, routes)).map(({ route }) => route),
    ...(settings.sleep ? [] : [...routes.values()].filter(({ config }) => config.sleep)),
  ]);
  return (
    lost &&
    `Under these settings, which may not be the installed ones, ${lost.host} would lose its route, its guard or its sleep`
  );
}
