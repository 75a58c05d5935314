import { compare, nameOf, namespaceOf } from "../plan/model.ts";
import type { Handling, Route, Table } from "../plan/table.ts";
import { chainFor } from "./chain.ts";
import { type CaddyRoute, type Handler, type Matcher, plainAnswer, ROUTE_ID, VARS } from "./json.ts";
import { renderMemo, type Stamp } from "./memo.ts";

/** Matched as a header, not as a host, so that Caddy orders no certificate for it. */
export const READY_HOST = "ready.caddy-router.invalid";

/** Caddy scans a map from the top on each request, so a long one is split, at the cost of a slower reload. */
const SPLIT_ABOVE = 1_250;
const PART_SIZE = 625;

export interface Mapping {
  "@id": string;
  input: string;
  outputs: string[];
}

/** What the maps tell of a host: the request variable to set, and its value for each route. */
type Column = [name: string, outputOf: (route: Route) => string];

const IDENTITY: Column[] = [
  [VARS.namespace, ({ owner }) => namespaceOf(owner)],
  [VARS.name, ({ owner }) => nameOf(owner)],
];

/** Our one route: it looks up the host's upstream and chain, and then runs that chain. */
export function renderRoute(table: Table, stamp: Stamp, streamCloseDelay: string): CaddyRoute {
  const routes = table.routes.toSorted((a, b) => compare(a.host, b.host));
  const { chains, indexOf } = distinctChains(routes);
  const columns: Column[] = [
    [VARS.upstream, ({ upstream }) => upstream],
    [VARS.chain, indexOf],
    ...(chains.some(({ auth }) => auth?.forward) ? IDENTITY : []),
  ];
  const depth = depthOf(routes);
  const lookUp = (part: Route[]): Handler[] => (part.length > 0 ? renderLookup(part, columns, depth) : []);
  const parts = routes.length > SPLIT_ABOVE ? split(routes.toSorted((a, b) => compare(indexOf(a), indexOf(b)))) : [];

  const steps: CaddyRoute[] = [
    ...parts.map((part) => ({ match: [hostsOf(part)], handle: lookUp(part) })),
    ...chains.map((handling, index) => ({
      match: [{ vars: { [VARS.chain]: [String(index)] }, ...(handling.answer === "proxy" && HAS_UPSTREAM) }],
      handle: chainFor(handling, streamCloseDelay),
    })),
    { match: [READY], handle: [plainAnswer(200, "ready")] },
    {
      handle: [
        plainAnswer(404, "Nothing is running at this host."),
        renderMemo({ ...stamp, chains, contests: table.contests }),
      ],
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
  // Each value costs a scan of its own, so a chain that all these hosts proxy through is set without one.
  const [chain, ...others] = new Set(mappings.map(({ outputs: [upstream, chain] }) => upstream && chain));
  if (chain && others.length === 0) values[VARS.chain] = chain;
  return [
    { handler: "map", source: labels.join("."), destinations, mappings },
    { handler: "vars", ...values },
  ];
}

function distinctChains(routes: readonly Route[]): { chains: Handling[]; indexOf(route: Route): string } {
  const texts = new Map<Handling, string>();
  for (const { handling } of routes) if (!texts.has(handling)) texts.set(handling, JSON.stringify(handling));
  const distinct = [...new Set(texts.values())].sort();
  const indexes = new Map<string | undefined, number>(distinct.map((text, index) => [text, index]));
  return {
    chains: distinct.map((text) => JSON.parse(text)),
    indexOf: ({ handling }) => String(indexes.get(texts.get(handling))),
  };
}
