import { annotation, READ, tooLong } from "../model/annotations.ts";
import { isObjectName, type PortRef, parsePort, splitList } from "../model/names.ts";
import { type Deployment, type Key, keyOf } from "../model/objects.ts";
import { isRefusal, quote, type Refusal, refuse } from "../model/reasons.ts";
import { memoizer } from "../runtime/memoize.ts";
import { containerPort } from "./backend.ts";
import { type HostResult, type PathResult, type Result, refusalsOf } from "./result.ts";
import type { Route, RouteConfig } from "./route.ts";

/** Reads the annotation that leads prefixes of a Deployment's hosts to other Deployments. */

const MAX_PATHS = 20;
export const MAX_PREFIX_LENGTH = 128;

export interface Prefix {
  /** Whole segments, with a slash before each. */
  path: string;
  /** Absent if it cannot be read. The prefix then leads nowhere, and not to the host's own Deployment. */
  target: { name: string; port: PortRef | undefined } | undefined;
}

/** No character of it means anything in a URL, a pattern's class or an `@id`, and no segment is only dots. */
export const isPrefix = (path: string): boolean =>
  path.length <= MAX_PREFIX_LENGTH && /^(\/(?!\.+(\/|$))[\w.-]+)+$/.test(path);

/** Reads `/api=api, /hooks=api:8081`. A mistake costs no other entry its effect. */
export function prefixesOf(deployment: Deployment): { prefixes: Prefix[]; mistakes: Refusal[] } {
  const entries = (annotation(deployment, "paths") ?? "")
    .replace(/\s*([=:])(?:\s+(?![\s/]))?/g, "$1")
    .split(/[\s,;]+/)
    .filter(Boolean);
  const prefixes: Prefix[] = [];
  const mistakes = [tooLong(deployment, "paths", "pathsFrom") ?? []].flat();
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
  const isReadable = isObjectName(name.toLowerCase()) && (portText === undefined || port !== undefined);
  return {
    path: `/${typed.replace(/^\/|\/\*?$/g, "")}`,
    target: isReadable ? { name: name.toLowerCase(), port } : undefined,
  };
}

/** A path's route is a copy of its target's own, so it has that guard, that Pod and that wake token, and no other. */

/** The hosts of each are origins in the target's rows. */
const MAX_PATHS_FROM = 10;

/** The names of the Deployments whose paths may lead to this one. */
export const pathsFromOf = (deployment: Pick<Deployment, "annotations">): string[] =>
  splitList(annotation(deployment, "pathsFrom")?.toLowerCase() ?? "").slice(0, MAX_PATHS_FROM);

const NOTHING_HERE: RouteConfig = { answer: "absent" };

/** Answers 404 in a route's place, where no route would leave its requests to another. */
export const leadingNowhere = ({ id, host, path, deployment }: Omit<Route, "upstream" | "config">): Route => ({
  id,
  host,
  path,
  deployment,
  upstream: "",
  config: NOTHING_HERE,
});

/** With one for each of their hosts that has no route, since only a host with a row gets a certificate. */
export const pathRoutesOf = ({ deployment, hosts, paths }: Result): Route[] =>
  paths
    ? [
        ...paths.map(({ route }) => route),
        ...hosts.flatMap(({ claim, route, prefixes }) =>
          prefixes && !route ? leadingNowhere({ ...claim, deployment: keyOf(deployment) }) : [],
        ),
      ]
    : [];

const hasPrefixes = ({ hosts }: Result): boolean => hosts.some(({ prefixes }) => prefixes);

const memoized = memoizer<Result>();

/** Comes last, once it is settled who has which host, and which hosts have a route. */
export function withPaths(results: readonly Result[]): readonly Result[] {
  if (!results.some(hasPrefixes)) return results;
  const byKey = new Map<Key, Result>(results.map((result) => [keyOf(result.deployment), result]));
  return results.map((result) => {
    if (!hasPrefixes(result)) return result;
    const { namespace } = result.deployment;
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
      const place = { id: `${claim.id}${claim.main ? ":" : ""}${path.replaceAll("/", "~")}`, host: claim.host };
      const own = isRefusal(end) ? { claim, refusal: end } : end;
      const route = own.route ?? leadingNowhere({ ...place, deployment: keyOf(result.deployment) });
      return {
        ...own,
        claim: { ...own.claim, ...place },
        route: { ...route, ...place, path },
        target: isRefusal(end) ? undefined : target,
      };
    }),
  );
  const mistakes = ends.flatMap(({ prefix, end }) => (prefix.target && isRefusal(end) ? end : []));
  return { ...result, paths, refusals: [...result.refusals, ...mistakes] };
}

/** The target's own host for the port that the prefix leads to. */
function endOf(
  { path, target: named }: Prefix,
  { deployment: from }: Result,
  target: Result | undefined,
): HostResult | Refusal {
  if (!named) return refuse("InvalidPath", `The target of ${path} cannot be read.`);
  const leads = `${path} leads to Deployment ${named.name}`;
  if (!target) return refuse("PathTargetNotFound", `${leads}, which does not exist in namespace ${from.namespace}.`);
  const { deployment, hosts, mainPort } = target;
  if (deployment !== from && !pathsFromOf(deployment).includes(from.name))
    return refuse(
      "PathNotAllowed",
      `${leads}, whose ${READ.pathsFrom} does not name ${from.name} among its first ${MAX_PATHS_FROM}.`,
    );
  const [first] = refusalsOf(target);
  if (hosts.length === 0 || first?.reason === "Disabled" || first?.reason === "Infrastructure") {
    return refuse("PathNotAllowed", `${leads}, which can have no route: ${first?.message}`);
  }
  const numberOf = (port: PortRef | undefined): PortRef | undefined =>
    (port && containerPort(deployment.template.ports, port)) ?? port;
  const host = hosts.find(
    ({ claim }) => named.port === undefined || numberOf(claim.main ? mainPort : claim.port) === numberOf(named.port),
  );
  return host ?? refuse("InvalidPort", `${leads}, which does not list port ${named.port} in ${READ.ports}.`);
}
