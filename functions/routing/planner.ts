import type { ClusterCache } from "../kube/cache.ts";
import type { Rules, Workload } from "../model/objects.ts";
import { type Plan, plan } from "../plan/plan.ts";
import { routesOf } from "../plan/result.ts";
import { diff, guardOf, type Route, type Routes } from "../plan/route.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { Condition, delay, now } from "../runtime/time.ts";

interface PlannerDependencies {
  cache: ClusterCache;
  settings: Rules;
  metrics: Metrics;
  /** The routes that Caddy was last seen to have. */
  served(): Routes;
}

export interface DatedPlan extends Plan {
  /** A later plan has a higher number. */
  number: number;
  /** The plan is no older than a list of everything that began at this time. */
  listedAt: number;
  /** When the schedule calls for the next such list, in seconds since 1970. */
  nextPingAt: number;
}

/** Makes plans from the cache, and only when the cache has changed or a share has ended. Ask for one at a time. */
export class Planner {
  readonly #dependencies: PlannerDependencies;
  #latest: Promise<DatedPlan> | undefined;
  #routes: Routes | undefined;
  #count = 0;
  #validUntil = Number.POSITIVE_INFINITY;

  constructor(dependencies: PlannerDependencies) {
    this.#dependencies = dependencies;
  }

  /** Whether the cache has changed, or a share has ended, since the last plan. */
  get isOutdated(): boolean {
    return this.#dependencies.cache.changed || Date.now() >= this.#validUntil;
  }

  /** A plan that has all that the cache has now. */
  plan(): Promise<DatedPlan> {
    if (!this.#latest || this.isOutdated) this.#latest = this.#plan();
    return this.#latest;
  }

  /** The plan that is being made, or else the last. */
  latest(): Promise<DatedPlan> {
    return this.#latest ?? this.plan();
  }

  /** Nothing is published ahead of its policy. If a plan newly exposes a Pod, we read its policies afresh and plan again. */
  async #plan(): Promise<DatedPlan> {
    const { cache, settings, metrics, served } = this.#dependencies;
    const { listedAt, nextPingAt } = cache;
    const before = this.#routes ?? served();
    let state = cache.state();
    metrics.plans.inc();
    // By uid, so that a workload which keeps changing is confirmed once, and cannot hold up everyone's plan.
    for (let confirmed = new Set<string>(); ; ) {
      const planned = plan(state, settings, served());
      const routes = routesOf(planned.results);
      const exposed = exposedBy(planned, before, routes);
      if (exposed.some(({ uid }) => !confirmed.has(uid))) state = await cache.withFreshPolicies(state, exposed);
      confirmed = new Set([...confirmed, ...exposed.map(({ uid }) => uid)]);
      if (state !== planned.state) continue;
      this.#routes = routes;
      this.#validUntil = planned.validUntil;
      return { ...planned, number: ++this.#count, listedAt, nextPingAt };
    }
  }
}

/** The workloads whose Pods these routes newly expose. */
function exposedBy({ holders }: Plan, before: Routes, routes: Routes): Workload[] {
  const exposing = diff(before, routes).filter(
    ({ action, route }) => action !== "delete" && exposesPod(route, before.get(route.id)),
  );
  return [...new Set(exposing.flatMap(({ route }) => holders.get(route.host)?.workload ?? []))];
}

/** Whether the route may let a visitor reach a Pod that they could not reach before. */
function exposesPod(route: Route, before: Route | undefined): boolean {
  if (!route.upstream) return false;
  if (before?.upstream !== route.upstream || before.host !== route.host) return true;
  const isGuarded = Boolean(before.config.auth?.basic ?? before.config.auth?.forward ?? before.config.allowCIDRs);
  return isGuarded && guardOf(before) !== guardOf(route);
}

const RELOADS_AT_ONCE = 8;
const RELOAD_INTERVAL_MS = 500;
/** The least time between reloads after `hurry`, so that no tenant can keep Caddy reloading without pause. */
const HURRIED_INTERVAL_MS = 50;

/**
 * Each reload of a proxy resets a few connections, so a run of them is spaced out and its changes merge. Visitors do not
 * notice a write to a host table, so those do not count.
 */
export class Pacer {
  readonly #hurry = new Condition();
  readonly #counted = new WeakSet<object>();
  #hurried = false;
  #lastReloadAt = Number.NEGATIVE_INFINITY;
  /** When the reloads so far would have been done, had each waited its interval. */
  #paidUpAt = Number.NEGATIVE_INFINITY;

  /** Resolves when the next write may be planned. Changes that arrive in the same instant share that plan. */
  async turn(): Promise<void> {
    const dueAt = this.#paidUpAt - RELOADS_AT_ONCE * RELOAD_INTERVAL_MS;
    if (dueAt > now()) {
      await delay(Math.max(0, Math.min(dueAt, this.#lastReloadAt + HURRIED_INTERVAL_MS) - now()));
      await this.#hurry.wait(() => this.#hurried, Math.max(0, dueAt - now()));
    }
    this.#hurried = false;
    await new Promise(setImmediate);
  }

  /** Lets the next plan skip the wait, as when a route points at an address that another Pod may get. */
  hurry(): void {
    this.#hurried = true;
    this.#hurry.notify();
  }

  /** The reloads that one plan causes on several replicas count as one. */
  noteReload(plan: object): void {
    if (this.#counted.has(plan)) return;
    this.#counted.add(plan);
    this.#lastReloadAt = now();
    const longest = now() + (RELOADS_AT_ONCE + 1) * RELOAD_INTERVAL_MS;
    this.#paidUpAt = Math.min(Math.max(this.#paidUpAt, now()) + RELOAD_INTERVAL_MS, longest);
  }
}
