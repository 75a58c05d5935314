import { ClusterCache } from "../kube/cache.ts";
import { type Named, namespaceOf } from "../model/objects.ts";
import type { Plan } from "../plan/plan.ts";
import type { HostResult, Result } from "../plan/result.ts";
import { workloadOf } from "../plan/route.ts";
import { unreadable } from "../plan/state.ts";
import type { Dependencies, RoutingLoop } from "../routing/loop.ts";
import { Planner } from "../routing/planner.ts";
import { sharedCall } from "../runtime/concurrency.ts";
import { Condition } from "../runtime/time.ts";
import { type Group, groupsOf } from "./group.ts";

/** Any caller can name a namespace, so their number is bounded. Beyond it, listing the whole cluster is no slower anyway. */
const MAX_LISTED_ALONE = 20;

export interface PlannedHost extends HostResult {
  member: Result;
  group: Group;
}

const namespaceIn = (id: string): string => namespaceOf(workloadOf(id) ?? "");

type Source = Pick<RoutingLoop, "cache" | "plan" | "replan">;

/**
 * The newest plan for a held request's namespace. Until the routing loop has listed the cluster, that namespace
 * is listed, watched and planned by itself. No such plan is ever written to Caddy.
 */
export class Plans {
  /** Notified of each new plan. */
  readonly changed = new Condition();

  readonly #dependencies: Dependencies;
  readonly #routing: RoutingLoop;
  readonly #alone = new Map<string, Source & { planned: Promise<unknown> }>();
  readonly #clusterPlanned = new AbortController();
  readonly #hosts = new WeakMap<Plan, Map<string, PlannedHost>>();

  constructor(dependencies: Dependencies, routing: RoutingLoop) {
    this.#dependencies = dependencies;
    this.#routing = routing;
    const useCluster = (): void => {
      this.#clusterPlanned.abort();
      this.#alone.clear();
      this.changed.notify();
    };
    routing.on("plan", useCluster);
    routing.signal.addEventListener("abort", useCluster);
  }

  /** Resolves once there is a plan for this route's namespace, or a try at one has failed. */
  async prepare(id: string): Promise<void> {
    if (this.#clusterPlanned.signal.aborted) return;
    const namespace = namespaceIn(id);
    if (!this.#alone.has(namespace) && this.#alone.size < MAX_LISTED_ALONE) this.#planAlone(namespace);
    await (this.#alone.get(namespace)?.planned ?? this.#routing.fill());
  }

  /** Nothing for a host that sleep has nothing to do with. */
  host(id: string): PlannedHost | undefined {
    const { plan } = this.#sourceOf(namespaceIn(id));
    if (plan && !this.#hosts.has(plan)) this.#hosts.set(plan, hostsById(plan));
    return plan && this.#hosts.get(plan)?.get(id);
  }

  /** Whether the plan cannot speak for this route, since a read has failed. */
  isInDoubt(id: string): boolean {
    const namespace = namespaceIn(id);
    const { plan } = this.#sourceOf(namespace);
    return !plan || unreadable(plan.state, "workloads")(namespace) || this.host(id)?.withheld !== undefined;
  }

  /** Reads this Pod afresh, and resolves once the plan has it as it is now. */
  async confirm({ namespace, name }: Named): Promise<void> {
    const source = this.#sourceOf(namespace);
    await this.urgently(() => source.cache.catchUp("Pod", { namespace, name }));
    await source.replan();
    if (source !== this.#sourceOf(namespace)) await this.confirm({ namespace, name });
  }

  /** Has the first list of the cluster pause while this work, which a held request waits for, is under way. */
  urgently<T>(work: () => Promise<T>): Promise<T> {
    return this.#clusterPlanned.signal.aborted ? work() : this.#routing.priority.urgently(work);
  }

  #sourceOf(namespace: string): Source {
    return this.#alone.get(namespace) ?? this.#routing;
  }

  #planAlone(namespace: string): void {
    const { kube, metrics } = this.#dependencies;
    const { signal } = this.#clusterPlanned;
    const settings = { ...this.#dependencies.settings, namespaces: [namespace] };
    const replan = sharedCall(async () => {
      source.plan = await this.urgently(() => planner.plan());
      this.changed.notify();
    });
    const cache = new ClusterCache(settings, { kube: kube.until(signal), signal, onChange: () => void replan() });
    const planner = new Planner({ cache, settings, metrics, served: () => new Map() });
    const source: Source = { cache, replan, plan: undefined };
    this.#alone.set(namespace, Object.assign(source, { planned: cache.listAll().then(replan) }));
  }
}

function hostsById({ results }: Plan): Map<string, PlannedHost> {
  const hosts = new Map<string, PlannedHost>();
  for (const group of groupsOf(results)) {
    for (const member of group.members) {
      for (const host of member.hosts) hosts.set(host.claim.id, { ...host, member, group });
    }
  }
  return hosts;
}
