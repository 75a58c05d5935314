import { addressOf } from "../model/addresses.ts";
import { WRITTEN } from "../model/annotations.ts";
import { type Key, keyOf, namespaceOf } from "../model/objects.ts";
import { type Refusal, refuse } from "../model/reasons.ts";
import type { Claim } from "./claims.ts";
import { belongsToPolicy } from "./home.ts";
import { closedAsUnchecked } from "./hosts.ts";
import { closingRejectedPaths, leadingNowhere, pathRoutesOf, withPaths } from "./paths.ts";
import type { Plan } from "./plan.ts";
import { withoutEnded } from "./policy/access.ts";
import { type HostResult, type Result, refuseHosts, routesOf } from "./result.ts";
import { holderOf, isOpen, type Route, type RouteConfig, type Routes } from "./route.ts";
import { type ClusterState, unreadable } from "./state.ts";

/** What the operator's own Caddy config leaves to us. */
export interface OperatorHosts {
  /** Hosts that the operator's routes name exactly. */
  reserved: ReadonlySet<string>;
  /** Those of them, such as `whoami.{env.DOMAIN}`, whose value only Caddy knows. */
  withPlaceholders: readonly string[];
  /** One entry per way into our route: the host patterns of each matcher that a request passes on that way. */
  entrances: ReadonlyArray<ReadonlyArray<readonly string[]>>;
}

export const NO_OPERATOR_HOSTS: OperatorHosts = { reserved: new Set(), withPlaceholders: [], entrances: [[]] };

/** As in Caddy, `*` stands for one label. A placeholder's value is unknown here, so it may match. */
function matches(pattern: string, host: string): boolean {
  if (pattern.includes("{")) return true;
  const [wanted, labels] = [pattern.split("."), host.split(".")];
  return wanted.length === labels.length && wanted.every((label, index) => label === "*" || label === labels[index]);
}

/** A pattern that starts with a placeholder could be any host, so it reserves none here. Caddy checks it on each request. */
function mayStandFor(pattern: string, host: string): boolean {
  const [first = "", ...parts] = pattern.split(/\{[^}]*\}/);
  return first.includes(".") && host.startsWith(first) && host.endsWith(parts.at(-1) ?? "");
}

const leavesAllHosts = ({ reserved, withPlaceholders, entrances }: OperatorHosts, holders: Plan["holders"]): boolean =>
  withPlaceholders.length === 0 &&
  ![...reserved].some((host) => holders.has(host)) &&
  entrances.some((matchers) => matchers.length === 0);

export function operatorRefusal(
  host: string,
  { reserved, withPlaceholders, entrances }: OperatorHosts,
): Refusal | undefined {
  if (reserved.has(host)) return refuse("HostReserved", `${host} is served by Caddy's own config.`);
  const pattern = withPlaceholders.find((one) => mayStandFor(one, host));
  if (pattern) return refuse("HostReserved", `${host} may be ${pattern} in Caddy's own config.`);
  const admits = (patterns: readonly string[]): boolean => patterns.some((pattern) => matches(pattern, host));
  if (entrances.some((matchers) => matchers.every(admits))) return undefined;
  return refuse("HostNotCovered", `No Caddy site that invokes caddy-router covers ${host}.`);
}

/** What one Caddy replica holds now. */
export interface Served {
  routes: Routes;
  operatorHosts: OperatorHosts;
}

/** What one Caddy replica should hold. */
export interface FittedPlan {
  routes: Routes;
  results: readonly Result[];
}

/**
 * Fits the one plan to one replica. It leaves out the operator's hosts and the routes that this Caddy has rejected,
 * and it keeps the routes that the plan cannot speak for because a read failed.
 */
export const fit = (plan: Plan, served: Served): FittedPlan => completeFit(plan, fitHosts(plan, served), served);

type RejectionOf = (route: Route) => Refusal | undefined;

/** The first step, which settles each host. */
export function fitHosts(
  { state, results, holders }: Plan,
  served: Served,
  rejectionOf?: RejectionOf,
): readonly Result[] {
  // A Caddy mostly takes the plan as it is, and a visit to each of 10,000 workloads would delay every change.
  if (state.failures.length === 0 && !rejectionOf && leavesAllHosts(served.operatorHosts, holders)) return results;
  const isHidden = hiddenIn(state);
  const kept = hiddenRoutes(state, served).filter((route) => isHidden(holderOf(route)));
  const keptByHost = new Map(kept.map((route) => [route.host, route]));
  const holderMayBeHidden = state.failures.some(({ part, forbidden }) => part === "workloads" && !forbidden);

  const obstacleTo = ({ claim, route }: HostResult): Refusal | undefined =>
    operatorRefusal(claim.host, served.operatorHosts) ??
    takenBy(keptByHost.get(claim.host)) ??
    (holderMayBeHidden && !served.routes.has(claim.id) ? lostBefore(claim) : undefined) ??
    (route && rejectionOf?.(route));
  return results.map((result) => withServedAuth(refuseHosts(result, obstacleTo), served.routes));
}

/** The second step, which adds the paths, the home pages and the routes that are kept. */
export function completeFit(
  { state, incomplete, homes }: Plan,
  fitted: readonly Result[],
  served: Served,
  rejectionOf?: RejectionOf,
): FittedPlan {
  const [ofHosts, planned] = [routesOf(fitted), withPaths(fitted)];
  const results = rejectionOf ? planned.map((result) => closingRejectedPaths(result, rejectionOf)) : planned;
  // Paths that lead nowhere, and home pages, must not make an empty Caddy ready.
  const paths = planned === fitted || (incomplete && ofHosts.size === 0) ? [] : results.flatMap(pathRoutesOf);
  const ofHomes = [...homes.values()].filter(
    ({ id, host }) =>
      !operatorRefusal(host, served.operatorHosts) && (!incomplete || ofHosts.size > 0 || served.routes.has(id)),
  );
  const more = [...[...paths, ...ofHomes].filter((route) => !rejectionOf?.(route)), ...hiddenRoutes(state, served)];
  if (more.length === 0) return { routes: ofHosts, results };
  const routes = new Map(ofHosts);
  for (const route of more) routes.set(route.id, route);
  return { routes, results };
}

function hiddenIn(state: ClusterState): (workload: Key) => boolean {
  const lacksWorkloads = unreadable(state, "workloads");
  return (key) => lacksWorkloads(namespaceOf(key));
}

const isUnchecked = (config: RouteConfig): boolean =>
  isOpen(config) && !config.auth?.forward?.ownership && !config.ignoresOwner;

/**
 * A workload in a namespace that cannot be read keeps its routes, except one whose address now belongs to another namespace's Pod. If it is known
 * to have gained an owner that those routes do not check, they close, and a share that is known to have ended ends.
 */
function hiddenRoutes(state: ClusterState, served: Served): Route[] {
  if (state.failures.length === 0) return [];
  const isHidden = hiddenIn(state);
  const privateOnes = new Map(state.workloads.filter(({ isPrivate }) => isPrivate).map((one) => [keyOf(one), one]));
  return [...served.routes.values()].flatMap((route) => {
    const namespace = namespaceOf(route.workload);
    if (
      belongsToPolicy(route) ||
      ![route.workload, holderOf(route)].some(isHidden) ||
      operatorRefusal(route.host, served.operatorHosts)
    )
      return [];
    const known = privateOnes.get(route.workload);
    if (known && isUnchecked(route.config)) return { ...leadingNowhere(route), config: { answer: "unchecked" } };
    const tenant = state.podAt.get(addressOf(route.upstream))?.namespace ?? namespace;
    if (tenant === namespace)
      return known && route.access ? { ...route, access: withoutEnded(route.access, known, state.now) } : route;
    return route.path ? leadingNowhere(route) : [];
  });
}

const takenBy = (route: Route | undefined): Refusal | undefined =>
  route && refuse("HostConflict", `${route.host} belongs to ${route.workload}.`);

/** A workload whose status says that it lost its host does not get it now: the winner may be in the unreadable namespace. */
const lostBefore = ({ host, workload: { annotations } }: Claim): Refusal | undefined =>
  annotations[WRITTEN.reason] === "HostConflict" && !annotations[WRITTEN.url]
    ? refuse("HostConflict", `${host} may belong to a workload in a namespace that cannot be read.`)
    : undefined;

/**
 * While policies cannot be read, a route keeps its config for as long as its address is right. Its owner may change, and
 * one that gains an owner which that config does not check is closed.
 */
function withServedAuth(result: Result, served: Routes): Result {
  if (!result.hosts.some(({ withheld }) => withheld)) return result;
  const hosts = result.hosts.map((host): HostResult => {
    const { claim, withheld, prefixes } = host;
    const old = served.get(claim.id);
    if (!withheld || old?.host !== claim.host || (old.access && !withheld.access)) return host;
    const ownership = old.config.auth?.forward?.ownership;
    if (claim.workload.isPrivate && isUnchecked(old.config)) return { ...closedAsUnchecked(claim), prefixes };
    const route = ownership ? { ...old, access: withheld.access?.(ownership.allowPublic) } : old;
    if (route.upstream === "") return { ...host, route };
    return route.upstream === withheld.upstream ? { claim, route, prefixes } : host;
  });
  return { ...result, hosts };
}
