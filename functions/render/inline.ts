/** Our route for a Caddy without a host table. It holds the rows itself, so every change reloads that Caddy. */
import { PROTOCOLS } from "../plan/backend.ts";
import type { Route, Routes } from "../plan/route.ts";
import { always, type CaddyRoute, type Handler, ROUTE_ID, setVars, split, when } from "./json.ts";
import { dottedHost, HAD_NO_DOT, hostsOf, ourHosts, READY } from "./matchers.ts";
import { page } from "./pages.ts";
import { findPathRow, NOTE_PATH, NOTED_PATH } from "./paths.ts";
import { type RenderOptions, renderBody } from "./route.ts";
import { ALWAYS_NEEDED, configMap, KEEP_INDEX, rowsOf } from "./rows.ts";

/** Caddy scans a map from the top on each request, so a long one is split, at the cost of a slower reload. */
const SPLIT_ABOVE = 1_250;
const PART_SIZE = 625;

export function renderInlineRoute(byId: Routes, revision: string, options: RenderOptions): CaddyRoute {
  const rows = rowsOf(byId, options.accessLog);
  const { routes, paths, configs, mapOf } = rows;
  const all = [...routes, ...paths];
  // Only the label placeholders are lower-cased. The source needs as many as the deepest host has, or a deeper
  // host would pass for a shallower one; missing labels are empty, so shallower inputs are padded with dots.
  const depth = all.reduce((most, { host }) => Math.max(most, labelsIn(host)), 0);
  const source = Array.from({ length: depth }, (_, index) => `{http.request.host.labels.${depth - 1 - index}}`).join(
    ".",
  );
  const inputOf = (host: string): string => ".".repeat(depth - labelsIn(host)) + host;
  const byLabels = (part: Route[]): Handler => mapOf(part, source, inputOf);
  const parts = routes.length > SPLIT_ABOVE ? split(routes, Math.ceil(routes.length / PART_SIZE)) : [];
  const single = parts.length === 0 && routes.length > 0 ? [byLabels(routes)] : [];
  // A single map goes outside the body, because Caddy decodes its JSON once per level of nesting. With paths it goes
  // inside, since it must follow their map.
  const [outside, inside] =
    paths.length === 0
      ? [single, []]
      : [[], [NOTE_PATH, ...findPathRow(rows, { host: source, inputOf, path: NOTED_PATH }), always(...single)]];

  // Rows and handlers are written together, so a config's index serves as its id.
  const policies = configs.map((config, index) => [String(index), config] as const);
  const ids = policies.map(([id]) => id);
  const keepRow = setVars(ALWAYS_NEEDED);
  const body = renderBody(
    {
      rows: [...inside, ...parts.map((part) => when(hostsOf(part), byLabels(part)))],
      findRow: [always(KEEP_INDEX, configMap(configs, ids), keepRow)],
      withoutRow: [when(HAD_NO_DOT, page("nothingHere"))],
      policies,
      metadata: { revision, configs },
    },
    { ...options, protocols: PROTOCOLS.filter((one) => configs.some(({ protocol }) => protocol === one)) },
  );
  return {
    "@id": ROUTE_ID,
    match: [ourHosts(all, options), READY, dottedHost(depth)],
    handle: [...outside, body],
  };
}

function labelsIn(host: string): number {
  let count = 1;
  for (let dot = host.indexOf("."); dot !== -1; dot = host.indexOf(".", dot + 1)) count++;
  return count;
}
