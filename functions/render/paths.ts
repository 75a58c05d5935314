/** Finds the row of a path. Both the host table and the inline map do that before they look for the host's own. */
import { MAX_PREFIX_LENGTH } from "../plan/paths.ts";
import type { Route } from "../plan/route.ts";
import {
  type CaddyRoute,
  type Handler,
  noneOf,
  setVars,
  split,
  subroute,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { hostsOf } from "./matchers.ts";
import type { Rows } from "./rows.ts";

/**
 * Notes the first whole segments of the path, as far as they could be a prefix. This matcher decodes the path and
 * resolves its dot segments and doubled slashes, and leaves the request as it is.
 */
export const NOTE_PATH: CaddyRoute = when({
  path_regexp: { name: "caddy_router_path", pattern: `^([\\w./-]{0,${MAX_PREFIX_LENGTH}})(?:/|$)` },
});

export const NOTED_PATH = "{http.regexp.caddy_router_path.1}";

const HOSTS_PER_PART = 200;
const PREFIX = "{caddy_router_prefix}";

const asPattern = (text: string): string => text.replaceAll(".", "[.]");

interface Sources {
  /** A placeholder that equals a host's `inputOf`. */
  host: string;
  inputOf?(host: string): string;
  path: string;
}

/**
 * Of two maps with the same placeholders, Caddy uses the first. So the map of paths runs only for a request that has a
 * prefix, and a host without paths costs one host matcher.
 */
export function findPathRow({ paths, mapOf }: Rows, { host, inputOf = (one) => one, path }: Sources): CaddyRoute[] {
  if (paths.length === 0) return [];
  const byHost = new Map<string, Route[]>();
  for (const route of paths) byHost.set(route.host, [...(byHost.get(route.host) ?? []), route]);

  const lookIn = (part: Array<[string, Route[]]>): CaddyRoute => {
    const prefixes: Handler = {
      handler: "map",
      source: `${host}${path}/`,
      destinations: [PREFIX],
      mappings: part.map(([name, routes]) => {
        // The routes are sorted by path, so reversing them puts `/a/b` before `/a`.
        const longestFirst = routes.map((route) => asPattern(String(route.path))).reverse();
        return { input_regexp: `^${asPattern(inputOf(name))}(${longestFirst.join("|")})/`, outputs: ["$1"] };
      }),
    };
    const routes = part.flatMap(([, some]) => some);
    const row = when(noneOf(varIs(VARS.prefix, "")), mapOf(routes, host + variable(VARS.prefix), inputOf));
    return when(hostsOf(routes), prefixes, setVars({ [VARS.prefix]: PREFIX }), subroute(row));
  };
  const parts = split([...byHost], Math.ceil(byHost.size / HOSTS_PER_PART));
  return [when(hostsOf(paths), subroute(...parts.map(lookIn)))];
}
