/** Reads and writes the Caddy process that visitors reach. Each write reloads it. */
import { isDeepStrictEqual } from "node:util";
import { secondsIn } from "../model/names.ts";
import type { Served } from "../plan/fit.ts";
import { FAILED_WAKE } from "../render/hold.ts";
import { renderInlineRoute } from "../render/inline.ts";
import type { CaddyRoute, Config, Server } from "../render/json.ts";
import { type LookupOptions, renderLookupRoute } from "../render/lookup.ts";
import type { Lookup } from "../render/metadata.ts";
import { parseRoutes } from "../render/parse.ts";
import type { RenderOptions, RouteSettings } from "../render/route.ts";
import { causeIn } from "../runtime/http.ts";
import type { AdminApi, WriteResult } from "./api.ts";
import { operatorHostsOf, type Placement, placementIn } from "./own/placement.ts";
import {
  adviceOnServers,
  guardsAdminApi,
  handlesOurErrors,
  loadsCertificateFiles,
  redirectedHosts,
  serversIn,
  servesTls,
  tableAddressIn,
  wouldTurnToHttps,
} from "./own/server.ts";

export interface ProxySettings extends RouteSettings {
  caddyServerName: string;
}

/** The server that CADDY_SERVER_NAME names, with our route in it. Its `routes` are those of an inline map. */
export interface ProxyConfig extends Served {
  /** Of the whole config. Empty between a write of ours and the next read. */
  etag: string;
  /** Absent when Caddy has lost our route. */
  revision: string | undefined;
  /** Caddy had proved to be 2.11.5 or later when our route was written. */
  isRecent: boolean;
  /** Our route is in its place, exactly as we would render it. */
  intact: boolean;
  /** Our route as we would render it from what we parsed. */
  rendered: CaddyRoute | undefined;
  /** Present once our route looks hosts up in the table. */
  lookup: Lookup | undefined;
  placement: Placement;
  server: Server;
  tls: boolean;
  loadsCertificateFiles: boolean;
  /** Why we must not write our route into this server. */
  obstacle: string | undefined;
  /** How to render for this server. It stays the same object for as long as it is equal. */
  options: RenderOptions | LookupOptions;
}

export class NoSuchServer extends Error {}

export async function readProxy(
  admin: AdminApi,
  settings: ProxySettings,
  last: ProxyConfig | undefined,
  depth: "revision" | "config",
): Promise<ProxyConfig> {
  if (depth === "revision" && last?.etag && (await admin.revision()).revision === last.revision) return last;
  const { status, etag, text } = await admin.get("/config/");
  if (status !== 200 || !etag) {
    const cause = status === 200 ? "no ETag" : causeIn(status, text);
    throw new Error(`${admin.url} is not the Admin API of Caddy 2.10 or later (${cause}). Check CADDY_ADMIN_URL`);
  }
  return last?.etag === etag ? last : { ...parseConfig(JSON.parse(text) ?? {}, admin, settings, last), etag };
}

function parseConfig(
  config: Config,
  admin: AdminApi,
  settings: ProxySettings,
  last: ProxyConfig | undefined,
): Omit<ProxyConfig, "etag"> {
  const name = settings.caddyServerName;
  const server = serversIn(config)[name];
  if (!server)
    throw new NoSuchServer(`Caddy at ${admin.url} has no HTTP server named "${name}". ${adviceOnServers(config)}`);
  const placement = placementIn(server);
  const operatorHosts = operatorHostsOf(server, redirectedHosts(server, config));
  const { streamCloseDelay, staleAfter, functionUrl, sleep, accessLog, pageTemplate } = settings;
  const tableAddress = tableAddressIn(config);
  const fresh = {
    ...{ streamCloseDelay, staleAfter, functionUrl, sleep, accessLog, pageTemplate },
    ...(tableAddress && { tableAddress }),
    hasMetrics: Boolean(config.apps?.http?.metrics ?? server.metrics),
    hidesHosts: wouldTurnToHttps(server, config),
    isInvoked: placement.named,
    yieldsTo: operatorHosts.withPlaceholders,
    handlesErrors: handlesOurErrors(server.errors?.routes ?? [], operatorHosts),
    countsFailedWakes: FAILED_WAKE in (server.named_routes ?? {}),
  };
  const options = last && isDeepStrictEqual(last.options, fresh) ? last.options : fresh;
  const isAsKnown = last?.options === options && last.rendered && isDeepStrictEqual(placement.ours, last.rendered);
  const { routes, revision, isRecent, lookup, rendered } = isAsKnown ? last : parseOurs(placement.ours, options);
  return {
    ...{ revision, isRecent, routes, lookup, rendered, placement, server, operatorHosts, options },
    intact: placement.inPlace && Boolean(isAsKnown || isDeepStrictEqual(placement.ours, rendered)),
    tls: servesTls(server, config),
    loadsCertificateFiles: loadsCertificateFiles(config),
    obstacle: obstacleIn(server, config, admin, settings),
  };
}

function parseOurs(
  ours: CaddyRoute | undefined,
  options: ProxyConfig["options"],
): Pick<ProxyConfig, "routes" | "revision" | "isRecent" | "lookup" | "rendered"> {
  const { routes, revision, isRecent, lookup } = parseRoutes(ours ? [ours] : []);
  if (revision === undefined) return { routes, revision, isRecent, lookup, rendered: undefined };
  const rendered =
    "tableAddress" in options
      ? lookup && renderLookupRoute(lookup, { revision, isRecent }, options)
      : renderInlineRoute(routes, { revision, isRecent }, options);
  return { routes, revision, isRecent, lookup, rendered };
}

function obstacleIn(server: Server, config: Config, { url }: AdminApi, settings: ProxySettings): string | undefined {
  if (guardsAdminApi(server, config)) {
    return `Server "${settings.caddyServerName}" of Caddy at ${url} guards its Admin API, so we do not write there. ${adviceOnServers(config)}`;
  }
  return tableAddressIn(config) && secondsIn(settings.streamCloseDelay) === 0
    ? `Caddy at ${url} has a host table, so no change can close its sockets as STREAM_CLOSE_DELAY=0 asks. Apply the manifests with that setting, which then have no table`
    : undefined;
}

/** Puts our route in its place, or without one takes ours out. */
export function writeProxy(
  admin: AdminApi,
  { caddyServerName }: ProxySettings,
  base: ProxyConfig,
  route: CaddyRoute | undefined,
): Promise<WriteResult> {
  const { path, value } = base.placement.edit(route);
  return admin.replace(
    `/config/apps/http/servers/${encodeURIComponent(caddyServerName)}${path}`,
    JSON.stringify(value),
    base.etag,
  );
}
