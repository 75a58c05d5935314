/** Our route for a Caddy with a host table. It holds handlers by config id, and looks up each request's row. */

import { PROTOCOLS } from "../plan/backend.ts";
import { type RouteConfig, splitConfig } from "../plan/route.ts";
import { sha256 } from "../runtime/hash.ts";
import { memoizer } from "../runtime/memoize.ts";
import { type HandlerOptions, stagesOf } from "./handlers.ts";
import {
  always,
  bareGet,
  type CaddyRoute,
  CELLS,
  COLUMNS,
  type Handler,
  isOver,
  noneOf,
  ROUTE_ID,
  setVars,
  subroute,
  UNPOOLED,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { anyHostBut, GRPC } from "./matchers.ts";
import type { Lookup, Stamp } from "./metadata.ts";
import { page } from "./pages.ts";
import { NOTE_PATH, NOTED_PATH } from "./paths.ts";
import { type RenderOptions, renderBody } from "./route.ts";
import { ALWAYS_NEEDED, cellsPattern, splitting } from "./rows.ts";

/** In a stock Pod that has a table, the Caddyfile sets this variable to the table's address. */
export const TABLE_VARIABLE = "caddy_router_table";

/** The proxy has an object with this `@id` only while it uses the table. */
const LOOKUP_ID = "caddy-router:lookup";

export const PATH_HEADER = "X-Path";

export interface LookupOptions extends RenderOptions {
  tableAddress: string;
}

const STATE = [COLUMNS.waitingReason, COLUMNS.cause];
const GUARD = [COLUMNS.config, ...Object.values(CELLS)];
const GUARD_CELLS = "{caddy_router_guard}";

/**
 * The table answers with one header for each of these variables. What every request needs comes by itself, and the rest
 * is split only when it is used. The bracket keeps empty cells at the start from being trimmed.
 */
const ROW = {
  ...ALWAYS_NEEDED,
  [VARS.cells]: `[${[...STATE, COLUMNS.config, variable(VARS.cells)].join("\t")}`,
};

/** Capitalises the name as Go does. It keeps its `_`, so no policy can name the same header. */
const headerFor = (variable: string): string => variable.replace("c", "C");

export const ROW_HEADERS = Object.fromEntries(Object.entries(ROW).map(([name, value]) => [headerFor(name), [value]]));

/** Splits the table's answer into the same placeholders that the inline map defines. */
const NAME_CELLS: Handler = {
  "@id": LOOKUP_ID,
  ...splitting(
    variable(VARS.cells),
    `^\\[([^\\t]*)\\t([^\\t]*)\\t(([\\w-]+)(?:\\t${cellsPattern(GUARD.length - 1)})?)$`,
    [...STATE, GUARD_CELLS, ...GUARD],
  ),
};

const LONG_POOLED = { protocol: "http", keep_alive: { max_idle_conns_per_host: 256, idle_timeout: "2m" } };

/** A lookup has no body and no effect, so it is tried again through the table's reloads. Any error is a 503. */
function lookUp(tableAddress: string, pooled: boolean): Handler[] {
  const answered = (status: number): object => ({ status_code: [status], headers: { [headerFor(VARS.cells)]: [] } });
  const row = Object.keys(ROW).map((name) => [name, `{http.reverse_proxy.header.${headerFor(name)}}`]);
  const found = [
    always(setVars({ ...Object.fromEntries(row), [VARS.lookingUp]: "" })),
    { match: [varIs(VARS.config, ""), varIs(GUARD_CELLS, "")], handle: [page("unavailable")] },
  ];
  const call = {
    handler: "reverse_proxy",
    upstreams: [{ dial: tableAddress }],
    load_balancing: { try_duration: "2s", try_interval: "10ms" },
    transport: { ...(pooled ? LONG_POOLED : UNPOOLED), compression: false, response_header_timeout: "2s" },
    rewrite: bareGet("/row"),
    headers: {
      request: {
        delete: ["*"],
        set: { Host: ["{http.request.host}"], "User-Agent": [""], [PATH_HEADER]: [NOTED_PATH] },
      },
    },
    handle_response: [
      { match: answered(204), routes: found },
      { match: answered(404), routes: [always(setVars({ [VARS.cells]: "", [VARS.lookingUp]: "" }))] },
      // Any other answer must end in a page. Otherwise Caddy would go on and let the request through.
      { routes: [always(page("unavailable"))] },
    ],
  };
  return [setVars({ [VARS.lookingUp]: "true" }), call];
}

/**
 * Repeats the lookup if admission took over a second, and answers 503 if the guard has changed. Meanwhile the visitor
 * may have lost access, or the Pod's address may have passed to another tenant's Pod.
 */
const lookUpAgain = (handlers: Handler[]): CaddyRoute =>
  when(
    isOver(1, "{http.request.duration_ms}"),
    setVars({ [VARS.admittedBy]: GUARD_CELLS }),
    ...handlers,
    subroute(when(noneOf(varIs(GUARD_CELLS, variable(VARS.admittedBy))), page("unavailable"))),
  );

/** From 2.11.5, Caddy cuts a request whose body stalls for a minute. This gives a gRPC stream a day, in nanoseconds. */
const KEEP_QUIET_GRPC: CaddyRoute = when(GRPC, { handler: "timeouts", read_timeout: 24 * 3_600e9 });

/** With a host table the proxy seldom reloads, so STREAM_CLOSE_DELAY counts from a WebSocket's start instead. */
const handlerOptionsOf = <T extends RenderOptions>(options: T): T & HandlerOptions => ({
  ...options,
  protocols: PROTOCOLS,
  streamTimeout: options.streamCloseDelay,
});

export function renderLookupRoute(lookup: Lookup, stamp: Stamp, options: LookupOptions): CaddyRoute {
  const { isRecent } = stamp;
  const handlers = lookUp(options.tableAddress, isRecent);
  const body = {
    findRow: [NOTE_PATH, always(NAME_CELLS, ...handlers)],
    onceAdmitted: [lookUpAgain(handlers), ...(isRecent ? [KEEP_QUIET_GRPC] : [])],
    policies: lookup.policies,
    metadata: { ...stamp, lookup },
  };
  return {
    "@id": ROUTE_ID,
    match: anyHostBut(options),
    handle: [renderBody(body, { ...handlerOptionsOf(options), isRecent })],
  };
}

const hashOf = (value: unknown): string => sha256(JSON.stringify(value)).slice(0, 16);

const memoized = memoizer<string>();

/**
 * A hash of the config's policy and of all that a request under it runs, the shared handlers and the row's layout included. So
 * a proxy config that is old either does what the current one would, or lacks the id and refuses.
 */
export function configIdOf(config: RouteConfig, options: LookupOptions): string {
  const shared = memoized(options, [], () =>
    hashOf(renderLookupRoute({ policies: [] }, { revision: "", isRecent: false }, options)),
  );
  return memoized(config, [options], () => {
    const { policy } = splitConfig(config);
    return hashOf([shared, policy, stagesOf(policy, handlerOptionsOf(options))]);
  });
}
