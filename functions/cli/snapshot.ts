import type { CaddyState } from "../caddy/caddy.ts";
import { ClusterCache } from "../kube/cache.ts";
import { fit, NO_OPERATOR_HOSTS } from "../plan/fit.ts";
import { type Plan, plan } from "../plan/plan.ts";
import type { Result } from "../plan/result.ts";
import { type Change, diff } from "../plan/route.ts";
import { isStale } from "../plan/staleness.ts";
import { type Context, lookAtCaddy, type ReplicaView } from "./context.ts";

export interface Snapshot {
  plan: Plan;
  /** Each replica, with what a sync would change there. */
  replicas: Array<ReplicaView & { changes: Change[] }>;
  /** As on the first readable replica, else as on an empty Caddy. */
  results: readonly Result[];
  errors: string[];
}

/** Plans everything as the function would, and writes nothing. */
export async function takeSnapshot(context: Context): Promise<Snapshot> {
  const { looks, errors } = await lookAtCaddy(context);
  const cache = new ClusterCache(context.settings, context);
  await cache.listAll();
  const planned = plan(cache.state(), context.settings);
  const served = looks.find(({ caddyState }) => caddyState)?.caddyState ?? {
    routes: new Map(),
    operatorHosts: NO_OPERATOR_HOSTS,
  };
  return {
    plan: planned,
    replicas: looks.map((look) => ({
      ...look,
      changes: look.caddyState ? diff(look.caddyState.routes, fit(planned, look.caddyState).routes) : [],
    })),
    results: fit(planned, served).results,
    errors: [
      ...errors,
      ...looks.flatMap(({ caddyState }) => caddyState?.proxy.obstacle ?? []),
      ...new Set(planned.state.failures.map(({ message }) => message)),
    ],
  };
}

export const NO_RESYNC =
  "No resync has confirmed the Pod's address within STALE_AFTER of a missed ping. Mend the function; until then, caddy-router sync opens it for a while";

/** The private hosts that this Caddy's table has closed by now. */
export const staleHostsIn = ({ routes, table }: CaddyState): string[] =>
  [...routes.values()]
    .filter((route) => isStale(route, table?.resyncDue, table?.options.staleAfter, Date.now()))
    .map(({ host }) => host);
