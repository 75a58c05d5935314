import type { ClusterCache } from "../kube/cache.ts";
import { namespaceOf, type Rules } from "../plan/model.ts";
import { type Plan, plan } from "../plan/plan.ts";
import { routesOf } from "../plan/result.ts";
import { type Change, diff, type Route, type Routes } from "../plan/route.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { sharedCall } from "../runtime/shared-call.ts";
import type { Pacer } from "./pacer.ts";

export interface DatedPlan extends Plan {
  /** The plan is no older than a list of everything that began at this time. */
  listedAt: number;
}

/** Makes one plan at a time from the cache, and only when the cache has changed. */
export class Planner {
  /** The plan that is being made, else the last. */
  current: Promise<DatedPlan> | undefined;

  readonly #cache: ClusterCache;
  readonly #rules: Rules;
  readonly #pacer: Pacer;
  readonly #metrics: Metrics;
  #routes: Routes = new Map();

  constructor(cache: ClusterCache, rules: Rules, pacer: Pacer, metrics: Metrics) {
    this.#cache = cache;
    this.#rules = rules;
    this.#pacer = pacer;
    this.#metrics = metrics;
  }

  /** A plan that has all that the cache has now. */
  readonly next = sharedCall(
    () => {
      if (!this.current || this.#cache.changed) this.current = this.#plan();
      return this.current;
    },
    // Even with no wait, changes that arrive together share a plan.
    async () => this.#cache.changed && this.#pacer.turn().then(() => new Promise(setImmediate)),
  );

  /** Nothing is published ahead of its policy: where a host gets a new upstream, policies are read afresh. */
  async #plan(): Promise<DatedPlan> {
    const { listedAt } = this.#cache;
    const confirmed = { policies: new Set<string>(), deployments: new Set<string>() };
    let planned = plan(this.#cache.state(), this.#rules);
    this.#metrics.plans.inc();
    for (;;) {
      const routes = routesOf(planned.results);
      const changes = diff(this.#routes, routes);
      const withChangedAuth = unconfirmed(changes, (route) => this.#changesAuth(route), confirmed.deployments);
      const exposed = unconfirmed(
        changes,
        (route) => this.#isNew(route) || this.#changesAuth(route),
        confirmed.policies,
      );
      const state =
        exposed.length + withChangedAuth.length > 0
          ? await this.#cache.withFreshPolicies(planned.state, exposed, withChangedAuth)
          : planned.state;
      if (state === planned.state) {
        this.#routes = routes;
        if (changes.length > 0) this.#pacer.noteWrite();
        return { ...planned, listedAt };
      }
      planned = plan(state, this.#rules);
    }
  }

  #isNew({ id, host, upstream }: Route): boolean {
    const before = this.#routes.get(id);
    return before?.upstream !== upstream || before.host !== host;
  }

  #changesAuth({ id, config }: Route): boolean {
    const { auth, allowCIDRs } = this.#routes.get(id)?.config ?? {};
    const guard = auth?.forward ?? auth?.basic ?? allowCIDRs;
    return (
      guard !== undefined && JSON.stringify([auth, allowCIDRs]) !== JSON.stringify([config.auth, config.allowCIDRs])
    );
  }
}

/** The namespaces that need a fresh read for these changes and have not had it. They are then taken to have had it. */
function unconfirmed(changes: readonly Change[], needsRead: (route: Route) => boolean, done: Set<string>): string[] {
  const reachingPods = changes.filter(({ action, route }) => action !== "delete" && route.upstream && needsRead(route));
  const namespaces = new Set(reachingPods.map(({ route }) => namespaceOf(route.deployment)));
  return [...namespaces].filter((namespace) => !done.has(namespace) && done.add(namespace));
}
