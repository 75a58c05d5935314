/**
 * All tenants share Caddy's config, and its size is everyone's latency. These budgets bound what one namespace adds to it, beyond
 * one plain row for each workload.
 */
import { annotation } from "../model/annotations.ts";
import { keyOf, olderFirst, type Rules, type Workload } from "../model/objects.ts";
import { refuse } from "../model/reasons.ts";
import { groupBy } from "../runtime/collections.ts";
import { memoizer } from "../runtime/memoize.ts";
import { claimsOf } from "./claims.ts";
import { prefixesOf } from "./paths.ts";
import type { Setting } from "./policy/fields.ts";
import type { EffectivePolicy } from "./policy/merge.ts";
import { closeHosts, type HostResult, type Result } from "./result.ts";

const KIB = 1024;

/** Extras are further hosts, paths and shares. This much of them is free, so that any number of ordinary workspaces fits. */
const FREE_EXTRAS = 4 * KIB;
const EXTRAS_BUDGET = 128 * KIB;

export const TOO_MANY_EXTRAS = refuse(
  "OverBudget",
  `The namespace's further hosts, paths and shares are past its budget of ${EXTRAS_BUDGET / KIB} KiB. ` +
    "This workload has among the most, so only its main host works, and without its shares.",
);

const memoizedSize = memoizer<number>();

/**
 * About the bytes that a workload's extras take in Caddy's config. It follows from the annotations alone, so that no Pod's
 * coming or going moves a workload across the budget.
 */
const extrasSizeOf = (workload: Workload, rules: Rules): number =>
  memoizedSize(workload, [rules], () => {
    const row = 100 + 2 * keyOf(workload).length + Buffer.byteLength(annotation(workload, "owner") ?? "");
    const [, ...further] = claimsOf(workload, rules).claims;
    const { prefixes } = prefixesOf(workload);
    // A pattern spells out each mark and each letter that is not ASCII.
    const shares = (annotation(workload, "share") ?? "").replace(/[^\w@-]/g, "......");
    return [
      ...further.map(({ host }) => row + 4 * host.length),
      ...prefixes.map(({ path }) => row + 3 * path.length),
      shares.length,
    ].reduce((sum, size) => sum + size);
  });

/** The workloads that must go without their extras. In each namespace, the smallest are the last to lose them. */
export function pastExtrasBudget(workloads: readonly Workload[], rules: Rules): Set<Workload> {
  const excessOf = (workload: Workload): number => extrasSizeOf(workload, rules) - FREE_EXTRAS;
  const large = workloads.filter((one) => excessOf(one) > 0);
  const used = new Map<string, number>();
  const past = new Set<Workload>();
  for (const workload of large.sort((a, b) => excessOf(a) - excessOf(b) || olderFirst(a, b))) {
    const total = (used.get(workload.namespace) ?? 0) + excessOf(workload);
    used.set(workload.namespace, total);
    if (total > EXTRAS_BUDGET) past.add(workload);
  }
  return past;
}

/** Each combination of policies needs handlers of its own, and a namespace's 100 policies can make thousands of them. */
const COMBINATIONS_BUDGET = 128 * KIB;
const SMALLEST_COMBINATION = KIB;

const TOO_MANY_COMBINATIONS = refuse(
  "OverBudget",
  `The namespace's RoutePolicies combine in too many ways for its budget of ${COMBINATIONS_BUDGET / KIB} KiB, so this host is closed.`,
);

/** Names the policy behind each field. */
const combinationOf = ({ origins }: EffectivePolicy): string =>
  Object.entries(origins)
    .flatMap(([field, { policy }]) => [field, policy])
    .join();

/** What comes from POLICY_NAMESPACE is free. */
function sizeOf({ origins, policy }: EffectivePolicy): number {
  const own = Object.entries(origins).flatMap(([field, { level }]) =>
    level === "cluster" ? [] : [policy[field as Setting]],
  );
  return own.length === 0
    ? 0
    : Math.max(Buffer.byteLength(JSON.stringify([own, policy.stripCookies])), SMALLEST_COMBINATION);
}

/** The hosts of one namespace whose combination no longer fits. Main hosts come first, and then those of older workloads. */
function pastPolicyBudget(results: readonly Result[]): HostResult[] {
  const hosts = results
    .flatMap((result) => result.hosts)
    .sort(({ claim: a }, { claim: b }) => Number(b.main) - Number(a.main) || olderFirst(a.workload, b.workload));
  const isPast = new Map<string, boolean>();
  let used = 0;
  return hosts.filter(({ effective }) => {
    const combination = effective ? combinationOf(effective) : "";
    if (effective && !isPast.has(combination)) {
      const size = sizeOf(effective);
      used += size;
      isPast.set(combination, size > 0 && used > COMBINATIONS_BUDGET);
    }
    return isPast.get(combination);
  });
}

const memoizedPast = memoizer<HostResult[]>();

/** Closes the hosts that are past that budget. `namespaces` are those that have policies of their own. */
export function withinPolicyBudgets(results: readonly Result[], namespaces: ReadonlySet<string>): readonly Result[] {
  if (namespaces.size === 0) return results;
  const byNamespace = groupBy(results, ({ workload: { namespace } }) => (namespaces.has(namespace) ? [namespace] : []));
  const past = new Set(
    [...byNamespace.values()].flatMap((some) => memoizedPast(some[0], some, () => pastPolicyBudget(some))),
  );
  if (past.size === 0) return results;
  return results.map((result) => closeHosts(result, (host) => past.has(host), TOO_MANY_COMBINATIONS));
}
