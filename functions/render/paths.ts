/** Finds the row of a path. Both the host table and the inline map do that before they look for the host's own. */
import { MAX_PREFIX_LENGTH } from "../plan/paths.ts";
import { workloadOf } from "../plan/route.ts";
import { groupBy } from "../runtime/collections.ts";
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
import { mapOf, type Row, type Rows } from "./rows.ts";

/**
 * Notes the first whole segments of the path, as far as they could be a prefix. This matcher decodes the path and
 * resolves its dot segments and doubled slashes, and leaves the request as it is.
 */
export const NOTE_PATH: CaddyRoute = when({
  path_regexp: { name: "caddy_router_path", pattern: `^([\\w./-]{0,${MAX_PREFIX_LENGTH}})(?:/|$)` },
});

export const NOTED_PATH = "{http.regexp.caddy_router_path.1}";

const SITES_PER_PART = 200;
/** The host under which the rows of a request's paths stand. */
export const SITE = "{caddy_router_site}";
const PREFIX = "{caddy_router_prefix}";

const asPattern = (text: string): string => text.replaceAll(".", "[.]");

interface Sources {
  /** A placeholder that equals a host's `inputOf`. */
  host: string;
  inputOf?(host: string): string;
  path: string;
}

/** The hosts of one workload that have the same paths. Only the first has rows, so that hosts and paths do not multiply. */
interface Site {
  hosts: [string, ...string[]];
  rows: Row[];
}

function sitesOf(paths: readonly Row[]): Site[] {
  const byHost = groupBy(paths, ({ host }) => [host]);
  const sites = new Map<string, Site>();
  // The main host has the shortest ids, and so comes first.
  for (const [host, rows] of [...byHost].sort(([, [a]], [, [b]]) => a.id.length - b.id.length)) {
    const key = [workloadOf(rows[0].id), ...rows.flatMap(({ path, outputs }) => [path, ...outputs])].join("\n");
    if (!sites.get(key)?.hosts.push(host)) sites.set(key, { hosts: [host], rows });
  }
  return [...sites.values()];
}

/**
 * Of two maps with the same placeholders, Caddy uses the first. So the map of paths runs only for a request that has a
 * prefix, and a host without paths costs one host matcher.
 */
export function findPathRow({ paths }: Rows, { host, inputOf = (one) => one, path }: Sources): CaddyRoute[] {
  if (paths.length === 0) return [];
  const lookIn = (part: Site[]): CaddyRoute => {
    const site: Handler = {
      handler: "map",
      source: host,
      destinations: [SITE],
      mappings: part.flatMap(({ hosts: [first, ...others] }) =>
        others.map((other) => ({ input: inputOf(other), outputs: [inputOf(first)] })),
      ),
      defaults: [host],
    };
    const prefixes: Handler = {
      handler: "map",
      source: `${SITE}${path}/`,
      destinations: [PREFIX],
      mappings: part.map(({ hosts: [first], rows }) => {
        // The rows are sorted by path, so reversing them puts `/a/b` before `/a`.
        const longestFirst = rows.map((row) => asPattern(row.path)).reverse();
        return { input_regexp: `^${asPattern(inputOf(first))}(${longestFirst.join("|")})/`, outputs: ["$1"] };
      }),
    };
    const rows = part.flatMap((one) => one.rows);
    const row = when(noneOf(varIs(VARS.prefix, "")), mapOf(rows, SITE + variable(VARS.prefix), inputOf));
    const hosts = part.flatMap((one) => one.hosts);
    return when({ host: hosts }, site, prefixes, setVars({ [VARS.prefix]: PREFIX }), subroute(row));
  };
  const sites = sitesOf(paths);
  const parts = split(sites, Math.ceil(sites.length / SITES_PER_PART));
  return [when(hostsOf(paths), subroute(...parts.map(lookIn)))];
}
