import { ClusterCache } from "../kube/cache.ts";
import { fit } from "../plan/fit.ts";
import { NO_OPERATOR_HOSTS } from "../plan/operator-hosts.ts";
import { type Plan, plan } from "../plan/plan.ts";
import type { Result } from "../plan/result.ts";
import { type Change, diff } from "../plan/route.ts";
import { type Context, type Look, lookAtCaddy } from "./context.ts";

export interface Survey {
  plan: Plan;
  /** Each replica, with what a sync would change there. */
  replicas: Array<Look & { changes: Change[] }>;
  /** As on the first readable replica, else as on an empty Caddy. */
  results: readonly Result[];
  errors: string[];
}

/** Plans everything as the function would, and writes nothing. */
export async function survey(context: Context): Promise<Survey> {
  const { looks, errors } = await lookAtCaddy(context);
  const cache = new ClusterCache(context.settings, context);
  await cache.listAll();
  const planned = plan(cache.state(), context.settings);
  const held = looks.find(({ snapshot }) => snapshot)?.snapshot ?? {
    routes: new Map(),
    operatorHosts: NO_OPERATOR_HOSTS,
  };
  return {
    plan: planned,
    replicas: looks.map((look) => ({
      ...look,
      changes: look.snapshot ? diff(look.snapshot.routes, fit(planned, look.snapshot).routes) : [],
    })),
    results: fit(planned, held).results,
    errors: [
      ...errors,
      ...looks.flatMap(({ snapshot }) => snapshot?.proxy.obstacle ?? []),
      ...new Set(planned.state.failures.map(({ message }) => message)),
    ],
  };
}
