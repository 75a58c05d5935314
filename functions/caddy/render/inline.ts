import { compare } from "../../plan/model.ts";
import { type Route, type RouteConfig, type Routes, textOf } from "../../plan/route.ts";
import { dispatch, split } from "./dispatch.ts";
import { type HandlerOptions, STAGES } from "./handlers.ts";
import {
  always,
  type CaddyRoute,
  COLUMNS,
  catching,
  type Handler,
  ROUTE_ID,
  setVars,
  subroute,
  VARS,
  varIs,
  when,
} from "./json.ts";
import { MARK_ALIVE } from "./marks.ts";
import {
  afterDroppedDot,
  DROP_DOT,
  dottedHost,
  FORGET_CONFIG,
  HAD_NO_DOT,
  hostsOf,
  ourHosts,
  READY,
  RESTORE_DOT,
  type ServerNeeds,
} from "./matchers.ts";
import { renderMetadata } from "./metadata.ts";
import { page, pageRoutes } from "./pages.ts";
import { type Column, columnsFor } from "./rows.ts";

/** Caddy scans a map from the top on each request, so a long one is split, at the cost of a slower reload. */
const SPLIT_ABOVE = 1_250;
const PART_SIZE = 625;

export interface RouteSettings extends HandlerOptions {
  sleep: boolean;
  accessLog: boolean;
}

export type RenderOptions = RouteSettings & ServerNeeds;

export interface Mapping {
  "@id": string;
  input: string;
  outputs: string[];
}

/** Our one route: it looks up the host's upstream and route config, and then runs that config's handlers. */
export function renderRoute(byId: Routes, revision: string, options: RenderOptions): CaddyRoute {
  const routes = [...byId.values()].sort((a, b) => compare(a.host, b.host));
  const { configs, indexOf } = distinctConfigs(routes);
  const columns = columnsFor(routes, indexOf, options.accessLog);
  const depth = depthOf(routes);
  const byConfig = (): Route[] => routes.toSorted((a, b) => compare(indexOf(a), indexOf(b)));
  const parts = routes.length > SPLIT_ABOVE ? split(byConfig(), Math.ceil(routes.length / PART_SIZE)) : [];
  const single = parts.length === 0 && routes.length > 0 ? renderLookup(routes, columns, depth) : undefined;
  const proxying = configs.flatMap(({ answer }, index) => (answer === "proxy" ? [String(index)] : []));

  const steps: CaddyRoute[] = [
    when(READY, ...(options.sleep ? MARK_ALIVE : []), SKIP_LOG, IS_READY),
    DRAIN,
    DROP_DOT,
    ...(single ? [always(single.vars)] : []),
    ...parts.map((part) => {
      const { map, vars } = renderLookup(part, columns, depth);
      return when(hostsOf(part), map, vars);
    }),
    when(varIs(VARS.upstream, ""), subroute(when(varIs(VARS.config, "", ...proxying), FORGET_CONFIG))),
    ...afterDroppedDot(options),
    ...(options.accessLog && routes.length > 0 ? [always(...LOG_DEPLOYMENT)] : []),
    ...STAGES.flatMap((stage) => dispatch(configs.map((config) => stage(config, options)))),
    when(HAD_NO_DOT, page("nothingHere"), renderMetadata({ revision, configs })),
    always(RESTORE_DOT),
  ];
  return {
    "@id": ROUTE_ID,
    match: [ourHosts(routes, options), READY, dottedHost(depth)],
    // A single map sits outside the subroute, because Caddy decodes its JSON once per level of nesting.
    handle: [...(single ? [single.map] : []), catching(steps, pageRoutes(Boolean(options.handlesErrors)))],
  };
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

function labelsIn(host: string): number {
  let count = 1;
  for (let dot = host.indexOf("."); dot !== -1; dot = host.indexOf(".", dot + 1)) count++;
  return count;
}

const depthOf = (routes: readonly Route[]): number =>
  routes.reduce((depth, { host }) => Math.max(depth, labelsIn(host)), 0);

/**
 * Only the label placeholders are lower-cased. The source needs as many as the deepest host has, or a deeper
 * host would pass for a shallower one; missing labels are empty, so shallower inputs are padded with dots.
 */
function renderLookup(routes: Route[], columns: Column[], depth: number): { map: Handler; vars: Handler } {
  const labels = Array.from({ length: depth }, (_, index) => `{http.request.host.labels.${depth - 1 - index}}`);
  const mappings = routes.map(
    (route): Mapping => ({
      "@id": route.id,
      input: ".".repeat(depth - labelsIn(route.host)) + route.host,
      outputs: columns.map(([, outputOf]) => outputOf(route)),
    }),
  );
  // Each value costs a scan of its own, so a config that all these hosts proxy with is set without one.
  const [config, ...others] = new Set(mappings.map(({ outputs: [upstream, config] }) => upstream && config));
  return {
    map: {
      handler: "map",
      source: labels.join("."),
      destinations: columns.map(([placeholder]) => placeholder),
      mappings,
    },
    vars: setVars({
      [VARS.upstream]: COLUMNS.upstream,
      [VARS.config]: config && others.length === 0 ? config : COLUMNS.config,
    }),
  };
}

function distinctConfigs(routes: readonly Route[]): { configs: RouteConfig[]; indexOf(route: Route): string } {
  const texts = [...new Set(routes.map(({ config }) => textOf(config)))].sort();
  const indexes = new Map(texts.map((text, index) => [text, String(index)]));
  return { configs: texts.map((text) => JSON.parse(text)), indexOf: ({ config }) => indexes.get(textOf(config)) ?? "" };
}
