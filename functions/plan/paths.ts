/**
 * Routes path prefixes of a workload's hosts to other workloads. A path's route is a copy of its target's route, so
 * it has the target's guard, Pod and wake token.
 */

import { annotation, READ, tooLong } from "../model/annotations.ts";
import { type PortRef, parsePort, parseReference, splitList } from "../model/names.ts";
import { type Key, keyOf, referenceOf, type Workload } from "../model/objects.ts";
import { isRefusal, quote, type Refusal, refuse } from "../model/reasons.ts";
import { memoizer } from "../runtime/memoize.ts";
import { containerPort } from "./backend.ts";
import { type HostResult, type PathResult, type Result, refusalsOf } from "./result.ts";
import { pathIdOf, type Route, type RouteConfig } from "./route.ts";

const MAX_PATHS = 20;
export const MAX_PREFIX_LENGTH = 128;

export interface Prefix {
  /** Whole segments, with a slash before each. */
  path: string;
  /** Absent if the entry cannot be parsed. The prefix then answers 404, and does not reach the host's own Pod. */
  target: { name: string; port: PortRef | undefined } | undefined;
}

/** Allows no character that would need escaping in a URL, a regexp class or an `@id`, and no segment of only dots. */
export const isPrefix = (path: string): boolean =>
  path.length <= MAX_PREFIX_LENGTH && /^(\/(?!\.+(\/|$))[\w.-]+)+$/.test(path);

/** Parses the paths annotation, such as `/api=api, /hooks=api:8081`. A bad entry does not affect the others. */
export function prefixesOf(workload: Workload): { prefixes: Prefix[]; mistakes: Refusal[] } {
  const entries = (annotation(workload, "paths") ?? "")
    .replace(/\s*([=:])(?:\s+(?![\s/]))?/g, "$1")
    .split(/[\s,;]+/)
    .filter(Boolean);
  const prefixes: Prefix[] = [];
  const mistakes = [tooLong(workload, "paths", "pathsFrom") ?? []].flat();
  const note = (entry: string, fault: string): unknown =>
    mistakes.push(refuse("InvalidPath", `${quote(entry)} in ${READ.paths} ${fault}.`));
  for (const entry of entries.slice(0, MAX_PATHS)) {
    const prefix = parseEntry(entry);
    if (!isPrefix(prefix.path)) {
      note(entry, `needs a prefix such as /api, of up to ${MAX_PREFIX_LENGTH} letters, digits and the marks / . _ -`);
    } else if (prefixes.some(({ path }) => path === prefix.path)) note(entry, "repeats a prefix");
    else {
      prefixes.push(prefix);
      if (!prefix.target) note(entry, "does not end in =NAME or =NAME:PORT");
    }
  }
  if (entries.length > MAX_PATHS)
    note(String(entries[MAX_PATHS]), `and those after it are past the limit of ${MAX_PATHS}`);
  return { prefixes, mistakes };
}

function parseEntry(entry: string): Prefix {
  const [, typed = "", name = "", portText] = /^([^=]*)=?([^:]*)(?::(.*))?$/.exec(entry) ?? [];
  const port = portText === undefined ? undefined : parsePort(portText);
  const reference = parseReference(name);
  const isReadable = reference !== undefined && (portText === undefined || port !== undefined);
  return {
    path: `/${typed.replace(/^\/|\/\*?$/g, "")}`,
    target: isReadable ? { name: reference, port } : undefined,
  };
}

/** Limited, because the hosts of each workload in `paths-from` are added to the origins in the target's rows. */
const MAX_PATHS_FROM = 10;

/** The names of the workloads whose paths may lead to this one. */
export const pathsFromOf = (workload: Pick<Workload, "annotations">): string[] =>
  splitList(annotation(workload, "pathsFrom")?.toLowerCase() ?? "")
    .slice(0, MAX_PATHS_FROM)
    .map((text) => parseReference(text) ?? text);

const [NO_HOST, NO_PATH]: [RouteConfig, RouteConfig] = [{ answer: "absent" }, { answer: "absentPath" }];

/** A route that answers 404. With no route at all, a prefix's requests would fall through to the host's own Pod. */
export const leadingNowhere = ({ id, host, path, workload }: Omit<Route, "upstream" | "config">): Route => ({
  id,
  host,
  path,
  workload,
  upstream: "",
  config: path ? NO_PATH : NO_HOST,
});

/**
 * What stands in for a path's route that Caddy rejects, so that its requests do not fall through to the host's own Pod. It has
 * an id of its own, since a duplicate id is the usual cause.
 */
export const closedPath = (route: Route): Route => ({
  ...leadingNowhere(route),
  id: `${route.id}~`,
  config: { answer: "blocked" },
});
export const isClosedPath = ({ id }: Route): boolean => id.endsWith("~");

/** Closes the paths whose routes Caddy has rejected, and gives their workload the reason. */
export function closingRejectedPaths(result: Result, rejectionOf: (route: Route) => Refusal | undefined): Result {
  const rejections = result.paths?.flatMap(({ route }) => rejectionOf(route) ?? []) ?? [];
  if (rejections.length === 0) return result;
  const paths = result.paths?.map((path): PathResult => {
    const [refusal, route] = [rejectionOf(path.route), closedPath(path.route)];
    return refusal ? { claim: { ...path.claim, id: route.id }, target: path.target, route, refusal } : path;
  });
  return { ...result, paths, refusals: [...result.refusals, ...rejections] };
}

/** The routes of the paths, and a 404 route for a host that has only paths, since a certificate needs a host's row. */
export const pathRoutesOf = ({ workload, hosts, paths }: Result): Route[] =>
  paths
    ? [
        ...paths.map(({ route }) => route),
        ...hosts.flatMap(({ claim, route, prefixes }) =>
          prefixes && !route ? leadingNowhere({ ...claim, workload: keyOf(workload) }) : [],
        ),
      ]
    : [];

const hasPrefixes = ({ hosts }: Result): boolean => hosts.some(({ prefixes }) => prefixes);

const memoized = memoizer<Result>();

/** Adds the routes of paths. Call it last, once it is settled who has each host and which hosts have a route. */
export function withPaths(results: readonly Result[]): readonly Result[] {
  if (!results.some(hasPrefixes)) return results;
  const byKey = new Map<Key, Result>(results.map((result) => [keyOf(result.workload), result]));
  return results.map((result) => {
    if (!hasPrefixes(result)) return result;
    const { namespace } = result.workload;
    const prefixes = result.hosts.find((host) => host.prefixes)?.prefixes ?? [];
    const targets = prefixes.map(({ target }) => target && byKey.get(keyOf({ namespace, name: target.name })));
    return memoized(result, targets, () => addPaths(result, prefixes, targets));
  });
}

function addPaths(result: Result, prefixes: readonly Prefix[], targets: ReadonlyArray<Result | undefined>): Result {
  const ends = prefixes.map((prefix, index) => ({
    prefix,
    target: targets[index],
    end: endOf(prefix, result, targets[index]),
  }));
  const paths = result.hosts.flatMap(({ claim, prefixes: applies }) =>
    (applies ? ends : []).map(({ prefix: { path }, target, end }): PathResult => {
      const place = { id: pathIdOf(claim.id, path), host: claim.host };
      const own = isRefusal(end) ? { claim, refusal: end } : end;
      const route = own.route ?? leadingNowhere({ ...place, path, workload: keyOf(result.workload) });
      return Object.assign({}, own, {
        claim: { ...own.claim, ...place },
        route: Object.assign({}, route, place, { path }),
        target: isRefusal(end) ? undefined : target,
      });
    }),
  );
  const mistakes = ends.flatMap(({ prefix, end }) => (prefix.target && isRefusal(end) ? end : []));
  return Object.assign({}, result, { paths, refusals: [...result.refusals, ...mistakes] });
}

/** Finds the target's own host for the port that the prefix names, or says why the prefix may not lead there. */
function endOf(
  { path, target: named }: Prefix,
  { workload: from }: Result,
  target: Result | undefined,
): HostResult | Refusal {
  if (!named) return refuse("InvalidPath", `The target of ${path} cannot be read.`);
  const leads = `${path} leads to ${named.name}`;
  if (!target) return refuse("PathTargetNotFound", `${leads}, which does not exist in namespace ${from.namespace}.`);
  const { workload, hosts, mainPort } = target;
  const agreed = pathsFromOf(workload);
  if (workload !== from && !agreed.includes(referenceOf(from))) {
    const among = agreed.length < MAX_PATHS_FROM ? "" : ` among its first ${MAX_PATHS_FROM}`;
    const typo = refusalsOf(target).find(({ reason }) => reason === "UnknownAnnotation");
    const message = `${leads}, whose ${READ.pathsFrom} does not name ${referenceOf(from)}${among}.`;
    return refuse("PathNotAllowed", typo ? `${message} There, ${typo.message}` : message);
  }
  const [first] = refusalsOf(target);
  if (hosts.length === 0 || first?.reason === "Disabled" || first?.reason === "Infrastructure") {
    return refuse("PathNotAllowed", `${leads}, which can have no route: ${first?.message}`);
  }
  const numberOf = (port: PortRef | undefined): PortRef | undefined =>
    (port && containerPort(workload.template.ports, port)) ?? port;
  const host = hosts.find(
    ({ claim }) => named.port === undefined || numberOf(claim.main ? mainPort : claim.port) === numberOf(named.port),
  );
  return host ?? refuse("InvalidPort", `${leads}, which does not list port ${named.port} in ${READ.ports}.`);
}
