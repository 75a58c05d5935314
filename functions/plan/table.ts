import { type Key, keyOf, type Named } from "./model.ts";
import type { Policy } from "./policy.ts";

/** What Caddy does with a request. Routes with equal handling share one chain of handlers. */
export interface Handling extends Policy {
  answer: "proxy" | "starting" | "blocked";
}

export interface Route {
  id: string;
  host: string;
  owner: Key;
  /** `ip:port`, or empty when Caddy answers by itself. */
  upstream: string;
  handling: Handling;
}

/**
 * A host that several Deployments claim and at least one wants now. Recording it in Caddy lets a pass
 * about one claimant find the others without listing every Deployment.
 */
export interface Contest {
  host: string;
  claimants: Key[];
}

/** Everything we keep in one Caddy. */
export interface Table {
  routes: readonly Route[];
  contests: readonly Contest[];
}

export const EMPTY_TABLE: Table = { routes: [], contests: [] };

export interface Change {
  action: "create" | "update" | "delete";
  route: Route;
}

/** A namespace cannot hold `_`, so the first two hyphens always delimit it and no two ids collide. */
export const routeId = ({ namespace, name }: Named): string => `k8s-${namespace.replaceAll("-", "_")}-${name}`;

export function ownerOf(id: string): Key | undefined {
  const [, namespace, name] = /^k8s-([a-z0-9_]+)-([a-z0-9.-]+)(?::[a-z0-9.-]+)?$/.exec(id) ?? [];
  return namespace && name ? keyOf({ namespace: namespace.replaceAll("_", "-"), name }) : undefined;
}

const sameRoute = (a: Route, b: Route): boolean =>
  a.host === b.host && a.upstream === b.upstream && JSON.stringify(a.handling) === JSON.stringify(b.handling);

export function diff(before: readonly Route[], after: readonly Route[]): Change[] {
  const unmatched = new Map(before.map((route) => [route.id, route]));
  const changes: Change[] = [];
  for (const route of after) {
    const old = unmatched.get(route.id);
    unmatched.delete(route.id);
    if (!old) changes.push({ action: "create", route });
    else if (old !== route && !sameRoute(old, route)) changes.push({ action: "update", route });
  }
  for (const route of unmatched.values()) changes.push({ action: "delete", route });
  return changes;
}
