import { isDeepStrictEqual } from "node:util";
import { type Key, keyOf, type Named } from "../model/objects.ts";
import type { WaitingReason } from "../model/waiting-reasons.ts";
import { memoizer } from "../runtime/memoize.ts";
import type { Protocol } from "./backend.ts";
import type { Access } from "./policy/access.ts";
import type { Policy } from "./policy/policy.ts";

/** What Caddy does with a request. Routes with equal configs share one list of handlers. */
export interface RouteConfig extends Policy {
  /**
   * `hold`: there is no Pod to go to, so Caddy asks the function for one. `absent`: a path's target has no route.
   * `blocked`, `ownerless` and `unchecked` close the host: for a broken policy, no owner, or no owner check.
   */
  answer: "proxy" | "hold" | "starting" | "absent" | "blocked" | "ownerless" | "unchecked";
  /** The Deployment has an owner annotation or a share, and its policy explicitly lifts the check of them. */
  ignoresOwner?: true;
  /** It leads to a Service's cluster IP, and not to a Pod's address. */
  viaService?: true;
  /** It leads to the auth service where visitors sign in, which gets everyone's login cookie. */
  isLogin?: true;
  protocol?: Protocol;
  waitingReason?: WaitingReason;
}

/** Whether the route lets anyone through to a Pod, now or once there is one. */
export const isOpen = ({ answer }: RouteConfig): boolean => ["proxy", "hold", "starting"].includes(answer);

export interface Route {
  id: string;
  host: string;
  /** Set on the route of a path prefix. `deployment` is then the Deployment that the prefix leads to. */
  path?: string;
  deployment: Key;
  /** `ip:port`, or empty when Caddy answers by itself. */
  upstream: string;
  config: RouteConfig;
  /** Present when the config checks ownership. */
  access?: Access;
  /** Present when the config has `sleep`. */
  wakeToken?: string;
}

/** By id. */
export type Routes = ReadonlyMap<string, Route>;

export interface Change {
  action: "create" | "update" | "delete";
  route: Route;
}

/** Hyphens in the namespace become `_`, which no namespace holds, so two Deployments never get the same id. */
export const routeId = ({ namespace, name }: Named): string => `k8s-${namespace.replaceAll("-", "_")}-${name}`;

export function deploymentOf(id: string): Key | undefined {
  const [, namespace, name] = /^k8s-([a-z0-9_]+)-([a-z0-9.-]+)(?::[\w.~-]+)?$/.exec(id) ?? [];
  return namespace && name ? keyOf({ namespace: namespace.replaceAll("_", "-"), name }) : undefined;
}

/** The Deployment that holds the route's host. For a path, that can differ from the one that it leads to. */
export const holderOf = ({ id, deployment }: Route): Key => deploymentOf(id) ?? deployment;

export const placeOf = ({ host, path = "" }: Route): string => host + path;

const texts = new WeakMap<RouteConfig, string>();

/** Serialises a config once, so that configs can be compared as strings. */
export function textOf(config: RouteConfig): string {
  const text = texts.get(config) ?? texts.set(config, JSON.stringify(config)).get(config);
  return text as string;
}

/** Serialises who may enter, so that two routes with the same result admit the same visitors. */
export const guardOf = ({ config: { auth, allowCIDRs }, access }: Route): string =>
  JSON.stringify([auth ?? {}, allowCIDRs, access]);

const sameRoute = (a: Route, b: Route): boolean =>
  a === b ||
  (a.host === b.host &&
    a.deployment === b.deployment &&
    a.upstream === b.upstream &&
    a.wakeToken === b.wakeToken &&
    textOf(a.config) === textOf(b.config) &&
    isDeepStrictEqual(a.access, b.access));

const memoized = memoizer<Change[]>();

/** Each event asks whether Caddy holds the plan, so the answer is kept for as long as both stay the same. */
export const diff = (before: Routes, after: Routes): Change[] =>
  before === after ? [] : memoized(before, [after], () => changesBetween(before, after));

function changesBetween(before: Routes, after: Routes): Change[] {
  const changes: Change[] = [];
  for (const route of after.values()) {
    const old = before.get(route.id);
    if (!old || !sameRoute(old, route)) changes.push({ action: old ? "update" : "create", route });
  }
  for (const route of before.values()) if (!after.has(route.id)) changes.push({ action: "delete", route });
  return changes;
}
