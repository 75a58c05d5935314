/** What a server of the operator's does without our route, which writing the route must not change. */
import type { OperatorHosts } from "../../plan/fit.ts";
import type { CaddyRoute, Config, Handler, Matcher, Server } from "../../render/json.ts";
import { TABLE_VARIABLE } from "../../render/lookup.ts";
import { READY_HOST } from "../../render/matchers.ts";
import { operatorHostsOf, operatorRoutes } from "./placement.ts";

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

/** The hosts that automatic HTTPS gets certificates for. It looks only at a server's top-level matchers. */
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

/** Whether Caddy has certificates from files, which it reads again only when it reloads. */
export function loadsCertificateFiles({ apps }: Config): boolean {
  const { load_files, load_folders } = apps?.tls?.certificates ?? {};
  return Boolean(load_files ?? load_folders);
}

/** Whether the operator has error routes that may be meant for our hosts. Those for their own hosts or our probe are not. */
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

/** Whether this is the server that checks the admin token: it names no host, and proxies only to the Admin API or the table. */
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
  const advice = choices.length > 0 ? `Set it to ${choices.join(" or ")}` : "Add a site for visitors to the Caddyfile";
  return `Check CADDY_SERVER_NAME. ${advice}`;
}
