import { type Key, keyOf, type Workload } from "../../model/objects.ts";
import { type Refusal, refuse } from "../../model/reasons.ts";
import { type HeaderEdits, POLICY_SETTINGS, type Setting } from "./fields.ts";
import { homeUrlOn, isAuthBackend, isBehindAuthService, isLoginHost, signOutPathsOn, type Target } from "./login.ts";
import { authServiceKeyOf, forwardAuthOf, type JudgedPolicy, type Policy } from "./policy.ts";
import { type Attached, attachedTo, type Level, type PoliciesInReach, refsTo, winnerOf } from "./precedence.ts";

const MAX_COOKIES = 32;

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
    refsTo(target, policy, reach).some(({ port }) => port !== undefined && target.isThisPort(port) === undefined),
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
  policy.homeUrl = homeUrlOn(target, reach.cluster);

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
function isOwnerCheckLifted(target: Target, reach: PoliciesInReach, auth: Attached | undefined): boolean {
  if ([...reach.cluster, ...reach.local].some((policy) => isLoginHost(target, policy))) return true;
  if (!auth) return false;
  const namesIt = refsTo(target, auth, reach).some(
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

export const isNarrowed = ({ source }: JudgedPolicy): boolean =>
  Boolean(source.targets ?? source.selector ?? source.namespaceSelector);

const widestFirst = (policies: readonly JudgedPolicy[]): JudgedPolicy[] => [
  ...policies.filter((policy) => !isNarrowed(policy)),
  ...policies.filter(isNarrowed),
];
