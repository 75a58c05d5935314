import { compare, nameOf, namespaceOf } from "../plan/model.ts";
import { type Route, type RouteConfig, type Routes, textOf } from "../plan/route.ts";
import { handlersFor } from "./handlers.ts";
import { type CaddyRoute, type Handler, type Matcher, plainAnswer, ROUTE_ID, VARS } from "./json.ts";
import { renderMetadata } from "./metadata.ts";

/** Matched as a header, not as a host, so that Caddy orders no certificate for it. */
export const READY_HOST = "ready.caddy-router.invalid";

/** Caddy scans a map from the top on each request, so a long one is split, at the cost of a slower reload. */
const SPLIT_ABOVE = 1_250;
const PART_SIZE = 625;

export interface RenderOptions {
  streamCloseDelay: string;
}

export interface Mapping {
  "@id": string;
  input: string;
  outputs: string[];
}

/** What the maps tell of a host: the request variable to set, and its value for each route. */
type Column = [name: string, outputOf: (route: Route) => string];

const IDENTITY: Column[] = [
  [VARS.namespace, ({ deployment }) => namespaceOf(deployment)],
  [VARS.name, ({ deployment }) => nameOf(deployment)],
];

/** Our one route: it looks up the host's upstream and route config, and then runs that config's handlers. */
export function renderRoute(byId: Routes, revision: string, { streamCloseDelay }: RenderOptions): CaddyRoute {
  const routes = [...byId.values()].sort((a, b) => compare(a.host, b.host));
  const { configs, indexOf } = distinctConfigs(routes);
  const columns: Column[] = [
    [VARS.upstream, ({ upstream }) => upstream],
    [VARS.config, indexOf],
    ...(configs.some(({ auth }) => auth?.forward) ? IDENTITY : []),
  ];
  const depth = depthOf(routes);
  const lookUp = (part: Route[]): Handler[] => (part.length > 0 ? renderLookup(part, columns, depth) : []);
  const parts = routes.length > SPLIT_ABOVE ? split(routes.toSorted((a, b) => compare(indexOf(a), indexOf(b)))) : [];

  const steps: CaddyRoute[] = [
    ...parts.map((part) => ({ match: [hostsOf(part)], handle: lookUp(part) })),
    ...configs.map((config, index) => ({
      match: [{ vars: { [VARS.config]: [String(index)] }, ...(config.answer === "proxy" && HAS_UPSTREAM) }],
      handle: handlersFor(config, streamCloseDelay),
    })),
    { match: [READY], handle: [plainAnswer(200, "ready")] },
    {
      handle: [plainAnswer(404, "Nothing is running at this host."), renderMetadata({ revision, configs })],
    },
  ];
  return {
    "@id": ROUTE_ID,
    // Automatic HTTPS only sees hosts in a top-level matcher.
    match: [hostsOf(routes), READY],
    // A single map sits outside the subroute, because Caddy decodes its JSON once per level of nesting.
    handle: [...(parts.length > 0 ? [] : lookUp(routes)), { handler: "subroute", routes: steps }],
    terminal: true,
  };
}

const READY: Matcher = { header: { Host: [READY_HOST] } };
const HAS_UPSTREAM: Matcher = { not: [{ vars: { [VARS.upstream]: [""] } }] };

const hostsOf = (routes: readonly Route[]): Matcher => ({ host: routes.map(({ host }) => host) });

function split(routes: Route[]): Route[][] {
  const count = Math.ceil(routes.length / PART_SIZE);
  const boundary = (index: number): number => Math.floor((index * routes.length) / count);
  return Array.from({ length: count }, (_, index) => routes.slice(boundary(index), boundary(index + 1)));
}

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
  const values = Object.fromEntries(columns.map(([name]) => [name, `{${name}}`]));
  const destinations = Object.values(values);
  // Each value costs a scan of its own, so a config that all these hosts proxy with is set without one.
  const [config, ...others] = new Set(mappings.map(({ outputs: [upstream, config] }) => upstream && config));
  if (config && others.length === 0) values[VARS.config] = config;
  return [
    { handler: "map", source: labels.join("."), destinations, mappings },
    { handler: "vars", ...values },
  ];
}

function distinctConfigs(routes: readonly Route[]): { configs: RouteConfig[]; indexOf(route: Route): string } {
  const texts = [...new Set(routes.map(({ config }) => textOf(config)))].sort();
  const indexes = new Map(texts.map((text, index) => [text, String(index)]));
  return { configs: texts.map((text) => JSON.parse(text)), indexOf: ({ config }) => indexes.get(textOf(config)) ?? "" };
}
