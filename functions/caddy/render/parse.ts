/** Reads back what we have rendered. */

import { isUpstream } from "../../plan/addresses.ts";
import { isHost } from "../../plan/names.ts";
import type { Access } from "../../plan/policy/access.ts";
import { deploymentOf, type Route, type RouteConfig, type Routes } from "../../plan/route.ts";
import { namesIn } from "./access-patterns.ts";
import { type CaddyRoute, COLUMNS, type Handler } from "./json.ts";
import { type Lookup, METADATA_ID, parseMetadata } from "./metadata.ts";
import type { Mapping } from "./rows.ts";

export interface Parsed {
  routes: Routes;
  revision: string | undefined;
  /** The config ids that the rows use. */
  ids: string[];
  /** Present for a route that looks its rows up in the host table. */
  lookup: Lookup | undefined;
}

/** Takes our route in the proxy, or our routes in the table. A row that we could not have written is left out. */
export function parseRoutes(ours: readonly CaddyRoute[]): Parsed {
  const outer = ours.flatMap(({ handle }) => handle ?? []);
  const handlers = [...outer, ...outer.flatMap(({ routes }) => routes ?? []).flatMap(({ handle }) => handle ?? [])];
  const handler = handlers.find((one) => one["@id"] === METADATA_ID);
  const { configs = [], lookup } = parseMetadata(handler) ?? {};

  const byHost = new Map<string, Route>();
  for (const map of handlers) {
    for (const mapping of mappingsOf(map)) {
      const route = parseMapping(mapping, map.destinations as string[], configs);
      if (route) byHost.set(route.host, route);
    }
  }
  const byIndex = handlers.filter(({ destinations }) => Object(destinations)[0] === COLUMNS.config);
  return {
    routes: new Map([...byHost.values()].map((route) => [route.id, route])),
    revision: handler?.revision?.toString(),
    ids: byIndex.flatMap(mappingsOf).map(({ outputs }) => String(outputs?.[0])),
    lookup,
  };
}

const mappingsOf = ({ mappings = [] }: Handler): Array<Partial<Mapping>> => mappings as Array<Partial<Mapping>>;

function parseMapping(
  mapping: Partial<Mapping>,
  columns: readonly string[],
  configs: readonly RouteConfig[],
): Route | undefined {
  const { "@id": id = "", input = "", outputs: [upstream, index] = [] } = mapping;
  const host = input.replace(/^\.+/, "");
  const deployment = deploymentOf(id);
  const config = configs[Number(index)];
  if (!deployment || !config || !isHost(host) || typeof upstream !== "string") return undefined;
  if (config.answer === "proxy" ? !isUpstream(upstream) : upstream !== "") return undefined;
  const cell = (placeholder: string): string => String(mapping.outputs?.[columns.indexOf(placeholder)] ?? "");
  const wakeToken = config.sleep && /^[\w.: -]+$/.exec(cell(COLUMNS.wakeToken))?.[0];
  const route = { id, host, deployment, upstream, config, wakeToken };
  if (!config.auth?.forward?.ownership) return route;
  const access = accessIn(cell);
  return access && { ...route, access };
}

function accessIn(cell: (placeholder: string) => string): Access | undefined {
  const [users, groups] = [namesIn(cell(COLUMNS.users)), namesIn(cell(COLUMNS.groups))];
  const owner = cell(COLUMNS.owner) ? users.shift() : groups.shift()?.replace(/^/, "group:");
  const audience = (["named", "signed-in", "public"] as const).find((one) => one === cell(COLUMNS.audience));
  return owner && audience ? { owner, users, groups, audience } : undefined;
}
