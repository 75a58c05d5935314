import { compare, nameOf, namespaceOf } from "../plan/model.ts";
import type { Handling, Route, Table } from "../plan/table.ts";
import { chainFor } from "./chain.ts";
import { type CaddyRoute, type Handler, plainAnswer, ROUTE_ID, VARS } from "./json.ts";
import { renderMemo, type Stamp } from "./memo.ts";

/** Matched as a header, not as a host, so that Caddy orders no certificate for it. */
export const READY_HOST = "ready.caddy-router.invalid";

/** Caddy scans a map from the top on each request, so a long one is split. */
const MAP_SIZE = 1_250;

export interface Mapping {
  "@id": string;
  input: string;
  outputs: string[];
}

/**
 * Our one route: maps from host to upstream and chain, then a subroute that looks the host up and runs its chain.
 * The maps are lazy, and sit outside the subroute because Caddy decodes its JSON once per level of nesting.
 */
export function renderRoute(table: Table, stamp: Stamp, streamCloseDelay: string): CaddyRoute {
  const routes = table.routes.toSorted((a, b) => compare(a.host, b.host));
  const { chains, indexOf } = distinctChains(routes);
  const withIdentity = chains.some(({ auth }) => auth?.forward);
  const columns = [VARS.upstream, VARS.chain, ...(withIdentity ? [VARS.namespace, VARS.name] : [])];
  const outputs = (route: Route): string[] => [
    route.upstream,
    indexOf(route),
    ...(withIdentity ? [namespaceOf(route.owner), nameOf(route.owner)] : []),
  ];

  const depth = depthOf(routes);
  const count = Math.ceil(routes.length / MAP_SIZE);
  const parts = Array.from({ length: count }, (_, index) => routes.slice(index * MAP_SIZE, (index + 1) * MAP_SIZE));
  const steps: CaddyRoute[] = [
    ...parts.map((part, index) => ({
      ...(count > 1 && { match: [{ host: part.map(({ host }) => host) }] }),
      handle: [{ handler: "vars", ...Object.fromEntries(columns.map((name) => [name, output(name, index)])) }],
    })),
    ...chains.map((handling, index) => ({
      match: [{ vars: { [VARS.chain]: [String(index)] } }],
      handle: chainFor(handling, streamCloseDelay),
    })),
    { match: [{ header: { Host: [READY_HOST] } }], handle: [plainAnswer(200, "ready")] },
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
    match: [{ host: routes.map(({ host }) => host) }, { header: { Host: [READY_HOST] } }],
    handle: [
      ...parts.map((part, index) =>
        renderMap(
          part,
          columns.map((name) => output(name, index)),
          outputs,
          depth,
        ),
      ),
      { handler: "subroute", routes: steps },
    ],
    terminal: true,
  };
}

const output = (column: string, part: number): string => `{${column}_${part}}`;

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
function renderMap(
  routes: Route[],
  destinations: string[],
  outputs: (route: Route) => string[],
  depth: number,
): Handler {
  const source = Array.from({ length: depth }, (_, index) => `{http.request.host.labels.${depth - 1 - index}}`).join(
    ".",
  );
  const mappings = routes.map(
    (route): Mapping => ({
      "@id": route.id,
      input: ".".repeat(depth - labelsIn(route.host)) + route.host,
      outputs: outputs(route),
    }),
  );
  return { handler: "map", source, destinations, mappings };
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
