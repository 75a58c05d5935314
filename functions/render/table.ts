/** The routes of the host table, a second Caddy that answers the proxy's lookups. */
import type { Policy } from "../plan/policy/policy.ts";
import { type RouteConfig, type Routes, textOf } from "../plan/route.ts";
import { canGoStale, type ResyncDue } from "../plan/staleness.ts";
import { memoizer } from "../runtime/memoize.ts";
import {
  always,
  type CaddyRoute,
  type Handler,
  type Matcher,
  ROUTE_ID,
  setVars,
  sortsBefore,
  split,
  VARS,
  variable,
  varMatches,
  when,
} from "./json.ts";
import { configIdOf, type LookupOptions, PATH_HEADER, ROW_HEADERS } from "./lookup.ts";
import { renderMetadata } from "./metadata.ts";
import { findPathRow } from "./paths.ts";
import { configMap, KEEP_INDEX, rowsOf } from "./rows.ts";
import { ANSWER_BY_TIME, answerByTime, askWhenOverdue } from "./staleness.ts";

/** Callers reach the table's Admin API under `adminPath`, on the proxy's port that checks the token. */
export const TABLE = { container: "host-table", server: "table", adminPath: "/table" } as const;

/** Rows per map. A request scans one map for each column that it reads, and runs a matcher for each earlier map. */
const PART_SIZE = 500;

const HOST = "{http.request.hostport}";
/** The host is copied to this variable, which Caddy reads much faster than a placeholder. */
const HOST_VARIABLE = "host";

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

const ANSWER: Handler = {
  handler: "static_response",
  status_code: "{caddy_router_status}",
  headers: ROW_HEADERS,
};

/** Matches the hosts that sort before this one. A CEL expression would say it better, but is slow to load. */
const hostBefore = (bound: string): Matcher => varMatches(HOST_VARIABLE, `^${sortsBefore(bound)}`);

const policyOf = ({
  answer,
  ignoresOwner,
  viaService,
  isLogin,
  protocol,
  waitingReason,
  ...policy
}: RouteConfig): Policy => policy;

const memoized = memoizer<Map<string, Policy>>();
/** The proxy always has the handlers for a host without a policy, so that a first Deployment causes no reload. */
const NO_POLICY: RouteConfig = { answer: "proxy" };

/** What the proxy needs in order to serve these routes, by config id. */
export const policiesOf = (routes: Routes, options: LookupOptions): ReadonlyMap<string, Policy> =>
  memoized(routes, [options], () => {
    const distinct = new Map([[textOf(NO_POLICY), NO_POLICY]]);
    for (const { config } of routes.values()) if (!distinct.has(textOf(config))) distinct.set(textOf(config), config);
    return new Map([...distinct.values()].map((config) => [configIdOf(config, options), policyOf(config)]));
  });

/** All that a table is rendered from. */
interface TableContent {
  routes: Routes;
  revision: string;
  resyncDue: ResyncDue;
}

export function renderTable({ routes: byId, revision, resyncDue }: TableContent, options: LookupOptions): CaddyRoute[] {
  const { staleAfter, functionUrl } = options;
  const rows = rowsOf(byId, options.accessLog);
  const { routes, configs, mapOf } = rows;
  const ids = configs.map((config) => configIdOf(config, options));
  const parts = split(routes, Math.max(1, Math.ceil(routes.length / PART_SIZE)));
  const byTime = staleAfter === undefined ? [] : [answerByTime(resyncDue, staleAfter)];
  const answerOf = (config: RouteConfig): string =>
    byTime.length > 0 && canGoStale(config) ? ANSWER_BY_TIME : config.answer;
  const rendered = [
    // The metadata stays first: a write is guarded by the revision's ETag, which includes its path in the config.
    renderMetadata({ revision, configs, resyncDue }),
    ...(functionUrl ? [askWhenOverdue(resyncDue, staleAfter, functionUrl)] : []),
    LOWER_CASE,
    always(setVars({ [HOST_VARIABLE]: HOST }), configMap(configs, ids, answerOf), ...byTime, STATUS),
    ...findPathRow(rows, { host: HOST, path: `{http.request.header.${PATH_HEADER}}` }),
    ...parts.map((part, index): CaddyRoute => {
      const next = parts[index + 1]?.[0];
      return { match: next ? [hostBefore(next.host)] : [], handle: [mapOf(part, HOST), KEEP_INDEX, ANSWER] };
    }),
  ];
  return rendered.map((route, index) => ({ "@id": `${ROUTE_ID}:${index}`, ...route }));
}

export const isTableRoute = (route: CaddyRoute): boolean => Boolean(route["@id"]?.startsWith(`${ROUTE_ID}:`));
