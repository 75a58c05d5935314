/** The routes of the host table, a second Caddy that answers the proxy's lookups. */
import type { Policy } from "../../plan/policy/policy.ts";
import type { RouteConfig, Routes } from "../../plan/route.ts";
import { split } from "./dispatch.ts";
import {
  always,
  type CaddyRoute,
  type Handler,
  type Matcher,
  ROUTE_ID,
  setVars,
  VARS,
  variable,
  varMatches,
  when,
} from "./json.ts";
import { configIdOf, type LookupOptions, PATH_HEADER, ROW_HEADERS } from "./lookup.ts";
import { renderMetadata } from "./metadata.ts";
import { findPathRow } from "./paths.ts";
import { configMap, KEEP_INDEX, rowsOf } from "./rows.ts";

/** Its Admin API is under `adminPath` on the port that asks for the token. */
export const TABLE = { container: "host-table", server: "table", adminPath: "/table" } as const;

/** Each column of a row costs a scan of one part, and each part before it a match. */
const PART_SIZE = 500;

const HOST = "{http.request.hostport}";
/** Caddy finds a variable much sooner than a placeholder. */
const HOST_VARIABLE = "host";

/** Caddy lower-cases only single labels, and a host may have any number of those. */
const LOWER_CASE: CaddyRoute = when(varMatches(HOST, "[A-Z]"), {
  handler: "headers",
  request: {
    replace: { Host: [..."abcdefghijklmnopqrstuvwxyz"].map((replace) => ({ search: replace.toUpperCase(), replace })) },
  },
});

/** For a host without a row. The headers still show that the table is filled. */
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
function hostBefore(bound: string): Matcher {
  const pattern = [...bound].reduceRight((rest, letter) => {
    const lower = `[\\x00-\\x${(letter.charCodeAt(0) - 1).toString(16)}]`;
    return `(?:$|${lower}${rest && `|[${letter}]${rest}`})`;
  }, "");
  return varMatches(HOST_VARIABLE, `^${pattern}`);
}

const policyOf = ({ answer, ignoresOwner, protocol, trouble, ...policy }: RouteConfig): Policy => policy;

export interface RenderedTable {
  routes: CaddyRoute[];
  /** What the proxy needs in order to serve these rows, by config id. */
  policies: Map<string, Policy>;
}

export function renderTable(byId: Routes, revision: string, options: LookupOptions): RenderedTable {
  const rows = rowsOf(byId, options.accessLog);
  const { routes, configs, mapOf } = rows;
  const policies = configs.map((config) => [configIdOf(config, options), policyOf(config)] as const);
  const ids = policies.map(([id]) => id);
  const parts = split(routes, Math.max(1, Math.ceil(routes.length / PART_SIZE)));
  const rendered = [
    // First, so that its place never changes: a write is guarded by the revision's own ETag, which names that place.
    renderMetadata({ revision, configs }),
    LOWER_CASE,
    always(setVars({ [HOST_VARIABLE]: HOST }), configMap(configs, ids), STATUS),
    ...findPathRow(rows, { host: HOST, path: `{http.request.header.${PATH_HEADER}}` }),
    ...parts.map((part, index): CaddyRoute => {
      const next = parts[index + 1]?.[0];
      return { match: next ? [hostBefore(next.host)] : [], handle: [mapOf(part, HOST), KEEP_INDEX, ANSWER] };
    }),
  ];
  return {
    routes: rendered.map((route, index) => ({ "@id": `${ROUTE_ID}:${index}`, ...route })),
    policies: new Map(policies),
  };
}

export const isTableRoute = (route: CaddyRoute): boolean => Boolean(route["@id"]?.startsWith(`${ROUTE_ID}:`));
