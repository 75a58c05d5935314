/** Reads back what we have rendered. */

import { isUpstream } from "../model/addresses.ts";
import { isHost, parseReference } from "../model/names.ts";
import { type Key, keyOf, namespaceOf } from "../model/objects.ts";
import { isPrefix } from "../plan/paths.ts";
import type { Policy } from "../plan/policy/policy.ts";
import {
  holderOf,
  joinConfig,
  mainIdOf,
  pathIdOf,
  placeOf,
  type Route,
  type RouteConfig,
  type Routes,
  workloadOf,
} from "../plan/route.ts";
import type { ResyncDue } from "../plan/staleness.ts";
import { groupBy } from "../runtime/collections.ts";
import { type CaddyRoute, CELLS, COLUMNS, type Handler } from "./json.ts";
import { type Lookup, METADATA_ID, parseMetadata } from "./metadata.ts";
import { accessIn } from "./ownership.ts";
import { SITE } from "./paths.ts";
import { type Cells, LONG_TEXT, type Mapping } from "./rows.ts";

export interface Parsed {
  routes: Routes;
  revision: string | undefined;
  isRecent: boolean;
  /** The config ids that the rows use. */
  ids: string[];
  /** Present for a route that looks its rows up in the host table. */
  lookup: Lookup | undefined;
  resyncDue: ResyncDue | undefined;
}

/**
 * Takes our route in the proxy, or our routes in the table with the proxy's policies by config id. A row that we could not have
 * written is left out.
 */
export function parseRoutes(ours: readonly CaddyRoute[], policies: ReadonlyMap<string, Policy> = new Map()): Parsed {
  const handlers = handlersIn(ours);
  const handler = handlers.find((one) => one["@id"] === METADATA_ID);
  const { states = [], isRecent = false, lookup, resyncDue, ...metadata } = parseMetadata(handler) ?? {};
  const configs =
    metadata.configs ?? states.map(([id, state]) => policies.get(id) && joinConfig(state, policies.get(id) ?? {}));
  const mappingsFor = (placeholder: string): Array<Partial<Mapping>> =>
    handlers.flatMap(({ destinations, mappings = [] }) =>
      Object(destinations)[0] === placeholder ? (mappings as Array<Partial<Mapping>>) : [],
    );

  const texts = new Map(handlers.flatMap(defaultsIn));
  const rows = mappingsFor(COLUMNS.upstream).flatMap((mapping) => parseRow(mapping, configs, texts) ?? []);
  const byPlace = new Map([...rows, ...sharedPaths(mappingsFor(SITE), rows)].map((route) => [placeOf(route), route]));
  return {
    routes: new Map([...byPlace.values()].map((route) => [route.id, route])),
    revision: handler?.revision?.toString(),
    isRecent,
    ids: mappingsFor(COLUMNS.config).map(({ outputs }) => String(outputs?.[0])),
    lookup,
    resyncDue,
  };
}

const handlersIn = (routes: readonly CaddyRoute[] = []): Handler[] =>
  routes.flatMap(({ handle = [] }) => handle.flatMap((handler) => [handler, ...handlersIn(handler.routes)]));

const defaultsIn = ({ destinations, defaults }: Handler): Array<[placeholder: string, text: string]> =>
  Array.isArray(defaults) ? defaults.map((text, index) => [Object(destinations)[index], String(text)]) : [];

/** An inline map pads a host with dots. */
const unpadded = (input = ""): string => input.replace(/^\.+/, "");

function parseRow(
  { "@id": id = "", input, outputs: [upstream, index, joined = ""] = [] }: Partial<Mapping>,
  configs: ReadonlyArray<RouteConfig | undefined>,
  texts: ReadonlyMap<string, string>,
): Route | undefined {
  const [, host = "", path] = /^([^/]*)(\/.*)?$/s.exec(unpadded(input)) ?? [];
  const cells = cellsIn(String(joined), texts);
  const holder = workloadOf(id);
  const workload = holder && path ? targetIn(holder, path, cells.name) : holder;
  const config = configs[Number(index)];
  if (!workload || !config || !isHost(host) || typeof upstream !== "string") return undefined;
  if (config.answer === "proxy" ? !isUpstream(upstream) : upstream !== "") return undefined;
  const token =
    (config.sleep || config.answer === "home") && /^[\w.: -]+$/.test(cells.tokenEnd)
      ? mainIdOf(workload) + cells.tokenEnd
      : undefined;
  const route = { id, host, path, workload, upstream, config, token };
  if (!config.auth?.forward?.ownership) return route;
  const access = accessIn(cells);
  return access && { ...route, access };
}

function cellsIn(joined: string, texts: ReadonlyMap<string, string>): Required<Cells> {
  const values = joined.replace(LONG_TEXT, (placeholder) => texts.get(placeholder) ?? "").split("\t");
  return Object.fromEntries(Object.keys(CELLS).map((name, index) => [name, values[index] ?? ""])) as Required<Cells>;
}

const targetIn = (holder: Key, path: string, name: string): Key | undefined =>
  isPrefix(path) && parseReference(name) === name ? keyOf({ namespace: namespaceOf(holder), name }) : undefined;

/** The routes of the paths that a workload's custom hosts share with another of its hosts. */
function sharedPaths(sites: ReadonlyArray<Partial<Mapping>>, rows: readonly Route[]): Route[] {
  const pathsAt = groupBy(rows, ({ host, path }) => (path ? [host] : []));
  return sites.flatMap(({ input, outputs }) => {
    const host = unpadded(input);
    const paths = (isHost(host) && pathsAt.get(unpadded(String(outputs?.[0])))) || [];
    return paths.map((row) => ({ ...row, host, id: pathIdOf(`${mainIdOf(holderOf(row))}:${host}`, String(row.path)) }));
  });
}
