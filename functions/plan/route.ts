import { isDeepStrictEqual } from "node:util";
import { type Key, keyOf, type Named, nameOf, namespaceOf, referenceOf } from "../model/objects.ts";
import type { WaitingReason } from "../model/waiting-reasons.ts";
import { causeOf } from "../model/waiting-reasons.ts";
import { sha256 } from "../runtime/hash.ts";
import { memoizer } from "../runtime/memoize.ts";
import type { Protocol } from "./backend.ts";
import type { Access } from "./policy/access.ts";
import type { Policy } from "./policy/policy.ts";

/** The part of a route's config that follows from its workload and Pod, and not from its policies. */
export interface HostState {
  /**
   * `hold`: there is no Pod to go to, so Caddy asks the function for one. `home`: Caddy asks it for the home page.
   * `absent` and `absentPath`: nothing runs at a host that has paths, or at a path. `wrongPort`: the Pod has no port of that name.
   * `blocked`, `ownerless` and `unchecked` close the host: for a broken policy, no owner, or no owner check.
   */
  answer:
    | "proxy"
    | "hold"
    | "home"
    | "starting"
    | "absent"
    | "absentPath"
    | "wrongPort"
    | "blocked"
    | "ownerless"
    | "unchecked";
  /** The workload has an owner annotation or a share, and its policy explicitly lifts the check of them. */
  ignoresOwner?: true;
  /** It leads to a Service's cluster IP, and not to a Pod's address. */
  viaService?: true;
  /** It leads to the auth service where visitors sign in, which gets everyone's login cookie. */
  isLogin?: true;
  protocol?: Protocol;
  waitingReason?: WaitingReason;
}

/** What Caddy does with a request. Routes with equal policies share one list of handlers. */
export type RouteConfig = HostState & Policy;

export const joinConfig = ({ answer, ...state }: HostState, policy: Policy): RouteConfig => ({
  answer,
  ...policy,
  ...state,
});

export function splitConfig(config: RouteConfig): { state: HostState; policy: Policy } {
  const { answer, protocol, waitingReason, viaService, isLogin, ignoresOwner, ...policy } = config;
  return { state: { answer, protocol, waitingReason, viaService, isLogin, ignoresOwner }, policy };
}

/** Whether the route lets anyone through to a Pod, now or once there is one. */
export const isOpen = ({ answer }: RouteConfig): boolean => ["proxy", "hold", "starting"].includes(answer);

/** Why the Pod cannot start, in the words of a page. Only a visitor who has passed auth is told. */
export const causeFor = ({ waitingReason, auth }: RouteConfig): string =>
  waitingReason && (auth?.basic || auth?.forward) ? causeOf(waitingReason) : "";

export interface Route {
  id: string;
  host: string;
  /** Set on the route of a path prefix. `workload` is then the workload that the prefix leads to. */
  path?: string;
  workload: Key;
  /** `ip:port`, or empty when Caddy answers by itself. */
  upstream: string;
  config: RouteConfig;
  /** Present when the config checks ownership. */
  access?: Access;
  /** What Caddy shows the function. Present when the config has `sleep`, and for a home page. */
  token?: string;
}

/** By id. */
export type Routes = ReadonlyMap<string, Route>;

export interface Change {
  action: "create" | "update" | "delete";
  route: Route;
}

/** Hyphens in the namespace become `_`, which no namespace holds, so two workloads never get the same id. */
export const routeId = (workload: Named): string =>
  `k8s-${workload.namespace.replaceAll("-", "_")}-${referenceOf(workload).replace("/", "_")}`;

export const mainIdOf = (key: Key): string => routeId({ namespace: namespaceOf(key), name: nameOf(key) });

/** `hostId` is the id of the host's own route. */
export const pathIdOf = (hostId: string, path: string): string =>
  `${hostId}${hostId.includes(":") ? "" : ":"}${path.replaceAll("/", "~")}`;

export function workloadOf(id: string): Key | undefined {
  const [, namespace, name] =
    /^k8s-([a-z0-9_]+)-((?:statefulset_|routepolicy_)?[a-z0-9.-]+)(?::[\w.~-]+)?$/.exec(id) ?? [];
  return namespace && name
    ? keyOf({ namespace: namespace.replaceAll("_", "-"), name: name.replace("_", "/") })
    : undefined;
}

/** The workload that holds the route's host. For a path, that can differ from the one that it leads to. */
export const holderOf = ({ id, workload }: Route): Key => workloadOf(id) ?? workload;

export const placeOf = ({ host, path = "" }: Route): string => host + path;

const digests = new WeakMap<RouteConfig, string>();

/** Equal configs have equal digests. Their JSON would do, but each route would then keep a copy of its policies. */
export function digestOf(config: RouteConfig): string {
  const known = digests.get(config);
  if (known) return known;
  const digest = sha256(JSON.stringify(config));
  digests.set(config, digest);
  return digest;
}

const memoizedConfigs = memoizer<Map<string, RouteConfig>>();

/** The distinct configs of these routes, by digest. */
export const configsIn = (routes: Routes): ReadonlyMap<string, RouteConfig> =>
  memoizedConfigs(routes, [], () => {
    const configs = new Map<string, RouteConfig>();
    for (const { config } of routes.values()) configs.set(digestOf(config), config);
    return configs;
  });

/** Serialises who may enter, so that two routes with the same result admit the same visitors. */
export const guardOf = ({ config: { auth, allowCIDRs }, access }: Route): string =>
  JSON.stringify([auth ?? {}, allowCIDRs, access]);

const sameRoute = (a: Route, b: Route): boolean =>
  a === b ||
  (a.host === b.host &&
    a.workload === b.workload &&
    a.upstream === b.upstream &&
    a.token === b.token &&
    digestOf(a.config) === digestOf(b.config) &&
    isDeepStrictEqual(a.access, b.access));

/** Both keys are weak, or a replica that is down would keep its routes and, through them, those of every later plan. */
const diffs = new WeakMap<Routes, WeakMap<Routes, Change[]>>();

/** Each event asks whether Caddy holds the plan, so the answer is kept for as long as both exist. */
export function diff(before: Routes, after: Routes): Change[] {
  if (before === after) return [];
  const known = diffs.get(before) ?? new WeakMap<Routes, Change[]>();
  const changes = known.get(after) ?? changesBetween(before, after);
  diffs.set(before, known.set(after, changes));
  return changes;
}

function changesBetween(before: Routes, after: Routes): Change[] {
  const changes: Change[] = [];
  let kept = 0;
  for (const [id, route] of after) {
    const old = before.get(id);
    if (old) kept++;
    if (!old || !sameRoute(old, route)) changes.push({ action: old ? "update" : "create", route });
  }
  for (const [id, route] of kept < before.size ? before : [])
    if (!after.has(id)) changes.push({ action: "delete", route });
  return changes;
}
