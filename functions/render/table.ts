/** The routes of the host table, a second Caddy that answers the proxy's lookups. */
import type { Policy } from "../plan/policy/policy.ts";
import { configsIn, type RouteConfig, type Routes, splitConfig } from "../plan/route.ts";
import { canGoStale, type ResyncDue } from "../plan/staleness.ts";
import { memoizer } from "../runtime/memoize.ts";
import {
  always,
  type CaddyRoute,
  COLUMNS,
  type Handler,
  type Matcher,
  noneOf,
  ROUTE_ID,
  setVars,
  sortsBefore,
  split,
  VARS,
  varIs,
  variable,
  varMatches,
  when,
} from "./json.ts";
import { configIdOf, type LookupOptions, PATH_HEADER, ROW_HEADERS } from "./lookup.ts";
import { renderMetadata } from "./metadata.ts";
import { findPathRow } from "./paths.ts";
import { configMap, JOINED_CELLS, mapOf, type Row, rowsOf } from "./rows.ts";
import { ANSWER_BY_TIME, answerByTime, askWhenOverdue } from "./staleness.ts";

/** Callers reach the table's Admin API under `adminPath`, on the proxy's port that checks the token. */
export const TABLE = { container: "host-table", server: "table", adminPath: "/table" } as const;

/** Rows per map. A request scans one map for each column that it reads, and runs a matcher for each earlier map. */
const PART_SIZE = 500;

const HOST = "{http.request.hostport}";
/** The host is copied to this variable, which Caddy reads much faster than a placeholder. The host's part empties it. */
const HOST_VARIABLE = "wanted";

/** Caddy lower-cases only single labels, and a host may have any number of those. */
const LOWER_CASE: CaddyRoute = when(varMatches(HOST, "[A-Z]"), {
  handler: "headers",
  request: {
    replace: { Host: [..."abcdefghijklmnopqrstuvwxyz"].map((replace) => ({ search: replace.toUpperCase(), replace })) },
  },
});

/** The status is 404 for a host without a row. The row's headers are still sent, to show that the table is filled. */
const STATUS: Handler = {
  handler: "map",
  source: variable(VARS.index),
  destinations: ["{caddy_router_status}"],
  mappings: [{ input: "", outputs: ["404"] }],
  defaults: ["204"],
};

const KEEP_CELLS: Handler = setVars({ [VARS.cells]: JOINED_CELLS });

const ANSWER: Handler = {
  handler: "static_response",
  status_code: "{caddy_router_status}",
  headers: ROW_HEADERS,
};

/** Matches the hosts that sort before this one. A CEL expression would say it better, but is slow to load. */
const hostBefore = (bound: string): Matcher => varMatches(HOST_VARIABLE, `^${sortsBefore(bound)}`);

const memoized = memoizer<Map<string, Policy>>();
/** The proxy always has the handlers for a host without a policy, so that a first workload causes no reload. */
const NO_POLICY: RouteConfig = { answer: "proxy" };

/** What the proxy needs in order to serve these routes, by config id. */
export const policiesOf = (routes: Routes, options: LookupOptions): ReadonlyMap<string, Policy> =>
  memoized(routes, [options], () => {
    const configs = [NO_POLICY, ...configsIn(routes).values()];
    return new Map(configs.map((config) => [configIdOf(config, options), splitConfig(config).policy]));
  });

/** All that a table is rendered from. */
interface TableContent {
  routes: Routes;
  revision: string;
  resyncDue: ResyncDue;
}

export function renderTable({ routes, revision, resyncDue }: TableContent, options: LookupOptions): CaddyRoute[] {
  const { staleAfter, functionUrl } = options;
  const rows = rowsOf(routes, options.accessLog);
  const { hosts, configs } = rows;
  const states = configs.map((config) => [configIdOf(config, options), splitConfig(config).state] as const);
  const ids = states.map(([id]) => id);
  const parts = split(hosts, Math.max(1, Math.ceil(hosts.length / PART_SIZE)));
  const byTime = staleAfter === undefined ? [] : [answerByTime(resyncDue, staleAfter)];
  const answerOf = (config: RouteConfig): string =>
    byTime.length > 0 && canGoStale(config) ? ANSWER_BY_TIME : config.answer;
  const head = [
    // The metadata stays first: a write is guarded by the revision's ETag, which includes its path in the config.
    renderMetadata({ revision, states, resyncDue }),
    ...(functionUrl ? [askWhenOverdue(resyncDue, staleAfter, functionUrl)] : []),
    LOWER_CASE,
    always(setVars({ [HOST_VARIABLE]: HOST }), configMap(configs, ids, answerOf), ...byTime, STATUS),
    ...findPathRow(rows, { host: HOST, path: `{http.request.header.${PATH_HEADER}}` }),
  ];
  return [
    ...head.map((route, index) => ({ "@id": `${ROUTE_ID}:${index}`, ...route })),
    ...renderParts(parts, options),
    // Caddy tries maps in order, so only a row that has a long text pays for searching those.
    { "@id": `${ROUTE_ID}:answer`, ...always(...rows.defineCells(), KEEP_CELLS, ANSWER) },
  ];
}

const memoizedSlots = memoizer<object[]>();
const memoizedPart = memoizer<CaddyRoute>();

/** A part that has not changed stays the same object, so that its JSON text can be kept too. */
function renderParts(parts: readonly Row[][], options: LookupOptions): CaddyRoute[] {
  const slots = memoizedSlots(options, [parts.length], () => parts.map(() => ({})));
  return slots.map((slot, index) => {
    const [rows = [], nextHost] = [parts[index], parts[index + 1]?.[0]?.host];
    return memoizedPart(slot, [nextHost, ...rows], () => ({
      "@id": `${ROUTE_ID}:part-${index}`,
      ...when(
        noneOf(varIs(HOST_VARIABLE, ""), ...(nextHost ? [noneOf(hostBefore(nextHost))] : [])),
        mapOf(rows, HOST),
        setVars({ [VARS.index]: COLUMNS.index, [HOST_VARIABLE]: "" }),
      ),
    }));
  });
}

export const isTableRoute = (route: CaddyRoute): boolean => Boolean(route["@id"]?.startsWith(`${ROUTE_ID}:`));
