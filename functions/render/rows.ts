/** One row for each host, with all that a Deployment or its Pod can change. Rows are the mappings of Caddy's `map`. */

import { compare, type Key, nameOf, namespaceOf } from "../model/objects.ts";
import { WAITING_REASONS } from "../model/waiting-reasons.ts";
import { type Access, admittedBy } from "../plan/policy/access.ts";
import { type Route, type RouteConfig, type Routes, textOf } from "../plan/route.ts";
import { memoizer } from "../runtime/memoize.ts";
import { COLUMNS, type Handler, literal, setVars, VARS, variable } from "./json.ts";
import { patternOf } from "./ownership.ts";

export interface Mapping {
  "@id": string;
  input: string;
  outputs: string[];
}

export interface Rows {
  /** The routes of whole hosts, sorted by host. */
  routes: Route[];
  /** The routes of path prefixes, sorted by host and path. */
  paths: Route[];
  /** The distinct route configs. A row's second output is an index into this list. */
  configs: RouteConfig[];
  /** Builds the map for some routes. Caddy compares `source` with each route's `inputOf(host)` plus its path. */
  mapOf(routes: readonly Route[], source: string, inputOf?: (host: string) => string): Handler;
}

export function rowsOf(byId: Routes, accessLog: boolean): Rows {
  const routes = [...byId.values()].sort((a, b) => compare(a.host, b.host) || compare(a.path ?? "", b.path ?? ""));
  const distinct = new Map<string, RouteConfig>();
  for (const { config } of routes) if (!distinct.has(textOf(config))) distinct.set(textOf(config), config);
  const sorted = [...distinct].sort(([a], [b]) => compare(a, b));
  const indexes = new Map(sorted.map(([text], index) => [text, String(index)]));
  const columns = columnsFor(routes, ({ config }) => indexes.get(textOf(config)) ?? "", accessLog);
  return {
    routes: routes.filter(({ path }) => !path),
    paths: routes.filter(({ path }) => path),
    configs: sorted.map(([, config]) => config),
    mapOf: (part, source, inputOf = (host) => host) => ({
      handler: "map",
      source,
      destinations: columns.map(([placeholder]) => placeholder),
      mappings: part.map(
        (route): Mapping => ({
          "@id": route.id,
          input: inputOf(route.host) + (route.path ?? ""),
          outputs: columns.map(([, outputOf]) => outputOf(route)),
        }),
      ),
    }),
  };
}

/** The columns that every request needs, by the variable that keeps each. */
export const ALWAYS_NEEDED = {
  [VARS.upstream]: COLUMNS.upstream,
  [VARS.config]: COLUMNS.config,
  [VARS.answer]: COLUMNS.answer,
  [VARS.protocol]: COLUMNS.protocol,
};

/** Follows a map of hosts, so that what depends on the index does not scan that map again. */
export const KEEP_INDEX: Handler = setVars({ [VARS.index]: COLUMNS.index });

/** The columns that follow from the index. `ids` has the config id for each of the configs. */
export const configMap = (
  configs: readonly RouteConfig[],
  ids: readonly string[],
  answerOf = ({ answer }: RouteConfig): string => answer,
): Handler => ({
  handler: "map",
  source: variable(VARS.index),
  destinations: [COLUMNS.config, COLUMNS.answer, COLUMNS.protocol, COLUMNS.waitingReason, COLUMNS.cause],
  mappings: configs.map((config, index) => {
    const { protocol = "", waitingReason, auth } = config;
    // Why a Pod cannot start is only for a visitor who has passed auth.
    const cause =
      waitingReason && (auth?.basic || auth?.forward) ? `${waitingReason}: ${WAITING_REASONS[waitingReason]}.` : "";
    return {
      input: String(index),
      outputs: [ids[index], answerOf(config), protocol, waitingReason ?? "", cause],
    };
  }),
});

/** What varies from host to host: a placeholder, and its value for each route. */
type Column = [placeholder: string, outputOf: (route: Route) => string];

/** The columns that these routes need. The upstream and the index must come first: they are read back by position. */
function columnsFor(routes: readonly Route[], indexOf: (route: Route) => string, accessLog: boolean): Column[] {
  const isNamed = ({ config, path }: Route): boolean =>
    accessLog || Boolean(config.auth?.forward ?? config.auth?.basic ?? path);
  const identity: Column[] = [
    [COLUMNS.namespace, (route) => (isNamed(route) ? namespaceOf(route.deployment) : "")],
    [COLUMNS.name, (route) => (isNamed(route) ? nameOf(route.deployment) : "")],
  ];
  return [
    [COLUMNS.upstream, ({ upstream }) => upstream],
    [COLUMNS.index, indexOf],
    ...(routes.some(isNamed) ? identity : []),
    ...(routes.some(({ access }) => access) ? [...ACCESS, originsAmong(routes)] : []),
    ...(routes.some(({ wakeToken }) => wakeToken) ? [WAKE_TOKEN] : []),
  ];
}

const WAKE_TOKEN: Column = [COLUMNS.wakeToken, ({ wakeToken = "" }) => wakeToken];

const memoized = memoizer<{ owner: string; users: string; groups: string }>();

/** If the owner is a group, it goes first in the cell of groups, and the owner's cell stays empty. */
const cellsOf = (access: Access): ReturnType<typeof memoized> =>
  memoized(access, [], () => {
    const { users, groups } = admittedBy(access);
    return {
      owner: users === access.users ? "" : literal(access.owner),
      users: patternOf(users),
      groups: patternOf(groups),
    };
  });

const ACCESS: Column[] = [
  ...(["owner", "users", "groups"] as const).map(
    (name): Column => [COLUMNS[name], ({ access }) => (access ? cellsOf(access)[name] : "")],
  ),
  [COLUMNS.audience, ({ access }) => access?.audience ?? ""],
];

/**
 * The hosts of a route's Deployment as a Content-Security-Policy lists them: `a.example.com:* b.example.com:*`. Only
 * hosts with a route count, since a host that the Deployment claimed and lost may be another tenant's. A path's host
 * counts for its target too, and is the only one in the path's own row.
 */
function originsAmong(routes: readonly Route[]): Column {
  const hosts = new Map<Key, string[]>();
  for (const { deployment, host } of routes) {
    const known = hosts.get(deployment) ?? [];
    if (!known.includes(host)) hosts.set(deployment, [...known, host]);
  }
  return [
    COLUMNS.origins,
    ({ deployment, host, path, access }) =>
      (access && (path ? [host] : hosts.get(deployment))?.map((one) => `${one}:*`).join(" ")) || "",
  ];
}
