import { isUpstream } from "../../plan/addresses.ts";
import { isHost } from "../../plan/names.ts";
import { deploymentOf, type Route, type RouteConfig, type Routes } from "../../plan/route.ts";
import type { Mapping } from "./inline.ts";
import { type CaddyRoute, COLUMNS } from "./json.ts";
import { METADATA_ID, parseMetadata } from "./metadata.ts";
import { accessIn } from "./rows.ts";

/** Reads back what `renderRoute` wrote. A mapping that we could not have written is left out. */
export function parseRoute(ours: CaddyRoute | undefined): { routes: Routes; revision: string | undefined } {
  const outer = ours?.handle ?? [];
  const handlers = [...outer, ...outer.flatMap(({ routes }) => routes ?? []).flatMap(({ handle }) => handle ?? [])];
  const handler = handlers.find((one) => one["@id"] === METADATA_ID);
  const { configs = [] } = parseMetadata(handler) ?? {};

  const byHost = new Map<string, Route>();
  for (const { mappings = [], destinations } of handlers) {
    for (const mapping of mappings as Array<Partial<Mapping>>) {
      const route = parseMapping(mapping, destinations as string[], configs);
      if (route) byHost.set(route.host, route);
    }
  }
  const routes = new Map([...byHost.values()].map((route) => [route.id, route]));
  return { routes, revision: handler?.revision?.toString() };
}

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
