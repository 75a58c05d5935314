import type { PortRef } from "../model/names.ts";
import type { Deployment, Pod } from "../model/objects.ts";
import type { Refusal } from "../model/reasons.ts";
import type { Claim } from "./claims.ts";
import type { Role } from "./installations.ts";
import type { Prefix } from "./paths.ts";
import type { Access } from "./policy/access.ts";
import type { EffectivePolicy } from "./policy/merge.ts";
import type { Route } from "./route.ts";
import type { SleepRule } from "./sleep.ts";

/** What becomes of one claim on a host. */
export interface HostResult {
  claim: Claim;
  route?: Route;
  /** Why the host does not reach a Pod. It may still have a route that says so. */
  refusal?: Refusal;
  effective?: EffectivePolicy;
  /** Mistakes that the route has survived. */
  problems?: readonly Refusal[];
  /** Set in place of a route while policies cannot be read: what the route would have. */
  withheld?: { upstream: string; access?(allowPublic: boolean): Access };
  /** Those that lead elsewhere, for as long as the Deployment holds this host, with or without a route of its own. */
  prefixes?: readonly Prefix[];
}

/** What becomes of one prefix on one host. It has a route even if it leads nowhere. */
export interface PathResult extends HostResult {
  route: Route;
  /** Absent unless it exists and agrees. */
  target: Result | undefined;
}

/** What one Deployment gets, and why. */
export interface Result {
  deployment: Deployment;
  role: Role;
  /** The other installations that select it too. */
  rivals: readonly string[];
  /** The main host's first. */
  hosts: readonly HostResult[];
  /** What was refused before it became a claim. */
  refusals: readonly Refusal[];
  pods: readonly Pod[];
  /** Absent if it cannot be read. */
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

/** Why there is no live route, then why further hosts have none, then any other mistake. Typos hide none of those. */
export function refusalsOf({ hosts, refusals }: Result): Refusal[] {
  const all = new Set([
    ...hosts.flatMap(({ refusal }) => refusal ?? []),
    ...refusals,
    ...hosts.flatMap(({ problems }) => problems ?? []),
  ]);
  const isTypo = ({ reason }: Refusal): number => Number(reason === "UnknownAnnotation");
  return [...all].sort((a, b) => isTypo(a) - isTypo(b));
}

/** The hosts that are closed because the Deployment has an owner or a share that no policy checks. */
export const uncheckedHostsOf = ({ hosts }: Result): string[] =>
  hosts.filter(({ refusal }) => refusal?.reason === "OwnerNotChecked").map(({ claim }) => claim.host);

export function routesOf(results: readonly Result[]): Map<string, Route> {
  const routes = new Map<string, Route>();
  for (const { hosts } of results) for (const { route } of hosts) if (route) routes.set(route.id, route);
  return routes;
}

/**
 * Takes away the routes that meet an obstacle, and returns the same result if none does. Whoever may not have the
 * main host gets no further ones, which would pass for the holder's.
 */
export function refuseHosts(result: Result, obstacleTo: (host: HostResult) => Refusal | undefined): Result {
  const wantsRoute = ({ route, withheld, prefixes }: HostResult): boolean =>
    (route ?? withheld ?? prefixes) !== undefined;
  const obstacles = result.hosts.map((host) => (wantsRoute(host) ? obstacleTo(host) : undefined));
  if (!obstacles.some(Boolean)) return result;
  const hosts = result.hosts.map((host, index): HostResult => {
    const refusal = wantsRoute(host) && (obstacles[0] ?? obstacles[index]);
    return refusal ? { claim: host.claim, refusal } : host;
  });
  return { ...result, hosts };
}
