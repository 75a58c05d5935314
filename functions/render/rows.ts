/**
 * One row for each host, with all that a workload or its Pod can change. Rows are the mappings of Caddy's `map`. Caddy
 * parses every row again at each write, so each byte here slows every tenant's changes.
 */

import { compare, type Key, nameOf, namespaceOf } from "../model/objects.ts";
import {
  causeFor,
  configsIn,
  digestOf,
  holderOf,
  mainIdOf,
  type Route,
  type RouteConfig,
  type Routes,
} from "../plan/route.ts";
import { groupBy } from "../runtime/collections.ts";
import { sha256 } from "../runtime/hash.ts";
import { memoizer } from "../runtime/memoize.ts";
import { CELLS, COLUMNS, type Handler, VARS, variable } from "./json.ts";
import { accessCells } from "./ownership.ts";

export interface Mapping {
  "@id": string;
  input: string;
  outputs: string[];
}

/** A row's cells, joined by tabs. One string costs Caddy far less than a column for each. */
export const JOINED_CELLS = "{caddy_router_joined_cells}";

export type Cells = Partial<Record<keyof typeof CELLS, string>>;

/** It stays the same object for as long as it is unchanged. */
export interface Row {
  id: string;
  host: string;
  /** Empty in the row of a whole host. */
  path: string;
  /** The upstream, the index of the config, and the joined cells. */
  outputs: [string, string, string];
  /** The long texts that the cells refer to. */
  longTexts: ReadonlyArray<[placeholder: string, text: string]>;
}

export interface Rows {
  /** The rows of whole hosts, sorted by host. */
  hosts: Row[];
  /** The rows of path prefixes, sorted by host and path. */
  paths: Row[];
  /** The distinct route configs. A row's second output is an index into this list. */
  configs: RouteConfig[];
  /** Defines the placeholders that stand for long texts, and for each single cell. The variable `cells` must be set next. */
  defineCells(): Handler[];
}

const memoized = memoizer<Row>();

export function rowsOf(routes: Routes, accessLog: boolean): Rows {
  const configs = [...configsIn(routes)].sort(([a], [b]) => compare(a, b));
  const indexes = new Map(configs.map(([digest], index) => [digest, String(index)]));
  const originsOf = originsAmong(routes);
  const rows = Array.from(routes.values(), (route) => {
    const index = indexes.get(digestOf(route.config)) ?? "";
    const origins = originsOf.get(route.workload) ?? [];
    return memoized(route, [index, accessLog, ...origins], () => rowFor(route, index, origins, accessLog));
  }).sort((a, b) => compare(a.host, b.host) || compare(a.path, b.path));
  const longTexts = new Map(rows.filter((row) => row.longTexts.length > 0).flatMap((row) => row.longTexts));
  const defineLongTexts = { handler: "map", destinations: [...longTexts.keys()], defaults: [...longTexts.values()] };
  return {
    hosts: rows.filter(({ path }) => !path),
    paths: rows.filter(({ path }) => path),
    configs: configs.map(([, config]) => config),
    defineCells: () => [
      splitting(variable(VARS.cells), `^${cellsPattern(Object.keys(CELLS).length)}$`, Object.values(CELLS)),
      ...(longTexts.size > 0 ? [defineLongTexts] : []),
    ],
  };
}

/** Builds the map for some rows. Caddy compares `source` with each row's `inputOf(host)` plus its path. */
export function mapOf(rows: readonly Row[], source: string, inputOf = (host: string): string => host): Handler {
  const width = rows.some(({ outputs: [, , cells] }) => cells) ? 3 : 2;
  return {
    handler: "map",
    source,
    destinations: [COLUMNS.upstream, COLUMNS.index, JOINED_CELLS].slice(0, width),
    mappings: rows.map(
      ({ id, host, path, outputs }): Mapping => ({
        "@id": id,
        input: inputOf(host) + path,
        outputs: outputs.slice(0, width),
      }),
    ),
  };
}

/** A pattern with a group for each of this many cells. A row leaves out the empty cells at its end. */
export const cellsPattern = (count: number): string =>
  `([^\\t]*)${count > 1 ? `(?:\\t${cellsPattern(count - 1)})?` : ""}`;

/** Defines one placeholder for each group of the pattern. */
export const splitting = (source: string, pattern: string, destinations: readonly string[]): Handler => ({
  handler: "map",
  source,
  destinations,
  mappings: [{ input_regexp: pattern, outputs: destinations.map((_, index) => `$${index + 1}`) }],
});

/** The columns that every request needs, by the variable that keeps each. */
export const ALWAYS_NEEDED = {
  [VARS.upstream]: COLUMNS.upstream,
  [VARS.config]: COLUMNS.config,
  [VARS.answer]: COLUMNS.answer,
  [VARS.protocol]: COLUMNS.protocol,
};

/** The columns that follow from the index. `ids` has the config id for each of the configs. */
export const configMap = (
  configs: readonly RouteConfig[],
  ids: readonly string[],
  answerOf = ({ answer }: RouteConfig): string => answer,
): Handler => ({
  handler: "map",
  source: variable(VARS.index),
  destinations: [COLUMNS.config, COLUMNS.answer, COLUMNS.protocol, COLUMNS.waitingReason, COLUMNS.cause],
  mappings: configs.map((config, index) => {
    const { protocol = "", waitingReason } = config;
    return {
      input: String(index),
      outputs: [ids[index], answerOf(config), protocol, waitingReason ?? "", causeFor(config)],
    };
  }),
});

/**
 * A list of shares or origins that is longer than this stands once, and each row has a placeholder for it. The config then
 * grows with hosts plus paths plus shares, and not with their product.
 */
const LONGEST_IN_ROW = 100;

export const LONG_TEXT = /\{caddy_router_text_[\w-]+\}/g;

function rowFor(route: Route, index: string, origins: readonly string[], accessLog: boolean): Row {
  const { id, host, path = "", workload, upstream, config, access, token } = route;
  const longTexts: Array<[string, string]> = [];
  const shortened = (text: string): string => {
    if (text.length <= LONGEST_IN_ROW) return text;
    const placeholder = `{caddy_router_text_${sha256(text).slice(0, 22)}}`;
    longTexts.push([placeholder, text]);
    return placeholder;
  };
  const isNamed = accessLog || Boolean(config.auth?.forward || config.auth?.basic || path || token);
  const cells: Cells = {
    ...(isNamed && { namespace: namespaceOf(workload), name: nameOf(workload) }),
    ...(access && accessCells(access, shortened)),
    // A path takes requests only from its own host.
    origins: access && !path ? origins.map(shortened).join(" ") : "",
    tokenEnd: token?.slice(mainIdOf(workload).length),
  };
  const ordered = Object.keys(CELLS).map((name) => cells[name as keyof Cells] ?? "");
  const joined = ordered.slice(0, ordered.findLastIndex(Boolean) + 1).join("\t");
  return { id, host, path, outputs: [upstream, index, joined], longTexts };
}

/**
 * The hosts of each workload that has several, as a Content-Security-Policy lists them:
 * `a.example.com:* b.example.com:*`. Only hosts with a route count, since a host that the workload claimed and lost may be
 * another tenant's. The hosts of a site count for the targets of its paths too, so there is one list for each holder of hosts.
 */
function originsAmong(routes: Routes): Map<Key, string[]> {
  const further: Route[] = [];
  // Only the id of a main host has no colon.
  for (const [id, route] of routes) if (id.includes(":")) further.push(route);
  const listsOf = ([workload, some]: [Key, Route[]]): [Key, string[]] => {
    const main = routes.get(mainIdOf(workload));
    const byHolder = groupBy(main ? [main, ...some] : some, (route) => [holderOf(route)]);
    const lists = Array.from(byHolder.values(), (held) =>
      [...new Set(held.map(({ host }) => `${host}:*`))].sort().join(" "),
    );
    return [workload, lists.sort()];
  };
  return new Map(
    Array.from(
      groupBy(further, ({ workload }) => [workload]),
      listsOf,
    ),
  );
}
