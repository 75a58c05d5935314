import { type Key, keyOf, type Named } from "./model.ts";
import type { PortRef } from "./names.ts";
import { authServiceKeyOf, forwardAuthOf, type HeaderEdits, type JudgedPolicy, type Policy } from "./policy.ts";
import { type Refusal, refuse } from "./reasons.ts";

const FIELDS = ["auth", "allowCIDRs", "requestHeaders", "responseHeaders", "maxRequestBody", "startingPage"] as const;
type Field = (typeof FIELDS)[number];

const MAX_COOKIES = 32;

const LEVELS = ["cluster", "namespace", "deployment", "port"] as const;
type Level = (typeof LEVELS)[number];

/** The policies that can reach a Deployment, each list oldest first. */
export interface PoliciesInReach {
  /** Those of POLICY_NAMESPACE. */
  cluster: readonly JudgedPolicy[];
  local: readonly JudgedPolicy[];
}

export interface Origin {
  policy: Key;
  level: Level;
  enforced: boolean;
}

export interface EffectivePolicy {
  policy: Policy;
  origins: Partial<Record<Field, Origin>>;
}

/** Nothing when the Deployment has no such port. */
type IsThisPort = (ref: PortRef) => boolean | undefined;
type Attached = JudgedPolicy & { level: Level };

/** Merges the policies on one port of a Deployment. One that cannot be applied refuses the whole route. */
export function mergePolicies(
  target: Named,
  isThisPort: IsThisPort,
  reach: PoliciesInReach,
): EffectivePolicy | Refusal {
  const attached = attachedTo(target, isThisPort, reach);
  const broken = attached.find(({ problem }) => problem);
  if (broken) {
    return refuse(
      "PolicyNotApplied",
      `RoutePolicy ${keyOf(broken.source)} cannot be applied: ${broken.problem?.message}`,
    );
  }

  // Or a renamed port would shed its auth.
  const astray = [...reach.cluster, ...reach.local].find(({ source }) =>
    source.targets?.some(
      ({ name, port }) => name === target.name && port !== undefined && isThisPort(port) === undefined,
    ),
  );
  if (astray) {
    return refuse(
      "PolicyNotApplied",
      `RoutePolicy ${keyOf(astray.source)} has a sectionName that is no port of this Deployment.`,
    );
  }

  const { policy, origins }: EffectivePolicy = { policy: {}, origins: {} };
  for (const field of FIELDS) {
    const winner = winnerOf(field, attached);
    if (!winner) continue;
    Object.assign(policy, { [field]: winner.settings[field] });
    origins[field] = { policy: keyOf(winner.source), level: winner.level, enforced: winner.enforce };
  }
  const identity = policy.auth?.forward?.copyHeaders;
  if (identity && policy.requestHeaders) policy.requestHeaders = without(policy.requestHeaders, identity);
  const cookies = loginCookies(target, [...reach.cluster, ...reach.local]);
  if (cookies.length > MAX_COOKIES) {
    return refuse("PolicyNotApplied", `The policies in reach name more than ${MAX_COOKIES} cookies to strip.`);
  }
  if (cookies.length > 0) policy.stripCookies = cookies;
  // A tenant's auth service is a tenant's Pod too.
  const wider = origins.auth?.level === "cluster" ? [] : loginCookies(target, reach.cluster);
  if (policy.auth?.forward && wider.length > 0)
    policy.auth = { forward: { ...policy.auth.forward, stripCookies: wider } };
  return { policy, origins };
}

function attachedTo(target: Named, isThisPort: IsThisPort, { cluster, local }: PoliciesInReach): Attached[] {
  const levelOf = ({ source: { targets } }: JudgedPolicy): Level | undefined => {
    if (!targets) return "namespace";
    const named = targets.filter(({ name }) => name === target.name);
    if (named.some(({ port }) => port !== undefined && isThisPort(port))) return "port";
    return named.some(({ port }) => port === undefined) ? "deployment" : undefined;
  };
  return [
    ...cluster.filter(levelOf).map((policy): Attached => ({ ...policy, level: "cluster" })),
    ...local.flatMap((policy) => {
      const level = levelOf(policy);
      return level ? [{ ...policy, level }] : [];
    }),
  ];
}

/** The oldest policy of the narrowest level that sets the field, stopping at a level that enforces it. */
function winnerOf(field: Field, attached: readonly Attached[]): Attached | undefined {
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
 * Browsers send a login cookie to every host of its domain, public ones too. So it is stripped wherever its
 * policy could apply, except on the way to the Deployment that has the auth Service's name, which issues it.
 */
function loginCookies(target: Named, policies: readonly JudgedPolicy[]): string[] {
  const cookies = policies
    .filter(({ problem }) => problem?.reason !== "TooManyPolicies")
    .filter(({ source }) => authServiceKeyOf(source) !== keyOf(target))
    .flatMap(({ source }) => forwardAuthOf(source)?.stripCookies ?? []);
  return [...new Set(cookies)].sort();
}
