import { isDeepStrictEqual } from "node:util";
import type { Served } from "../plan/fit.ts";
import type { Routes } from "../plan/route.ts";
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
  isRecent,
  loadsCertificateFiles,
  redirectedHosts,
  serversIn,
  servesTls,
  tableAddressIn,
  wouldTurnToHttps,
} from "./own/server.ts";

export interface CaddyOptions extends RouteSettings {
  caddyServerName: string;
}

/** The proxy's server at one moment. Its routes are those that it holds inline. */
export interface ProxyState extends Served {
  etag: string;
  /** Absent when Caddy has lost our route. */
  revision: string | undefined;
  /** Our route is in its place, exactly as we would write it. */
  intact: boolean;
  /** Present while our route uses the host table. */
  lookup: Lookup | undefined;
  placement: Placement;
  server: Server;
  tls: boolean;
  loadsCertificateFiles: boolean;
  /** Why we must not write our route into this server. */
  obstacle: string | undefined;
  /** The same object for as long as they are equal. */
  options: RenderOptions | LookupOptions;
}

export class NoSuchServer extends Error {}

/** The Caddy process that visitors reach. Each write reloads it. */
export class ProxyProcess {
  readonly #admin: AdminApi;
  readonly #settings: CaddyOptions;
  readonly #path: string;
  #last: ProxyState | undefined;
  /** Finding our last inline route again spares parsing it and rendering it once more. */
  #written: { rendered: CaddyRoute; routes: Routes; revision: string; options: RenderOptions } | undefined;

  constructor(admin: AdminApi, settings: CaddyOptions) {
    this.#admin = admin;
    this.#settings = settings;
    this.#path = `/config/apps/http/servers/${encodeURIComponent(settings.caddyServerName)}`;
  }

  /** `briefly`: an unchanged revision stands for an unchanged config, which misses an edit by hand. */
  async read(briefly: boolean): Promise<ProxyState> {
    const last = this.#last;
    if (briefly && last && !this.#written && (await this.#admin.revision()).revision === last.revision) return last;
    const { status, etag, text } = await this.#admin.get("/config/");
    if (status !== 200 || !etag) {
      const cause = status === 200 ? "no ETag" : causeIn(status, text);
      throw new Error(
        `${this.#admin.url} is not the Admin API of Caddy 2.10 or later (${cause}). Check CADDY_ADMIN_URL`,
      );
    }
    if (this.#last?.etag !== etag) this.#last = this.#stateOf(JSON.parse(text) ?? {}, etag);
    return this.#last;
  }

  writeInline(base: ProxyState, routes: Routes, revision: string): Promise<WriteResult> {
    const { options } = base;
    this.#written = { rendered: renderInlineRoute(routes, revision, options), routes, revision, options };
    return this.#put(base, this.#written.rendered);
  }

  /** Caddy is asked afresh what it is, since another version may have started at the same address. */
  async writeLookup(
    base: ProxyState,
    policies: Lookup["policies"],
    revision: string,
    options: LookupOptions,
  ): Promise<WriteResult> {
    return this.#put(base, renderLookupRoute({ policies, isRecent: await isRecent(this.#admin) }, revision, options));
  }

  remove(base: ProxyState): Promise<WriteResult> {
    return this.#put(base, undefined);
  }

  #put(base: ProxyState, route: CaddyRoute | undefined): Promise<WriteResult> {
    const { path, value } = base.placement.edit(route);
    return this.#admin.replace(this.#path + path, value, base.etag);
  }

  #stateOf(config: Config, etag: string): ProxyState {
    const { url } = this.#admin;
    const {
      caddyServerName: name,
      streamCloseDelay,
      staleAfter,
      functionUrl,
      sleep,
      accessLog,
      pageTemplate,
    } = this.#settings;
    const server = serversIn(config)[name];
    const advice = `Check CADDY_SERVER_NAME. ${adviceOnServers(config)}`;
    if (!server) throw new NoSuchServer(`Caddy at ${url} has no HTTP server named "${name}". ${advice}`);
    const placement = placementIn(server);
    const operatorHosts = operatorHostsOf(server, redirectedHosts(server, config));
    // With no delay, every change is meant to close every socket, which only a reload does.
    const tableAddress = /[1-9]/.test(streamCloseDelay) ? tableAddressIn(config) : undefined;
    const fresh = {
      ...{ streamCloseDelay, staleAfter, functionUrl, sleep, accessLog, pageTemplate },
      ...(tableAddress && { tableAddress }),
      hidesHosts: wouldTurnToHttps(server, config),
      isInvoked: placement.named,
      yieldsTo: operatorHosts.withPlaceholders,
      handlesErrors: handlesOurErrors(server.errors?.routes ?? [], operatorHosts),
      countsFailedWakes: FAILED_WAKE in (server.named_routes ?? {}),
    };
    const options = this.#last && isDeepStrictEqual(this.#last.options, fresh) ? this.#last.options : fresh;
    const ours = this.#readBack(placement.ours, options);
    return {
      ...ours,
      intact: ours.intact && placement.inPlace,
      etag,
      placement,
      server,
      operatorHosts,
      options,
      tls: servesTls(server, config),
      loadsCertificateFiles: loadsCertificateFiles(config),
      obstacle: guardsAdminApi(server, config)
        ? `Server "${name}" of Caddy at ${url} guards its Admin API, so we do not write there. ${advice}`
        : undefined,
    };
  }

  #readBack(
    ours: CaddyRoute | undefined,
    options: ProxyState["options"],
  ): Pick<ProxyState, "routes" | "revision" | "lookup" | "intact"> {
    const written = this.#written;
    this.#written = undefined;
    if (written?.options === options && isDeepStrictEqual(ours, written.rendered))
      return { routes: written.routes, revision: written.revision, lookup: undefined, intact: true };
    const { routes, revision, lookup } = parseRoutes(ours ? [ours] : []);
    const render = (revision: string): CaddyRoute =>
      lookup && "tableAddress" in options
        ? renderLookupRoute(lookup, revision, options)
        : renderInlineRoute(routes, revision, options);
    return { routes, revision, lookup, intact: revision !== undefined && isDeepStrictEqual(ours, render(revision)) };
  }
}
