/**
 * Caddy cannot see a call to a Service, so a Deployment that looks idle may be the API of a site that is in use. Unless a
 * policy sets `together`, only what is surely alone may sleep.
 */
import { isSelected } from "./claims.ts";
import type { Deployment, Rules, Service } from "./model.ts";
import { ownerNameOf } from "./policy/access.ts";
import type { JudgedPolicy } from "./policy/policy.ts";
import type { SelectedBy } from "./services.ts";
import type { ClusterState } from "./state.ts";

/** The Deployments of one namespace that have the same owner, or none, form a set. */
const setOf = (deployment: Deployment): string => `${deployment.namespace} ${ownerNameOf(deployment)}`;

/** The members of each set that has several, of which a Service selects one. */
export function mayCallEachOther(
  { deployments, services }: ClusterState,
  policies: readonly JudgedPolicy[],
  selectedBy: SelectedBy,
  rules: Rules,
): Set<Deployment> {
  if (!policies.some(({ settings: { sleep } }) => sleep && sleep.together === undefined)) return new Set();
  const behind = (some: readonly Service[]): Deployment[] => some.flatMap(selectedBy);
  // Only Caddy calls an auth service, which never sleeps.
  const authBackends = new Set(behind(policies.flatMap(({ authService }) => authService?.service ?? [])));
  const isMember = (one: Deployment): boolean => isSelected(one, rules) && !one.deleting && !authBackends.has(one);

  const sets = new Map(
    behind([...services.values()])
      .filter(isMember)
      .map((one) => [setOf(one), [] as Deployment[]]),
  );
  for (const one of sets.size > 0 ? deployments.filter(isMember) : []) sets.get(setOf(one))?.push(one);
  return new Set([...sets.values()].filter((members) => members.length > 1).flat());
}
