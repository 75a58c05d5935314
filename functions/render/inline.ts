/** Our route for a Caddy without a host table. It holds the rows itself, so every change reloads that Caddy. */
import { PROTOCOLS } from "../plan/backend.ts";
import type { Routes } from "../plan/route.ts";
import { always, type CaddyRoute, COLUMNS, type Handler, ROUTE_ID, setVars, split, VARS, when } from "./json.ts";
import { dottedHost, HAD_NO_DOT, hostsOf, ourHosts, READY } from "./matchers.ts";
import type { Stamp } from "./metadata.ts";
import { page } from "./pages.ts";
import { findPathRow, NOTE_PATH, NOTED_PATH } from "./paths.ts";
import { type RenderOptions, renderBody } from "./route.ts";
import { ALWAYS_NEEDED, configMap, JOINED_CELLS, mapOf, type Row, rowsOf } from "./rows.ts";

/** Caddy scans a map from the top on each request, so a long one is split, at the cost of a slower reload. */
const SPLIT_ABOVE = 1_250;
const PART_SIZE = 625;

/** Follows the map of hosts, so that what depends on the index does not scan that map again. */
const KEEP_INDEX: Handler = setVars({ [VARS.index]: COLUMNS.index });

export function renderInlineRoute(routes: Routes, stamp: Stamp, options: RenderOptions): CaddyRoute {
  const rows = rowsOf(routes, options.accessLog);
  const { hosts, paths, configs } = rows;
  const all = [...hosts, ...paths];
  // Only the label placeholders are lower-cased. The source needs as many as the deepest host has, or a deeper
  // host would pass for a shallower one; missing labels are empty, so shallower inputs are padded with dots.
  const depth = all.reduce((most, { host }) => Math.max(most, labelsIn(host)), 0);
  const source = Array.from({ length: depth }, (_, index) => `{http.request.host.labels.${depth - 1 - index}}`).join(
    ".",
  );
  const inputOf = (host: string): string => ".".repeat(depth - labelsIn(host)) + host;
  const byLabels = (part: Row[]): Handler => mapOf(part, source, inputOf);
  const parts = hosts.length > SPLIT_ABOVE ? split(hosts, Math.ceil(hosts.length / PART_SIZE)) : [];
  const single = parts.length === 0 && hosts.length > 0 ? [byLabels(hosts)] : [];
  // A single map goes outside the body, because Caddy decodes its JSON once per level of nesting. With paths it goes
  // inside, since it must follow their map.
  const [outside, inside] =
    paths.length === 0
      ? [single, []]
      : [[], [NOTE_PATH, ...findPathRow(rows, { host: source, inputOf, path: NOTED_PATH }), always(...single)]];

  // Rows and handlers are written together, so a config's index serves as its id.
  const policies = configs.map((config, index) => [String(index), config] as const);
  const ids = policies.map(([id]) => id);
  const keepRow = setVars({ ...ALWAYS_NEEDED, [VARS.cells]: JOINED_CELLS });
  const protocols = PROTOCOLS.filter((one) => configs.some(({ protocol }) => protocol === one));
  const body = renderBody(
    {
      rows: [...inside, ...parts.map((part) => when(hostsOf(part), byLabels(part)))],
      findRow: [always(KEEP_INDEX, configMap(configs, ids), ...rows.defineCells(), keepRow)],
      withoutRow: [when(HAD_NO_DOT, page("nothingHere"))],
      policies,
      metadata: { ...stamp, configs },
    },
    { ...options, protocols, isRecent: stamp.isRecent },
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
