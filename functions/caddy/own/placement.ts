import type { OperatorHosts } from "../../plan/fit.ts";
import { type CaddyRoute, type Matcher, ROUTE_ID, type Server } from "../../render/json.ts";

/** One request to the Admin API, with a path below the server's. */
export interface Edit {
  path: string;
  value: unknown;
}

/** Where our route belongs in one server: first in `routes`, or in the named route if the operator made one. */
export interface Placement {
  named: boolean;
  /** Our route, wherever it is. */
  ours: CaddyRoute | undefined;
  inPlace: boolean;
  /** The edit that puts this route in place, or with none, takes ours out. */
  edit(route: CaddyRoute | undefined): Edit;
}

const isOurs = (route: CaddyRoute): boolean => route["@id"] === ROUTE_ID;

export const operatorRoutes = (server: Server): CaddyRoute[] => (server.routes ?? []).filter((route) => !isOurs(route));

export function placementIn(server: Server): Placement {
  const slot = server.named_routes?.[ROUTE_ID];
  const position = server.routes?.findIndex(isOurs) ?? -1;
  const listed = server.routes?.[position];
  const others = operatorRoutes(server);
  if (!slot) {
    return {
      named: false,
      ours: listed,
      inPlace: position === 0,
      edit: (route) =>
        route && position === 0
          ? { path: "/routes/0", value: route }
          : { path: "", value: { ...server, routes: route ? [route, ...others] : others } },
    };
  }
  return {
    named: true,
    ours: isOurs(slot) ? slot : listed,
    inPlace: isOurs(slot) && !listed,
    // The operator's `invoke` needs the name to exist, so taking ours out leaves an empty route.
    edit: (route = {}) =>
      listed
        ? {
            path: "",
            value: { ...server, routes: others, named_routes: { ...server.named_routes, [ROUTE_ID]: route } },
          }
        : { path: `/named_routes/${ROUTE_ID}`, value: route },
  };
}

/** Lower-cases a host, but not the placeholders in it, whose names are case-sensitive. */
const lowerCased = (host: string): string =>
  host.replace(/\{[^}]*\}|[^{]+/g, (part) => (part[0] === "{" ? part : part.toLowerCase()));

/** Finds the hosts that the operator's routes claim. `redirected` are the hosts of other servers for which Caddy adds a redirect to this one. */
export function operatorHostsOf(server: Server, redirected: readonly string[]): OperatorHosts {
  const { [ROUTE_ID]: slot, ...named } = server.named_routes ?? {};
  const reserved = new Set(redirected.map(lowerCased));
  const entrances: string[][][] = [];

  /** Returns whether the route leads to ours. The hosts of such a route are ours to serve, so they are not reserved. */
  const visit = (route: CaddyRoute, gates: string[][], invoked: string[]): boolean => {
    const sets = route.match ?? [];
    const hosts = sets.flatMap(({ host }) => host ?? []).map(lowerCased);
    const passed = sets.length > 0 && sets.every(({ host }) => host) ? [...gates, hosts] : gates;
    const ways = (route.handle ?? []).flatMap(({ handler, name, routes }): boolean[] => {
      if (handler !== "invoke") return (routes ?? []).map((inner) => visit(inner, passed, invoked));
      if (name === ROUTE_ID) return [entrances.push(passed) > 0];
      const target = invoked.includes(String(name)) ? undefined : named[String(name)];
      return target ? [visit(target, passed, [...invoked, String(name)])] : [];
    });
    const leadsToUs = ways.includes(true);
    for (const host of [...(leadsToUs ? [] : hosts), ...hostsBelow(route)]) reserved.add(host);
    return leadsToUs;
  };

  for (const route of operatorRoutes(server)) visit(route, [], []);
  const withPlaceholders = [...reserved].filter((host) => /\{(env|file|system)\./.test(host) && !host.includes("*"));
  return { reserved, withPlaceholders, entrances: slot ? entrances : [[]] };
}

/** Hosts that a route names where `visit` does not go: in `not` matchers, and in handlers' response or error routes. */
function hostsBelow({ match = [], handle = [] }: CaddyRoute): string[] {
  const search = (value: unknown): string[] => {
    if (typeof value !== "object" || value === null) return [];
    const { match: sets, not } = value as { match?: unknown; not?: unknown };
    const matchers = [sets, not].flatMap((list): Matcher[] => (Array.isArray(list) ? list : []));
    return [...matchers.flatMap((matcher) => matcher?.host ?? []), ...Object.values(value).flatMap(search)];
  };
  return search([match, handle.map(({ routes: _, ...rest }) => rest)]).map((host) => lowerCased(String(host)));
}
