/** The body of our one route in the proxy, which the inline map and the host table's lookup share. */

import { RECORD_ALIVE } from "./activity-records.ts";
import { type HandlerOptions, serve } from "./handlers.ts";
import {
  always,
  type CaddyRoute,
  type CaddyTraits,
  COLUMNS,
  catching,
  errorIs,
  type Handler,
  noneOf,
  RETHROW,
  subroute,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { afterDroppedDot, DROP_DOT, HAD_NO_DOT, READY, RESTORE_DOT, type ServerNeeds, SOCKETS } from "./matchers.ts";
import { type Lookup, type Metadata, renderMetadata } from "./metadata.ts";
import { pageRoutes } from "./pages.ts";

export interface RouteSettings {
  streamCloseDelay: string;
  /** In seconds. */
  staleAfter: number | undefined;
  functionUrl: string | undefined;
  sleep: boolean;
  accessLog: boolean;
  pageTemplate: string | undefined;
}

export type RenderOptions = RouteSettings & ServerNeeds & Pick<CaddyTraits, "hasMetrics">;

interface Body {
  /** The parts of an inline map, which run before `findRow`. */
  rows?: CaddyRoute[];
  /** Defines the row's placeholders, and sets the variables that every request needs. */
  findRow: CaddyRoute[];
  onceAdmitted?: CaddyRoute[];
  /** Routes for a request whose host has no row. What they do not answer goes on to the operator's routes. */
  withoutRow?: CaddyRoute[];
  policies: Lookup["policies"];
  metadata: Metadata;
}

export function renderBody(body: Body, options: RenderOptions & HandlerOptions): Handler {
  const { rows = [], findRow, onceAdmitted = [], withoutRow = [], policies, metadata } = body;
  const log = options.accessLog ? LOG_FIELDS : [];
  const { admit, answer, onPages } = serve(policies, options);
  const admission: CaddyRoute[] = [
    ...findRow,
    when(READY, IS_READY),
    ...afterDroppedDot(options),
    when(IS_OURS, ...log, subroute(...admit, ...onceAdmitted, UNWIND_SOCKET)),
  ];
  const steps: CaddyRoute[] = [
    when(READY, ...(options.sleep ? RECORD_ALIVE : []), SKIP_LOG),
    DRAIN,
    DROP_DOT,
    ...rows,
    always(catching(admission, [when(noneOf(errorIs(`^${UNWOUND}$`)), RETHROW)])),
    when(IS_OURS, subroute(...answer)),
    ...withoutRow,
    when(noneOf(HAD_NO_DOT), RESTORE_DOT),
    renderMetadata(metadata),
  ];
  return catching(steps, [...onPages, ...pageRoutes(options)]);
}

const IS_OURS = noneOf(varIs(VARS.config, ""));

/**
 * Handlers after a lookup or an auth call run inside that call, so a WebSocket would keep its stack for hours. Raising
 * this error unwinds the stack, and the request goes on after the subroute that catches it.
 */
const UNWOUND = "caddy-router: admitted";
const UNWIND_SOCKET: CaddyRoute = { match: SOCKETS, handle: [{ handler: "error", error: UNWOUND }] };

const IS_READY: Handler = { handler: "static_response", status_code: 200, body: "ready\n" };

/** During Caddy's `shutdown_delay`, tell clients to close each connection, so that the shutdown cuts no request. */
const DRAIN = when(varIs("{http.shutting_down}", "true"), {
  handler: "headers",
  response: { set: { Connection: ["close"] }, require: { status_code: [2, 3, 4, 5] } },
});

const SKIP_LOG: Handler = { handler: "vars", log_skip: true };
const LOG_FIELDS: Handler[] = [
  { handler: "log_append", key: "namespace", value: COLUMNS.namespace },
  { handler: "log_append", key: "deployment", value: COLUMNS.name },
  { handler: "log_append", key: "user", value: variable(VARS.user) },
];
