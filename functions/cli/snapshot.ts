import { AdminApi, Unreachable } from "../caddy/api.ts";
import { Caddy, type CaddyState } from "../caddy/caddy.ts";
import { ClusterCache } from "../kube/cache.ts";
import { CaddyPods, type Endpoint } from "../kube/caddy-pods.ts";
import { keyOf } from "../model/objects.ts";
import { fit, NO_OPERATOR_HOSTS } from "../plan/fit.ts";
import { type Plan, plan } from "../plan/plan.ts";
import type { Result } from "../plan/result.ts";
import { type Change, diff } from "../plan/route.ts";
import { isStale } from "../plan/staleness.ts";
import { fitWithinBudget } from "../routing/reload-budget.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Settings } from "../settings/definitions.ts";
import { type Context, differenceIn, SELECTION } from "./context.ts";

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
  const { views, errors } = await lookAtCaddy(context);
  const cache = new ClusterCache(context.settings, context);
  await cache.listAll();
  const planned = plan(cache.state(), context.settings, views[0]?.caddyState?.routes);
  // Under a selection of its own, a command cannot tell an orphaned route from that of a workload that it leaves out.
  const selected =
    differenceIn(context, SELECTION) &&
    new Set(planned.results.filter(({ hosts }) => hosts.length > 0).map(({ workload }) => keyOf(workload)));
  const isInside = ({ route }: Change): boolean => !selected || selected.has(route.workload);
  const circumstances = { policyNamespace: context.settings.policyNamespace, now: Date.now() };
  const fitted = views.map(({ caddyState }) => caddyState && fitWithinBudget(planned, caddyState, circumstances));
  return {
    plan: planned,
    replicas: views.map((view, index) => ({
      ...view,
      changes: diff(view.caddyState?.routes ?? new Map(), fitted[index]?.routes ?? new Map()).filter(isInside),
    })),
    results: (fitted.find(Boolean) ?? fit(planned, { routes: new Map(), operatorHosts: NO_OPERATOR_HOSTS })).results,
    errors: [
      ...errors,
      ...views.flatMap(({ caddyState }) => caddyState?.proxy.obstacle ?? []),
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

/** One replica, with either what it holds or why that could not be read. */
export interface ReplicaView extends Endpoint {
  caddy: Caddy;
  caddyState?: CaddyState;
  error?: string;
  cause?: unknown;
}

export async function lookAtCaddy({ kube, settings }: Context): Promise<{ views: ReplicaView[]; errors: string[] }> {
  const endpoints = await new CaddyPods(settings, { kube, onChange: () => {} }).endpoints().catch(messageOf);
  if (typeof endpoints === "string") return { views: [], errors: [endpoints] };
  const views = await Promise.all(
    endpoints.map(async (endpoint): Promise<ReplicaView> => {
      const caddy = new Caddy(new AdminApi(endpoint.url, { token: settings.caddyAdminToken }), settings);
      return caddy.observe().then(
        (caddyState) => ({ ...endpoint, caddy, caddyState }),
        (cause) => ({
          ...endpoint,
          caddy,
          cause,
          error: messageOf(cause) + portForwardAdvice(cause, endpoint, settings),
        }),
      );
    }),
  );
  return { views, errors: views.flatMap(({ error }) => error ?? []) };
}

function portForwardAdvice(error: unknown, { name, url }: Endpoint, settings: Settings): string {
  if (!(error instanceof Unreachable)) return "";
  const { hostname, port } = new URL(url);
  const [, service, namespace] = /^([^.]+)\.([^.]+)(\.svc(\..*)?)?$/.exec(hostname) ?? [];
  const target = settings.caddyPodSelector
    ? `-n ${settings.caddyNamespace} port-forward pod/${name}`
    : `-n ${namespace ?? "<namespace>"} port-forward ${service ? `service/${service}` : "pod/<caddy>"}`;
  return `\nFrom outside the cluster, run\n  kubectl ${target} 2019:${port || 80}\nand add --caddy-admin-url http://localhost:2019`;
}
