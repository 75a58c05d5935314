import { WRITTEN } from "../model/annotations.ts";
import { isListed, keyOf, type Labels, type Rules, type Workload } from "../model/objects.ts";
import { type Refusal, refuse } from "../model/reasons.ts";
import { selects } from "../model/selector.ts";
import { memoizer } from "../runtime/memoize.ts";
import { serviceKeyOf } from "./backend.ts";
import { pastExtrasBudget, withinPolicyBudgets } from "./budgets.ts";
import { candidateFor, withoutHosts } from "./candidates.ts";
import { type Claim, strongerFirst } from "./claims.ts";
import { excusingCrashes } from "./groups.ts";
import { belongsToPolicy, homesOf } from "./home.ts";
import { roleFor } from "./installations.ts";
import { loginHostsOf } from "./policy/login.ts";
import { digestOfPolicies, type JudgedPolicy, judgePolicies } from "./policy/policy.ts";
import type { PoliciesInReach } from "./policy/precedence.ts";
import { relevantTo } from "./policy/precedence.ts";
import { nextEndOf } from "./policy/share.ts";
import { type PolicyStatus, policyStatuses } from "./policy/status.ts";
import { type HostResult, type Result, refuseHosts } from "./result.ts";
import type { Route, Routes } from "./route.ts";
import { selectionsAmong } from "./services.ts";
import { mayCallEachOther, sleepObstacle } from "./sleep.ts";
import { type ClusterState, unreadable } from "./state.ts";

/** What every workload should get. It is the same for all Caddy replicas. */
export interface Plan {
  state: ClusterState;
  /** None for a workload whose namespace cannot be read. */
  results: readonly Result[];
  /** The claim that has won each host. */
  holders: ReadonlyMap<string, Claim>;
  policies: readonly PolicyStatus[];
  /** The routes of the home pages, by host. */
  homes: ReadonlyMap<string, Route>;
  /** When the next share ends. */
  validUntil: number;
  /** No namespace could be read, or a read has failed that may yet succeed. */
  incomplete: boolean;
}

const OUTSIDE_SELECTOR = refuse("NotSelected", "The workload's namespace does not match NAMESPACE_SELECTOR.");
const NO_POLICIES: readonly JudgedPolicy[] = [];
const NO_LABELS: Labels = {};
const memoized = memoizer<Result>();

/** It is pure. `served` are the routes that Caddy has, which decide a StatefulSet's conflict over a host, and the home pages while policies cannot be read. */
export function plan(state: ClusterState, rules: Rules, served: Routes = new Map()): Plan {
  const policies = judgePolicies(state.policies, state.services, rules, sleepObstacle(rules, state.mayScale));
  const clusterPolicies = policies.get(rules.policyNamespace ?? "") ?? NO_POLICIES;
  const ofCluster = digestOfPolicies(clusterPolicies);
  const lacksPolicies = unreadable(state, "policies");
  const lacksWorkloads = unreadable(state, "workloads");

  const isInside = (namespace: string): boolean => {
    if (!rules.namespaceSelector) return isListed(rules, namespace);
    const labels = state.namespaces.get(namespace);
    return labels !== undefined && selects(rules.namespaceSelector, labels);
  };
  const needsLabels = clusterPolicies.some(({ source }) => source.namespaceSelector);
  const policiesFor = (workload: Workload): PoliciesInReach | undefined => {
    const { namespace } = workload;
    const namespaceLabels = needsLabels ? state.namespaces.get(namespace) : NO_LABELS;
    if (!namespaceLabels || lacksPolicies(namespace)) return undefined;
    const own = namespace === rules.policyNamespace ? undefined : policies.get(namespace);
    return { cluster: clusterPolicies, local: own ? relevantTo(workload, own) : NO_POLICIES, namespaceLabels };
  };

  const selections = selectionsAmong(state.workloads);
  const callers = mayCallEachOther(state, [...policies.values()].flat(), selections, rules);
  const overBudget = pastExtrasBudget(state.workloads, rules);

  let validUntil = Number.POSITIVE_INFINITY;

  const candidateOf = (workload: Workload): Result => {
    const { namespace, uid } = workload;
    if (!isInside(namespace)) return { ...withoutHosts(workload, rules, false), refusals: [OUTSIDE_SELECTOR] };
    const pods = state.pods.get(uid) ?? [];
    const service = state.services.get(serviceKeyOf(workload) ?? "");
    const inReach = policiesFor(workload);
    const [mayBeCalled, isOverBudget] = [callers.has(workload), overBudget.has(workload)];
    const exposed = service && selections.exposedBy(service, workload);
    const ofLocal = inReach && digestOfPolicies(inReach.local);
    const { now } = state;
    const nextEnd = nextEndOf(workload, now);
    validUntil = Math.min(validUntil, nextEnd);
    const inputs = [
      rules,
      nextEnd,
      service,
      exposed,
      mayBeCalled,
      isOverBudget,
      ofCluster,
      ofLocal,
      inReach?.namespaceLabels,
      ...pods,
    ];
    return memoized(workload, inputs, () => {
      const loginHosts = loginHostsAt(workload);
      return candidateFor(
        { workload, pods, service, exposed, policies: inReach, mayBeCalled, isOverBudget, loginHosts, now },
        rules,
      );
    });
  };

  /** While policies cannot be read, any host that the workload has may be the login host. */
  const loginHostsAt = (workload: Workload): string[] => {
    const { namespace, annotations } = workload;
    if (namespace !== rules.policyNamespace) return [];
    const current = lacksPolicies(namespace) ? annotations[WRITTEN.url] : undefined;
    return [...loginHostsOf(workload, clusterPolicies), current ?? []].flat();
  };

  const candidates = excusingCrashes(state.workloads.map(candidateOf));
  const withOwnPolicies = new Set([...policies.keys()].filter((namespace) => namespace !== rules.policyNamespace));
  const { routes: wanted, obstacles } = homesOf(clusterPolicies, rules);
  const homes = lacksPolicies(rules.policyNamespace ?? "")
    ? new Map([...served.values()].filter(belongsToPolicy).map((route) => [route.host, route]))
    : wanted;
  const { results, holders } = settleHostConflicts(withinPolicyBudgets(candidates, withOwnPolicies), homes, served);
  const readable = [...policies].flatMap(([namespace, judged]) => (lacksPolicies(namespace) ? [] : judged));
  return {
    state,
    results:
      state.failures.length > 0 ? results.filter(({ workload }) => !lacksWorkloads(workload.namespace)) : results,
    holders,
    homes,
    validUntil,
    policies: policyStatuses(readable, results, obstacles, ({ namespace, marks }) =>
      roleFor(marks, rules, namespace === rules.policyNamespace || isInside(namespace)),
    ),
    incomplete:
      state.failures.some(({ forbidden }) => !forbidden) ||
      rules.namespaces.every((namespace) => lacksWorkloads(namespace) || lacksPolicies(namespace)),
  };
}

/** Gives each host to its strongest claim, whether or not that workload is running. */
function settleHostConflicts(
  candidates: readonly Result[],
  homes: Plan["homes"],
  served: Routes,
): Pick<Plan, "results" | "holders"> {
  const holders = new Map<string, Claim>();
  const losers = new Set<Workload>();
  for (const { hosts } of candidates) {
    for (const { claim } of hosts) {
      const holder = holders.get(claim.host);
      const [winner, loser] = holder && strongerFirst(claim, holder, served) >= 0 ? [holder, claim] : [claim, holder];
      holders.set(claim.host, winner);
      if (loser) losers.add(loser.workload);
    }
  }
  for (const host of homes.keys()) {
    const holder = holders.get(host);
    if (holder) losers.add(holder.workload);
    holders.delete(host);
  }
  const conflictOf = ({ claim }: HostResult): Refusal | undefined => {
    if (homes.has(claim.host)) return refuse("HostReserved", `${claim.host} is the home page of a RoutePolicy.`);
    const holder = holders.get(claim.host) ?? claim;
    if (holder === claim) return undefined;
    return refuse("HostConflict", `${claim.host} belongs to ${keyOf(holder.workload)}.`);
  };
  return {
    holders,
    results: candidates.map((one) => (losers.has(one.workload) ? refuseHosts(one, conflictOf) : one)),
  };
}
