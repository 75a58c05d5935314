import { type CaddyRoute, ROUTE_ID, type Server } from "../render/json.ts";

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
