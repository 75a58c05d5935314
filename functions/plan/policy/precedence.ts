/** Which policies apply to a host, and which of them decides a field. */
import { type Labels, referenceOf, type Workload } from "../../model/objects.ts";
import { selects } from "../../model/selector.ts";
import { groupBy } from "../../runtime/collections.ts";
import { memoizer } from "../../runtime/memoize.ts";
import type { Setting } from "./fields.ts";
import { isLoginHost, type Target } from "./login.ts";
import { forwardAuthOf, type JudgedPolicy, type TargetRef } from "./policy.ts";

/** The policies that can reach a workload, each list oldest first. */
export interface PoliciesInReach {
  /** Those of POLICY_NAMESPACE, whichever namespaces they select: their login cookies reach every host. */
  cluster: readonly JudgedPolicy[];
  local: readonly JudgedPolicy[];
  namespaceLabels: Labels;
}

const memoizedIndex = memoizer<{ forAll: JudgedPolicy[]; byName: Map<string, JudgedPolicy[]> }>();

/**
 * Those of a namespace's policies that can matter to this workload, oldest first, so that an edit of any other leaves its
 * result alone. One with forward auth matters to all, because of its cookies.
 */
export function relevantTo(workload: Workload, policies: readonly JudgedPolicy[]): readonly JudgedPolicy[] {
  const isForAll = ({ source }: JudgedPolicy): boolean => !source.targets || forwardAuthOf(source) !== undefined;
  const { forAll, byName } = memoizedIndex(policies, [], () => {
    const naming = groupBy(policies, ({ source }) => source.targets?.map((ref) => ref.name) ?? []);
    const relevant = (some: JudgedPolicy[]): JudgedPolicy[] =>
      policies.filter((one) => isForAll(one) || some.includes(one));
    return { forAll: relevant([]), byName: new Map(Array.from(naming, ([key, some]) => [key, relevant(some)])) };
  });
  return byName.get(referenceOf(workload)) ?? forAll;
}

/** From wide to narrow. Up to the exceptions, which name a workload with its namespace, they are in POLICY_NAMESPACE. */
const RANKS = [
  "all",
  "some namespaces",
  "labelled",
  "labelled in some namespaces",
  "named in some namespaces",
  "exception",
  "exception for a port",
  "namespace",
  "selector",
  "deployment",
  "port",
] as const;
type Rank = (typeof RANKS)[number];

/** What `status` shows of a rank. */
export type Level = "cluster" | "namespace" | "selector" | "deployment" | "port";

export type Attached = JudgedPolicy & { level: Level; rank: Rank };

/** Outside POLICY_NAMESPACE a `namespaceSelector` is a mistake. It narrows nothing there, so that the policy fails closed. */
const selectsNamespace = (policy: JudgedPolicy, { cluster, namespaceLabels }: PoliciesInReach): boolean =>
  selects(policy.source.namespaceSelector ?? [], namespaceLabels) || !cluster.includes(policy);

/** A ref to another namespace from outside POLICY_NAMESPACE closes the workload of that name in the policy's own. */
export function refsTo({ workload }: Target, policy: JudgedPolicy, reach: PoliciesInReach): TargetRef[] {
  const { source, reachesOut } = policy;
  if (!source.targets || !selectsNamespace(policy, reach)) return [];
  return source.targets.filter(
    ({ name, namespace = workload.namespace }) =>
      name === referenceOf(workload) &&
      (namespace === workload.namespace || (reachesOut && source.namespace === workload.namespace)),
  );
}

function narrowest(refs: readonly TargetRef[], target: Target): "deployment" | "port" | undefined {
  if (refs.some(({ port }) => port !== undefined && target.isThisPort(port))) return "port";
  return refs.some(({ port }) => port === undefined) ? "deployment" : undefined;
}

/** How the policy chooses this host, if it does. */
function scopeOf(target: Target, policy: JudgedPolicy, reach: PoliciesInReach): Exclude<Level, "cluster"> | undefined {
  const { targets, selector } = policy.source;
  if (targets) return narrowest(refsTo(target, policy, reach), target);
  if (!selectsNamespace(policy, reach)) return undefined;
  if (!selector) return "namespace";
  return selects(selector, target.workload.labels) ? "selector" : undefined;
}

function clusterRankOf(target: Target, policy: JudgedPolicy, reach: PoliciesInReach): Rank {
  const { targets, selector, namespaceSelector } = policy.source;
  const exception = narrowest(
    refsTo(target, policy, reach).filter(({ namespace }) => namespace),
    target,
  );
  if (exception) return exception === "port" ? "exception for a port" : "exception";
  if (!namespaceSelector) return selector ? "labelled" : "all";
  if (targets) return "named in some namespaces";
  return selector ? "labelled in some namespaces" : "some namespaces";
}

/** The policies that apply to a host, from wide to narrow, and within a rank oldest first. */
export function attachedTo(target: Target, reach: PoliciesInReach): Attached[] {
  const attach = (policy: JudgedPolicy, isCluster: boolean): Attached[] => {
    const scope = scopeOf(target, policy, reach);
    if (!scope) return [];
    const settings = isLoginHost(target, policy) ? { ...policy.settings, auth: undefined } : policy.settings;
    const rank = isCluster ? clusterRankOf(target, policy, reach) : scope;
    return [{ ...policy, settings, rank, level: isCluster ? "cluster" : scope }];
  };
  return [
    ...reach.cluster.flatMap((policy) => attach(policy, true)),
    ...reach.local.flatMap((policy) => attach(policy, false)),
  ].sort((a, b) => RANKS.indexOf(a.rank) - RANKS.indexOf(b.rank));
}

/** The oldest policy of a rank speaks for it, and is enforced if any of that rank which sets the field is. */
export function winnerOf(field: Setting, attached: readonly Attached[]): Attached | undefined {
  const setters = attached.filter(({ settings }) => settings[field] !== undefined);
  // In POLICY_NAMESPACE, a policy that names workloads everywhere has the rank `all`, yet no selector replaces it unless enforced.
  const isNamed = setters.some(({ rank, source }) => rank === "all" && source.targets);
  const yieldsToName = ({ level, rank, source, enforce }: Attached): boolean =>
    isNamed && level === "cluster" && rank !== "all" && !source.targets && !enforce;
  let winner: Attached | undefined;
  for (const peers of groupBy(
    setters.filter((one) => !yieldsToName(one)),
    ({ rank }) => [rank],
  ).values()) {
    const next = { ...peers[0], enforce: peers.some(({ enforce }) => enforce) };
    if (!winner || mayReplace(next, winner, field)) winner = winner?.enforce ? { ...next, enforce: true } : next;
  }
  return winner;
}

function mayReplace(next: Attached, earlier: Attached, field: Setting): boolean {
  if (next.rank.startsWith("exception")) return true;
  if (earlier.enforce) return false;
  // Tenants write their own labels, so a label must not get them past a guard.
  return !(next.source.selector && (field === "auth" || field === "allowCIDRs"));
}
