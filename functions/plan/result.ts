import type { PortRef } from "../model/names.ts";
import { keyOf, type Pod, type Workload } from "../model/objects.ts";
import type { Refusal } from "../model/reasons.ts";
import { memoizer } from "../runtime/memoize.ts";
import type { Claim } from "./claims.ts";
import type { Role } from "./installations.ts";
import type { Prefix } from "./paths.ts";
import type { Access } from "./policy/access.ts";
import type { EffectivePolicy } from "./policy/merge.ts";
import type { Policy } from "./policy/policy.ts";
import type { Share } from "./policy/share.ts";
import type { Route, RouteConfig, Routes } from "./route.ts";
import type { SleepRule } from "./sleep.ts";

/** Who may enter a host under `ownership`, whether or not it has a route now. */
export interface Guard {
  policy: Policy;
  access: Access;
  /** The entries that `access` comes from. */
  shares: readonly Share[];
}

/** What becomes of one claim on a host. */
export interface HostResult {
  claim: Claim;
  route?: Route;
  /** Why the host does not reach a Pod. It may still have a route that says so. */
  refusal?: Refusal;
  effective?: EffectivePolicy;
  guard?: Guard;
  /** Mistakes that are reported, but do not remove the route. */
  problems?: readonly Refusal[];
  /** Set in place of a route while policies cannot be read: what the route would have. */
  withheld?: { upstream: string; access?(allowPublic: boolean): Access };
  /** The path prefixes on this host. They apply while the workload holds the host, even if it has no route itself. */
  prefixes?: readonly Prefix[];
}

/** What becomes of one prefix on one host. It has a route even if it leads nowhere. */
export interface PathResult extends HostResult {
  route: Route;
  /** Absent unless the target workload exists and allows this path. */
  target: Result | undefined;
}

/** What one workload gets, and why. */
export interface Result {
  workload: Workload;
  role: Role;
  /** The other installations that select it too. */
  rivals: readonly string[];
  /** The main host comes first. */
  hosts: readonly HostResult[];
  /** Problems that belong to no entry of `hosts`, such as an invalid host or a misspelt annotation. */
  refusals: readonly Refusal[];
  pods: readonly Pod[];
  /** Absent if the port annotation cannot be parsed. */
  mainPort?: PortRef;
  paths?: readonly PathResult[];
  /** In service mode, the cluster IP that its hosts lead to while a Pod is Ready. */
  via?: string;
  /** What its policy says of sleep. `unknown` while a policy is broken or cannot be read. */
  sleep?: SleepRule | "unknown";
}

/** The main host's route, if it reaches a Pod. */
export const liveRoute = ({ hosts: [main] }: Result): Route | undefined =>
  main?.route?.upstream ? main.route : undefined;

/** All of a workload's problems: the main host's, then other hosts', then the rest. Unknown annotations come last. */
export function refusalsOf({ hosts, refusals }: Result): Refusal[] {
  const all = new Set([
    ...hosts.flatMap(({ refusal }) => refusal ?? []),
    ...refusals,
    ...hosts.flatMap(({ problems }) => problems ?? []),
  ]);
  const isTypo = ({ reason }: Refusal): number => Number(reason === "UnknownAnnotation");
  return [...all].sort((a, b) => isTypo(a) - isTypo(b));
}

/** The hosts that are closed because the workload has an owner or a share that no policy checks. */
export const uncheckedHostsOf = ({ hosts }: Result): string[] =>
  hosts.filter(({ refusal }) => refusal?.reason === "OwnerNotChecked").map(({ claim }) => claim.host);

const memoized = memoizer<Routes>();

/** The routes of whole hosts. The planner and each replica ask this of the same results. */
export const routesOf = (results: readonly Result[]): Routes =>
  memoized(results, [], () => {
    const routes = new Map<string, Route>();
    for (const { hosts } of results) for (const { route } of hosts) if (route) routes.set(route.id, route);
    return routes;
  });

const wantsRoute = ({ route, withheld, prefixes }: HostResult): boolean =>
  (route ?? withheld ?? prefixes) !== undefined;

export const routeFor = ({ id, host, workload }: Claim, upstream: string, config: RouteConfig): Route => ({
  id,
  host,
  workload: keyOf(workload),
  upstream,
  config,
});

/** A host that answers 503. */
export const closed = (claim: Claim, answer: RouteConfig["answer"], refusal: Refusal): HostResult => ({
  claim,
  route: routeFor(claim, "", { answer }),
  refusal,
});

/** The same hosts lost in the same way give the same object as last time, so that its paths and rows need not be made again. */
const [memoizedClosed, memoizedRefused] = [memoizer<Result>(), memoizer<Result>()];

/** Returns the same object if no host must close. */
export function closeHosts(result: Result, mustClose: (host: HostResult) => boolean, refusal: Refusal): Result {
  if (!result.hosts.some(mustClose)) return result;
  const close = ({ claim, prefixes, guard }: HostResult): HostResult => ({
    ...closed(claim, "blocked", refusal),
    prefixes,
    guard,
  });
  return memoizedClosed(result, [refusal, ...result.hosts.map(mustClose)], () => ({
    ...result,
    hosts: result.hosts.map((host) => (mustClose(host) ? close(host) : host)),
  }));
}

/**
 * Removes the routes that meet an obstacle, and returns the same object if none does. A workload that loses its main
 * host loses its other hosts too, since visitors would take them for those of the main host's holder.
 */
export function refuseHosts(result: Result, obstacleTo: (host: HostResult) => Refusal | undefined): Result {
  if (!result.hosts.some((host) => wantsRoute(host) && obstacleTo(host))) return result;
  const obstacles = result.hosts.map((host) => (wantsRoute(host) ? obstacleTo(host) : undefined));
  const refused = (host: HostResult, index: number): HostResult => {
    const refusal = wantsRoute(host) && (obstacles[0] ?? obstacles[index]);
    return refusal ? { claim: host.claim, refusal, guard: host.guard } : host;
  };
  const messages = obstacles.map((obstacle) => obstacle?.message);
  return memoizedRefused(result, messages, () => ({ ...result, hosts: result.hosts.map(refused) }));
}
