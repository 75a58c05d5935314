import { compare } from "../plan/model.ts";
import { type Route, type RouteConfig, type Routes, textOf } from "../plan/route.ts";
import { type Column, columnsFor } from "./columns.ts";
import { dispatch, split } from "./dispatch.ts";
import { type HandlerOptions, STAGES } from "./handlers.ts";
import {
  type CaddyRoute,
  COLUMNS,
  type Handler,
  type Matcher,
  plainAnswer,
  ROUTE_ID,
  setVars,
  subroute,
  VARS,
  varIs,
  when,
} from "./json.ts";
import { MARK_ALIVE } from "./marks.ts";
import { renderMetadata } from "./metadata.ts";

/** Matched as a header, not as a host, so that Caddy orders no certificate for it. */
export const READY_HOST = "ready.caddy-router.invalid";

/** Caddy scans a map from the top on each request, so a long one is split, at the cost of a slower reload. */
const SPLIT_ABOVE = 1_250;
const PART_SIZE = 625;

export interface RenderOptions extends HandlerOptions {
  sleep: boolean;
}

export interface Mapping {
  "@id": string;
  input: string;
  outputs: string[];
}

/** Our one route: it looks up the host's upstream and route config, and then runs that config's handlers. */
export function renderRoute(byId: Routes, revision: string, options: RenderOptions): CaddyRoute {
  const routes = [...byId.values()].sort((a, b) => compare(a.host, b.host));
  const { configs, indexOf } = distinctConfigs(routes);
  const columns = columnsFor(routes, indexOf);
  const depth = depthOf(routes);
  const lookUp = (part: Route[]): Handler[] => (part.length > 0 ? renderLookup(part, columns, depth) : []);
  const byConfig = (): Route[] => routes.toSorted((a, b) => compare(indexOf(a), indexOf(b)));
  const parts = routes.length > SPLIT_ABOVE ? split(byConfig(), Math.ceil(routes.length / PART_SIZE)) : [];
  const proxying = configs.flatMap(({ answer }, index) => (answer === "proxy" ? [String(index)] : []));

  const steps: CaddyRoute[] = [
    when(READY, ...(options.sleep ? MARK_ALIVE : []), plainAnswer(200, "ready")),
    ...parts.map((part) => when(hostsOf(part), ...lookUp(part))),
    when(varIs(VARS.upstream, ""), subroute(when(varIs(VARS.config, "", ...proxying), NOT_FOUND))),
    ...STAGES.flatMap((stage) => dispatch(configs.map((config) => stage(config, options)))),
    { handle: [NOT_FOUND, renderMetadata({ revision, configs })] },
  ];
  return {
    "@id": ROUTE_ID,
    // Automatic HTTPS only sees hosts in a top-level matcher.
    match: [hostsOf(routes), READY],
    // A single map sits outside the subroute, because Caddy decodes its JSON once per level of nesting.
    handle: [...(parts.length > 0 ? [] : lookUp(routes)), subroute(...steps)],
    terminal: true,
  };
}

const READY: Matcher = { header: { Host: [READY_HOST] } };
const NOT_FOUND = plainAnswer(404, "Nothing is running at this host.");

const hostsOf = (routes: readonly Route[]): Matcher => ({ host: routes.map(({ host }) => host) });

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
function renderLookup(routes: Route[], columns: Column[], depth: number): Handler[] {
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
  return [
    { handler: "map", source: labels.join("."), destinations: columns.map(([placeholder]) => placeholder), mappings },
    setVars({
      [VARS.upstream]: COLUMNS.upstream,
      [VARS.config]: config && others.length === 0 ? config : COLUMNS.config,
    }),
  ];
}

function distinctConfigs(routes: readonly Route[]): { configs: RouteConfig[]; indexOf(route: Route): string } {
  const texts = [...new Set(routes.map(({ config }) => textOf(config)))].sort();
  const indexes = new Map(texts.map((text, index) => [text, String(index)]));
  return { configs: texts.map((text) => JSON.parse(text)), indexOf: ({ config }) => indexes.get(textOf(config)) ?? "" };
}
