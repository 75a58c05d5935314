/** The body of our one route in the proxy. Only the place where it finds a host's row differs. */
import { type HandlerOptions, serve } from "./handlers.ts";
import { type CaddyRoute, COLUMNS, catching, type Handler, noneOf, VARS, varIs, when } from "./json.ts";
import { MARK_ALIVE } from "./marks.ts";
import { afterDroppedDot, DROP_DOT, HAD_NO_DOT, READY, RESTORE_DOT, type ServerNeeds } from "./matchers.ts";
import { type Lookup, type Metadata, renderMetadata } from "./metadata.ts";
import { pageRoutes } from "./pages.ts";

export interface RouteSettings {
  streamCloseDelay: string;
  functionUrl: string | undefined;
  sleep: boolean;
  accessLog: boolean;
}

export type RenderOptions = RouteSettings & ServerNeeds;

export interface Body {
  /** Defines the row's placeholders, and sets the variables that every request needs. */
  findRow: CaddyRoute[];
  onceAdmitted?: CaddyRoute[];
  /** What they do not answer goes on to the operator's routes. */
  withoutRow?: CaddyRoute[];
  policies: Lookup["policies"];
  metadata: Metadata;
}

export function renderBody(body: Body, options: RenderOptions & HandlerOptions): Handler {
  const { findRow, onceAdmitted = [], withoutRow = [], policies, metadata } = body;
  const log = options.accessLog ? LOG_DEPLOYMENT : [];
  const steps: CaddyRoute[] = [
    when(READY, ...(options.sleep ? MARK_ALIVE : []), SKIP_LOG),
    DRAIN,
    DROP_DOT,
    ...findRow,
    when(READY, IS_READY),
    ...afterDroppedDot(options),
    when(noneOf(varIs(VARS.config, "")), ...log, serve(policies, options, onceAdmitted)),
    ...withoutRow,
    when(noneOf(HAD_NO_DOT), RESTORE_DOT),
    renderMetadata(metadata),
  ];
  return catching(steps, pageRoutes(Boolean(options.handlesErrors)));
}

const IS_READY: Handler = { handler: "static_response", status_code: 200, body: "ready\n" };

/** During Caddy's `shutdown_delay`, clients give up their connections between requests, and so lose none. */
const DRAIN = when(varIs("{http.shutting_down}", "true"), {
  handler: "headers",
  response: { set: { Connection: ["close"] }, require: { status_code: [2, 3, 4, 5] } },
});

const SKIP_LOG: Handler = { handler: "vars", log_skip: true };
const LOG_DEPLOYMENT: Handler[] = [
  { handler: "log_append", key: "namespace", value: COLUMNS.namespace },
  { handler: "log_append", key: "deployment", value: COLUMNS.name },
];
