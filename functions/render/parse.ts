/** Reads back what we have rendered. */

import { isUpstream } from "../model/addresses.ts";
import { isHost, isObjectName } from "../model/names.ts";
import { type Key, keyOf, namespaceOf } from "../model/objects.ts";
import { isPrefix } from "../plan/paths.ts";
import type { Access } from "../plan/policy/access.ts";
import { deploymentOf, placeOf, type Route, type RouteConfig, type Routes } from "../plan/route.ts";
import type { ResyncDue } from "../plan/staleness.ts";
import { type CaddyRoute, COLUMNS, type Handler } from "./json.ts";
import { type Lookup, METADATA_ID, parseMetadata } from "./metadata.ts";
import { namesIn } from "./ownership.ts";
import type { Mapping } from "./rows.ts";

export interface Parsed {
  routes: Routes;
  revision: string | undefined;
  /** The config ids that the rows use. */
  ids: string[];
  /** Present for a route that looks its rows up in the host table. */
  lookup: Lookup | undefined;
  resyncDue: ResyncDue | undefined;
}

/** Takes our route in the proxy, or our routes in the table. A row that we could not have written is left out. */
export function parseRoutes(ours: readonly CaddyRoute[]): Parsed {
  const handlers = handlersIn(ours);
  const handler = handlers.find((one) => one["@id"] === METADATA_ID);
  const { configs = [], lookup, resyncDue } = parseMetadata(handler) ?? {};

  const byPlace = new Map<string, Route>();
  for (const map of handlers) {
    for (const mapping of mappingsOf(map)) {
      const route = parseMapping(mapping, map.destinations as string[], configs);
      if (route) byPlace.set(placeOf(route), route);
    }
  }
  const byIndex = handlers.filter(({ destinations }) => Object(destinations)[0] === COLUMNS.config);
  return {
    routes: new Map([...byPlace.values()].map((route) => [route.id, route])),
    revision: handler?.revision?.toString(),
    ids: byIndex.flatMap(mappingsOf).map(({ outputs }) => String(outputs?.[0])),
    lookup,
    resyncDue,
  };
}

const handlersIn = (routes: readonly CaddyRoute[] = []): Handler[] =>
  routes.flatMap(({ handle = [] }) => handle.flatMap((handler) => [handler, ...handlersIn(handler.routes)]));

const mappingsOf = ({ mappings = [] }: Handler): Array<Partial<Mapping>> => mappings as Array<Partial<Mapping>>;

function parseMapping(
  mapping: Partial<Mapping>,
  columns: readonly string[],
  configs: readonly RouteConfig[],
): Route | undefined {
  const { "@id": id = "", input = "", outputs: [upstream, index] = [] } = mapping;
  const [, host = "", path] = /^\.*([^/]*)(\/.*)?$/s.exec(input) ?? [];
  const cell = (placeholder: string): string => String(mapping.outputs?.[columns.indexOf(placeholder)] ?? "");
  const holder = deploymentOf(id);
  const deployment = holder && path ? targetIn(holder, path, cell(COLUMNS.name)) : holder;
  const config = configs[Number(index)];
  if (!deployment || !config || !isHost(host) || typeof upstream !== "string") return undefined;
  if (config.answer === "proxy" ? !isUpstream(upstream) : upstream !== "") return undefined;
  const wakeToken = config.sleep && /^[\w.: -]+$/.exec(cell(COLUMNS.wakeToken))?.[0];
  const route = { id, host, path, deployment, upstream, config, wakeToken };
  if (!config.auth?.forward?.ownership) return route;
  const access = accessIn(cell);
  return access && { ...route, access };
}

const targetIn = (holder: Key, path: string, name: string): Key | undefined =>
  isPrefix(path) && isObjectName(name) ? keyOf({ namespace: namespaceOf(holder), name }) : undefined;

function accessIn(cell: (placeholder: string) => string): Access | undefined {
  const [users, groups] = [namesIn(cell(COLUMNS.users)), namesIn(cell(COLUMNS.groups))];
  const owner = cell(COLUMNS.owner) ? users.shift() : groups.shift()?.replace(/^/, "group:");
  const audience = (["named", "signed-in", "public"] as const).find((one) => one === cell(COLUMNS.audience));
  return owner && audience ? { owner, users, groups, audience } : undefined;
}
