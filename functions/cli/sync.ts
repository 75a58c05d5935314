import { resultOf } from "../events/result.ts";
import { EVERYTHING } from "../plan/scope.ts";
import { Router } from "../reconcile/router.ts";
import { createLog } from "../runtime/log.ts";
import { Metrics } from "../runtime/metrics.ts";
import { type Context, lookAtCaddy } from "./context.ts";
import { type Printout, table } from "./output.ts";
import { survey } from "./survey.ts";

export async function sync(context: Context): Promise<Printout> {
  const router = new Router({ ...context, log: createLog("silent"), metrics: new Metrics() });
  const result = resultOf(await router.handle({ scope: EVERYTHING, cause: {} }));
  await router.close();
  const rows = result.changes.map(({ action, id, host, upstream }) => [action, id, host, upstream]);
  const changes = rows.length > 0 ? table([["ACTION", "ID", "HOST", "UPSTREAM"], ...rows]) : "";
  if (result.errors.length === 0) return { json: result, text: changes || result.summary, errors: [] };
  // A second look adds how to reach a Caddy from outside the cluster.
  const { errors } = await lookAtCaddy(context);
  const explained = result.errors.map((error) => errors.find((longer) => longer.startsWith(error)) ?? error);
  return { json: result, text: changes, errors: explained };
}

export async function dryRun(context: Context): Promise<Printout> {
  const { replicas, errors } = await survey(context);
  const changes = replicas.flatMap(({ name: replica, plan, snapshot }) => [
    ...(snapshot && !snapshot.intact
      ? [{ replica, action: "restore", id: "caddy-router", host: "", upstream: "" }]
      : []),
    ...(plan?.changes ?? []).map(({ action, route: { id, host, upstream } }) => ({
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
