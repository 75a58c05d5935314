import { WRITTEN } from "../model/annotations.ts";
import { type Deployment, isListed, keyOf, type Rules } from "../model/objects.ts";
import { refuse } from "../model/reasons.ts";
import { memoizer } from "../runtime/memoize.ts";
import { serviceKeyOf } from "./backend.ts";
import { candidateFor, withoutHosts } from "./candidates.ts";
import { type Claim, strongerFirst } from "./claims.ts";
import { roleFor } from "./installations.ts";
import { loginHostsOf } from "./policy/login.ts";
import { judgePolicies } from "./policy/policy.ts";
import { type PolicyStatus, policyStatuses } from "./policy/status.ts";
import { type Result, refuseHosts } from "./result.ts";
import { selectedAmong } from "./services.ts";
import { mayCallEachOther, sleepObstacle } from "./sleep.ts";
import { type ClusterState, unreadable } from "./state.ts";

/** What every Deployment should get. It is the same for all Caddy replicas. */
export interface Plan {
  state: ClusterState;
  /** None for a Deployment whose namespace cannot be read. */
  results: readonly Result[];
  policies: readonly PolicyStatus[];
  /** No namespace could be read, or a read has failed that may yet succeed. */
  incomplete: boolean;
}

const OUTSIDE_SELECTOR = refuse("NotSelected", "The Deployment's namespace does not match NAMESPACE_SELECTOR.");
const memoized = memoizer<Result>();

/** Pure: the same state and rules give the same plan. */
export function plan(state: ClusterState, rules: Rules): Plan {
  const policies = judgePolicies(state.policies, state.services, rules, sleepObstacle(rules, state.mayScale));
  const clusterPolicies = policies.get(rules.policyNamespace ?? "") ?? [];
  const lacksPolicies = unreadable(state, "policies");
  const lacksWorkloads = unreadable(state, "workloads");

  const isInside = (namespace: string): boolean =>
    isListed(rules, namespace) && (state.selectedNamespaces?.has(namespace) ?? true);

  const selectedBy = selectedAmong(state.deployments);
  const callers = mayCallEachOther(state, [...policies.values()].flat(), selectedBy, rules);

  const candidateOf = (deployment: Deployment): Result => {
    const { namespace, uid } = deployment;
    if (!isInside(namespace)) return { ...withoutHosts(deployment, rules, false), refusals: [OUTSIDE_SELECTOR] };
    const pods = state.pods.get(uid) ?? [];
    const service = state.services.get(serviceKeyOf(deployment) ?? "");
    const local = (namespace !== rules.policyNamespace && policies.get(namespace)) || [];
    const inReach = lacksPolicies(namespace) ? undefined : { cluster: clusterPolicies, local };
    const mayBeCalled = callers.has(deployment);
    const exposed = service && selectedBy(service).find((other) => other.isPrivate && other !== deployment);
    const inputs = [rules, service, exposed, Boolean(inReach), mayBeCalled, ...pods, ...clusterPolicies, ...local];
    return memoized(deployment, inputs, () =>
      candidateFor(
        { deployment, pods, service, exposed, policies: inReach, mayBeCalled, loginHosts: loginHostsAt(deployment) },
        rules,
      ),
    );
  };

  /** While policies cannot be read, any host that the Deployment has may be the login host. */
  const loginHostsAt = (deployment: Deployment): string[] => {
    const { namespace, annotations } = deployment;
    if (namespace !== rules.policyNamespace) return [];
    const current = lacksPolicies(namespace) ? annotations[WRITTEN.url] : undefined;
    return [...loginHostsOf(deployment, clusterPolicies), current ?? []].flat();
  };

  const results = settleHostConflicts(state.deployments.map(candidateOf));
  const readable = [...policies].flatMap(([namespace, judged]) => (lacksPolicies(namespace) ? [] : judged));
  return {
    state,
    results: results.filter(({ deployment }) => !lacksWorkloads(deployment.namespace)),
    policies: policyStatuses(readable, results, ({ namespace, marks }) =>
      roleFor(marks, rules, namespace === rules.policyNamespace || isInside(namespace)),
    ),
    incomplete:
      state.failures.some(({ forbidden }) => !forbidden) ||
      rules.namespaces.every((namespace) => lacksWorkloads(namespace) || lacksPolicies(namespace)),
  };
}

/** Gives each host to its strongest claim, whether or not that Deployment is running. */
function settleHostConflicts(candidates: readonly Result[]): Result[] {
  const holders = new Map<string, Claim>();
  for (const { hosts } of candidates) {
    for (const { claim } of hosts) {
      const holder = holders.get(claim.host);
      if (!holder || strongerFirst(claim, holder) < 0) holders.set(claim.host, claim);
    }
  }
  return candidates.map((candidate) =>
    refuseHosts(candidate, ({ claim }) => {
      const holder = holders.get(claim.host) ?? claim;
      if (holder === claim) return undefined;
      return refuse("HostConflict", `${claim.host} belongs to Deployment ${keyOf(holder.deployment)}.`);
    }),
  );
}
