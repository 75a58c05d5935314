import { type Key, keyOf, type Workload } from "../../model/objects.ts";
import { type Refusal, refuse } from "../../model/reasons.ts";
import { groupBy } from "../../runtime/collections.ts";
import { memoizer } from "../../runtime/memoize.ts";
import { type HeaderEdits, POLICY_SETTINGS, type Setting } from "./fields.ts";
import { isAuthBackend, isBehindAuthService, isLoginHost, signOutPathsOn, type Target } from "./login.ts";
import { authServiceKeyOf, forwardAuthOf, type JudgedPolicy, type Policy, type TargetRef } from "./policy.ts";

const MAX_COOKIES = 32;

const LEVELS = ["cluster", "namespace", "deployment", "port"] as const;
type Level = (typeof LEVELS)[number];

/** The policies that can reach a workload, each list oldest first. */
export interface PoliciesInReach {
  /** Those of POLICY_NAMESPACE. */
  cluster: readonly JudgedPolicy[];
  local: readonly JudgedPolicy[];
}

const memoizedIndex = memoizer<{ forAll: JudgedPolicy[]; byName: Map<string, JudgedPolicy[]> }>();

/**
 * Those of a namespace's policies that can matter to a workload of this name, oldest first, so that an edit of any other leaves
 * its result alone. One with forward auth matters to all, because of its cookies.
 */
export function relevantTo(name: string, policies: readonly JudgedPolicy[]): readonly JudgedPolicy[] {
  const isForAll = ({ source }: JudgedPolicy): boolean => !source.targets || forwardAuthOf(source) !== undefined;
  const { forAll, byName } = memoizedIndex(policies, [], () => {
    const naming = groupBy(policies, ({ source }) => source.targets?.map((ref) => ref.name) ?? []);
    const relevant = (some: JudgedPolicy[]): JudgedPolicy[] =>
      policies.filter((one) => isForAll(one) || some.includes(one));
    return { forAll: relevant([]), byName: new Map(Array.from(naming, ([key, some]) => [key, relevant(some)])) };
  });
  return byName.get(name) ?? forAll;
}

export interface Origin {
  policy: Key;
  level: Level;
  enforced: boolean;
}

export interface EffectivePolicy {
  policy: Policy;
  origins: Partial<Record<Setting, Origin>>;
  /** Each field that a policy sets and another decides. */
  losses: Array<{ loser: Key; field: Setting; winner: Key }>;
  /** The host may be served without a check of its workload's owner. */
  liftsOwnerCheck: boolean;
}

type Attached = JudgedPolicy & { level: Level };

/** Merges the policies on one host of a workload. One that cannot be applied refuses the whole route. */
export function mergePolicies(target: Target, reach: PoliciesInReach): EffectivePolicy | Refusal {
  const attached = attachedTo(target, reach);
  const broken = attached.find(({ problem }) => problem);
  if (broken) {
    return refuse(
      "PolicyNotApplied",
      `RoutePolicy ${keyOf(broken.source)} cannot be applied: ${broken.problem?.message}`,
    );
  }

  // Close the route if a policy names a port that the workload lacks. Otherwise renaming a port would silently remove
  // its auth.
  const withUnknownPort = [...reach.cluster, ...reach.local].find((policy) =>
    refsTo(target, policy).some(({ port }) => port !== undefined && target.isThisPort(port) === undefined),
  );
  if (withUnknownPort) {
    return refuse(
      "PolicyNotApplied",
      `RoutePolicy ${keyOf(withUnknownPort.source)} has a sectionName that is no port of this workload.`,
    );
  }

  const liftsOwnerCheck = isOwnerCheckLifted(target, reach, winnerOf("auth", attached));
  const { policy, origins, losses }: EffectivePolicy = { policy: {}, origins: {}, losses: [], liftsOwnerCheck };
  for (const field of Object.keys(POLICY_SETTINGS) as Setting[]) {
    const winner = winnerOf(field, attached);
    if (!winner) continue;
    Object.assign(policy, { [field]: winner.settings[field] });
    origins[field] = { policy: keyOf(winner.source), level: winner.level, enforced: winner.enforce };
    const losers = attached.filter(({ source, settings }) => source !== winner.source && settings[field] !== undefined);
    losses.push(...losers.map(({ source }) => ({ loser: keyOf(source), field, winner: keyOf(winner.source) })));
  }
  if (isAuthService(target.workload, reach)) for (const fields of [policy, origins]) delete fields.sleep;
  const identity = policy.auth?.forward?.copyHeaders;
  if (identity && policy.requestHeaders) policy.requestHeaders = without(policy.requestHeaders, identity);
  policy.signOutPaths = signOutPathsOn(target, [...reach.cluster, ...reach.local]);
  const cookies = loginCookies(target, reach);
  if (cookies.length > MAX_COOKIES) {
    return refuse("PolicyNotApplied", `The policies in reach name more than ${MAX_COOKIES} cookies to strip.`);
  }
  if (cookies.length > 0) policy.stripCookies = cookies;
  // An auth service named by a tenant's policy is the tenant's own Pod, so it must not get the cluster's login cookies.
  const wider = origins.auth?.level === "cluster" ? [] : loginCookies(target, { ...reach, local: [] });
  if (policy.auth?.forward && wider.length > 0)
    policy.auth = { forward: { ...policy.auth.forward, stripCookies: wider } };
  return { policy, origins, losses, liftsOwnerCheck };
}

/**
 * Whether a private workload may be served with no owner check. That takes a login host, `ignoreOwner`, or `none` or
 * `basic` in a policy that names it. A wider policy may just be what is left after the guarding one was deleted.
 */
function isOwnerCheckLifted(target: Target, { cluster, local }: PoliciesInReach, auth: Attached | undefined): boolean {
  if ([...cluster, ...local].some((policy) => isLoginHost(target, policy))) return true;
  if (!auth) return false;
  const namesIt = refsTo(target, auth).some(
    ({ namespace, port }) => (auth.level !== "cluster" || namespace) && (port === undefined || target.isThisPort(port)),
  );
  return auth.ignoreOwner || (namesIt && !auth.settings.auth?.forward);
}

/** Whether the workload is an auth service. It must not sleep, since Caddy's auth calls would not wake it. */
const isAuthService = (workload: Workload, { cluster, local }: PoliciesInReach): boolean =>
  [...cluster, ...local].some((policy) => isBehindAuthService(workload, policy));

/** The policy that decides a workload's `sleep`. A broken policy is returned first, since it might set `sleep`. */
export function sleepPolicyOf(workload: Workload, reach: PoliciesInReach): JudgedPolicy | undefined {
  if (isAuthService(workload, reach)) return undefined;
  const attached = attachedTo({ workload, host: "", isThisPort: () => false, isContainerPort: () => false }, reach);
  return attached.find(({ problem }) => problem) ?? winnerOf("sleep", attached);
}

/** A ref to another namespace from outside POLICY_NAMESPACE closes the workload of that name in the policy's own. */
const refsTo = ({ workload }: Target, { source, reachesOut }: JudgedPolicy): TargetRef[] =>
  (source.targets ?? []).filter(
    ({ name, namespace = workload.namespace }) =>
      name === workload.name &&
      (namespace === workload.namespace || (reachesOut && source.namespace === workload.namespace)),
  );

/** Lists the policies that apply to a host. Within each level, the one that takes precedence comes first. */
function attachedTo(target: Target, { cluster, local }: PoliciesInReach): Attached[] {
  const narrowest = (refs: readonly TargetRef[]): Level | undefined => {
    if (refs.some(({ port }) => port !== undefined && target.isThisPort(port))) return "port";
    return refs.some(({ port }) => port === undefined) ? "deployment" : undefined;
  };
  const levelOf = (policy: JudgedPolicy): Level | undefined =>
    policy.source.targets ? narrowest(refsTo(target, policy)) : "namespace";
  /** A ref with a namespace makes an exception to the other policies of POLICY_NAMESPACE, whatever their age. */
  const rankOf = (policy: JudgedPolicy): number =>
    LEVELS.indexOf(narrowest(refsTo(target, policy).filter(({ namespace }) => namespace)) ?? "cluster");
  const attach = (policy: JudgedPolicy, level: Level | undefined): Attached[] => {
    const settings = isLoginHost(target, policy) ? { ...policy.settings, auth: undefined } : policy.settings;
    return level ? [{ ...policy, settings, level }] : [];
  };
  return [
    ...cluster
      .filter(levelOf)
      .sort((a, b) => rankOf(b) - rankOf(a))
      .flatMap((policy) => attach(policy, "cluster")),
    ...local.flatMap((policy) => attach(policy, levelOf(policy))),
  ];
}

/** The first policy of the narrowest level that sets the field, stopping at a level that enforces it. */
function winnerOf(field: Setting, attached: readonly Attached[]): Attached | undefined {
  let winner: Attached | undefined;
  for (const level of LEVELS) {
    const setters = attached.filter((policy) => policy.level === level && policy.settings[field] !== undefined);
    winner = setters[0] ?? winner;
    if (winner && setters.some(({ enforce }) => enforce)) return { ...winner, enforce: true };
  }
  return winner;
}

function without(edits: HeaderEdits, names: readonly string[]): HeaderEdits {
  const free = (header: string): boolean => !names.some((name) => name.toLowerCase() === header.toLowerCase());
  return {
    set: Object.fromEntries(Object.entries(edits.set).filter(([header]) => free(header))),
    remove: edits.remove.filter(free),
  };
}

/**
 * The cookies to strip. Browsers send a login cookie to every host of its domain, so Caddy strips it wherever its
 * policy could apply, except on the way to its issuer: a workload behind the auth Service, or with its name. An auth
 * service also keeps the cookies of policies ranked below its own, which may name the same cookie.
 */
function loginCookies(target: Target, { cluster, local }: PoliciesInReach): string[] {
  const ranked = [...widestFirst(cluster), ...widestFirst(local)];
  const own = ranked.findIndex((policy) => isAuthBackend(target, policy));
  const cookies = (own === -1 ? ranked : ranked.slice(0, own))
    .filter(({ problem }) => problem?.reason !== "TooManyPolicies")
    .filter((policy) => authServiceKeyOf(policy.source) !== keyOf(target.workload))
    .flatMap(({ source }) => forwardAuthOf(source)?.stripCookies ?? []);
  return [...new Set(cookies)].sort();
}

const widestFirst = (policies: readonly JudgedPolicy[]): JudgedPolicy[] => [
  ...policies.filter(({ source }) => !source.targets),
  ...policies.filter(({ source }) => source.targets),
];
