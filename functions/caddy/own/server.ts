import type { OperatorHosts } from "../../plan/fit.ts";
import type { CaddyRoute, Config, Handler, Matcher, Server } from "../../render/json.ts";
import { TABLE_VARIABLE } from "../../render/lookup.ts";
import { READY_HOST } from "../../render/matchers.ts";
import { operatorHostsOf, operatorRoutes } from "./placement.ts";

/** What a server of the operator's does without our route, which writing the route must not change. */

export const serversIn = (config: Config): Record<string, Server> => config.apps?.http?.servers ?? {};

/** Under this path, the site that checks the token calls the function at the address in the query, and tells what came of it. */
export const FUNCTION_PROBE = { path: "/function", dial: "{http.request.uri.query.address}" } as const;

const portOf = (address: string): string => address.slice(address.lastIndexOf(":") + 1);
const portsOf = ({ listen = [] }: Server): string[] => listen.map(portOf);

function usualPorts({ apps }: Config): { http: string; https: string } {
  return { http: String(apps?.http?.http_port ?? 80), https: String(apps?.http?.https_port ?? 443) };
}

function managesHttps(server: Server, config: Config): boolean {
  return !server.automatic_https?.disable && portsOf(server).some((port) => port !== usualPorts(config).http);
}

const topLevelHosts = (server: Server): string[] =>
  operatorRoutes(server).flatMap(({ match = [] }) => match.flatMap(({ host = [] }) => host));

/** Automatic HTTPS sees no others. */
const managedHosts = (server: Server): string[] =>
  topLevelHosts(server).filter((host) => !server.automatic_https?.skip?.includes(host));

export function servesTls(server: Server, config: Config): boolean {
  if (server.tls_connection_policies?.length) return true;
  const isOnHttpsPort = portsOf(server).every((port) => port === usualPorts(config).https);
  return managesHttps(server, config) && (isOnHttpsPort || managedHosts(server).length > 0);
}

/** Whether one host in a top-level matcher would turn all of this server's sites into HTTPS. */
export const wouldTurnToHttps = (server: Server, config: Config): boolean =>
  managesHttps(server, config) && !servesTls(server, config);

/**
 * The hosts of other servers that we would affect by serving them here. On the HTTP port, our route comes before the
 * redirects to those servers. With automatic HTTPS, Caddy adds a redirect to us, ahead of all but a site's own route.
 */
export function redirectedHosts(server: Server, config: Config): string[] {
  const redirects = (one: Server): boolean => managesHttps(one, config) && !one.automatic_https?.disable_redirects;
  const others = Object.values(serversIn(config)).filter((other) => other !== server);
  const managed = others.filter(redirects).flatMap(managedHosts);
  if (!redirects(server) || !servesTls(server, config))
    return portsOf(server).includes(usualPorts(config).http) ? managed : [];
  const nested = others.flatMap((other) =>
    [...operatorHostsOf(other, []).reserved].filter((host) => !topLevelHosts(other).includes(host)),
  );
  return [...managed, ...nested];
}

/** Caddy reads these files only when it loads a config. */
export function loadsCertificateFiles({ apps }: Config): boolean {
  const { load_files, load_folders } = apps?.tls?.certificates ?? {};
  return Boolean(load_files ?? load_folders);
}

/** Error routes for one of the operator's own hosts do not count, and nor does the one for our probe. */
export function handlesOurErrors(routes: readonly CaddyRoute[], hosts: OperatorHosts): boolean {
  const isTheirs = (host: string): boolean => hosts.reserved.has(host) && !/[*{]/.test(host);
  const isElsewhere = (matcher: Matcher): boolean =>
    matcher.host?.every(isTheirs) ?? JSON.stringify(matcher).includes(READY_HOST);
  return routes.some(
    ({ match, handle = [] }) =>
      !match?.every(isElsewhere) && handle.some(({ routes: inner }) => !inner || handlesOurErrors(inner, hosts)),
  );
}

const handlersIn = (routes: readonly CaddyRoute[]): Handler[] =>
  routes.flatMap(({ handle = [] }) => handle).flatMap((handler) => [handler, ...handlersIn(handler.routes ?? [])]);

/** Where the host table answers lookups, in a Caddy whose Caddyfile says that it has one. */
export const tableAddressIn = (config: Config): string | undefined =>
  handlersIn(Object.values(serversIn(config)).flatMap(operatorRoutes))
    .find((handler) => TABLE_VARIABLE in handler)
    ?.[TABLE_VARIABLE]?.toString();

/** A server with a port of its own, which names no host and proxies to nothing but Caddy's own Admin API or table. */
export function guardsAdminApi(server: Server, config: Config): boolean {
  const admin = config.admin?.listen ?? "localhost:2019";
  const isTable = (dial: string): boolean => dial.startsWith("unix/") && tableAddressIn(config) !== undefined;
  const isAdmin = ({ dial = "" }): boolean =>
    dial === admin ||
    dial === FUNCTION_PROBE.dial ||
    isTable(dial) ||
    (/^(localhost|127\.0\.0\.1|\[::1\]):/.test(dial) && portOf(dial) === portOf(admin));
  const routes = operatorRoutes(server);
  const dials = handlersIn(routes).flatMap(({ upstreams = [] }) => upstreams as Array<{ dial?: string }>);
  const isPublic =
    routes.some(({ match = [] }) => match.some(({ host }) => host)) ||
    portsOf(server).some((port) => Object.values(usualPorts(config)).includes(port));
  return !isPublic && dials.length > 0 && dials.every(isAdmin);
}

/** Says which of this Caddy's servers CADDY_SERVER_NAME may name. */
export function adviceOnServers(config: Config): string {
  const choices = Object.entries(serversIn(config))
    .filter(([, server]) => !guardsAdminApi(server, config))
    .map(([name, { listen = [] }]) => `${name} (${listen.join(", ")})`);
  return choices.length > 0 ? `Set it to ${choices.join(" or ")}` : "Add a site for visitors to the Caddyfile";
}

/** Without one, Caddy answers an unknown host with an empty 200. Only Caddy knows a placeholder's value, so it may fit. */
export function hasCatchAll(server: Server, baseDomain: string): boolean {
  const mayCover = (host: string): boolean => host === `*.${baseDomain}` || /^\*\..*\{/.test(host);
  return operatorRoutes(server).some(
    ({ match = [] }) =>
      match.length === 0 ||
      match.some(({ host, ...rest }) => Object.keys(rest).length === 0 && (host?.some(mayCover) ?? true)),
  );
}

/** An HTTP/2 connection that is opened across a reload stays on the old config for good. */
export function servesHttp2({ server, tls }: { server: Server; tls: boolean }): boolean {
  const usual = server.protocols ?? ["h2"];
  const protocols = server.listen_protocols?.flatMap((own) => own ?? usual) ?? usual;
  return protocols.includes("h2c") || (protocols.includes("h2") && tls);
}

/** The server options that the stock Caddy has and this server lacks, each as a Caddyfile's line with what its absence costs. */
export const missingOptions = ({ enable_full_duplex, max_header_bytes, read_header_timeout }: Server): string[] =>
  [
    !enable_full_duplex && '"enable_full_duplex", or an upload loses data when its app answers before the end',
    !max_header_bytes && '"max_header_size 32KiB", or a few hundred connections can use up its memory',
    !read_header_timeout && '"timeouts { read_header 10s }", or each of those can stay for a minute',
  ].filter((line) => typeof line === "string");
