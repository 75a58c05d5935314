import { isDeepStrictEqual } from "node:util";
import type { Held } from "../../plan/fit.ts";
import type { Routes } from "../../plan/route.ts";
import { causeIn } from "../../runtime/http.ts";
import { type RenderOptions, type RouteSettings, renderRoute } from "../render/inline.ts";
import type { CaddyRoute, Config, Server } from "../render/json.ts";
import { METADATA_ID } from "../render/metadata.ts";
import { parseRoute } from "../render/parse.ts";
import type { AdminApi, WriteResult } from "./api.ts";
import { operatorHostsOf } from "./operator-hosts.ts";
import { type Placement, placementIn } from "./placement.ts";
import {
  adviceOnServers,
  guardsAdminApi,
  handlesOurErrors,
  loadsCertificateFiles,
  redirectedHosts,
  serversIn,
  servesTls,
  wouldTurnToHttps,
} from "./server.ts";

export interface CaddyOptions extends RouteSettings {
  caddyServerName: string;
}

/** One Caddy server at one moment. */
export interface Snapshot extends Held {
  etag: string;
  /** Absent when Caddy has lost our route. */
  revision: string | undefined;
  /** Our route is in its place, exactly as we would write it. */
  intact: boolean;
  placement: Placement;
  server: Server;
  tls: boolean;
  loadsCertificateFiles: boolean;
  /** Why we must not write our route into this server. */
  obstacle: string | undefined;
  renderOptions: RenderOptions;
}

export class NoSuchServer extends Error {}

/** One Caddy, as a set of routes that is read and written whole. */
export class Caddy {
  readonly admin: AdminApi;
  readonly #options: CaddyOptions;
  readonly #path: string;
  #last: Snapshot | undefined;
  /** Finding our last write again spares parsing it and rendering it once more. */
  #written: { rendered: CaddyRoute; routes: Routes; revision: string; options: RenderOptions } | undefined;

  constructor(admin: AdminApi, options: CaddyOptions) {
    this.admin = admin;
    this.#options = options;
    this.#path = `/config/apps/http/servers/${encodeURIComponent(options.caddyServerName)}`;
  }

  async read(): Promise<Snapshot> {
    const { status, etag, text } = await this.admin.get("/config/");
    if (status !== 200 || !etag) {
      const cause = status === 200 ? "no ETag" : causeIn(status, text);
      throw new Error(
        `${this.admin.url} is not the Admin API of Caddy 2.10 or later (${cause}). Check CADDY_ADMIN_URL`,
      );
    }
    if (this.#last?.etag !== etag) this.#last = this.#snapshot(JSON.parse(text) ?? {}, etag);
    return this.#last;
  }

  /** A read of a few bytes that tells whether anyone has written, or Caddy has lost our route. */
  async revision(): Promise<string | undefined> {
    const { status, text } = await this.admin.get(`/id/${METADATA_ID}/revision`);
    return status === 200 ? /^"(.*)"\s*$/.exec(text)?.[1] : undefined;
  }

  write(base: Snapshot, routes: Routes, revision: string): Promise<WriteResult> {
    const options = base.renderOptions;
    this.#written = { rendered: renderRoute(routes, revision, options), routes, revision, options };
    return this.#put(base, this.#written.rendered);
  }

  remove(base: Snapshot): Promise<WriteResult> {
    return this.#put(base, undefined);
  }

  #put(base: Snapshot, route: CaddyRoute | undefined): Promise<WriteResult> {
    const { path, value } = base.placement.edit(route);
    return this.admin.replace(this.#path + path, value, base.etag);
  }

  #snapshot(config: Config, etag: string): Snapshot {
    const name = this.#options.caddyServerName;
    const server = serversIn(config)[name];
    const advice = `Check CADDY_SERVER_NAME. ${adviceOnServers(config)}`;
    if (!server) throw new NoSuchServer(`Caddy at ${this.admin.url} has no HTTP server named "${name}". ${advice}`);
    const placement = placementIn(server);
    const operatorHosts = operatorHostsOf(server, redirectedHosts(server, config));
    const renderOptions = {
      ...this.#options,
      hidesHosts: wouldTurnToHttps(server, config),
      isInvoked: placement.named,
      yieldsTo: operatorHosts.withPlaceholders,
      handlesErrors: handlesOurErrors(server.errors?.routes ?? [], operatorHosts),
    };
    const { routes, revision, asRendered } = this.#readBack(placement.ours, renderOptions);
    return {
      etag,
      routes,
      revision,
      intact: placement.inPlace && asRendered,
      placement,
      server,
      operatorHosts,
      renderOptions,
      tls: servesTls(server, config),
      loadsCertificateFiles: loadsCertificateFiles(config),
      obstacle: guardsAdminApi(server, config)
        ? `Server "${name}" of Caddy at ${this.admin.url} guards its Admin API, so we do not write there. ${advice}`
        : undefined,
    };
  }

  #readBack(
    ours: CaddyRoute | undefined,
    options: RenderOptions,
  ): ReturnType<typeof parseRoute> & { asRendered: boolean } {
    const written = this.#written;
    this.#written = undefined;
    if (written && isDeepStrictEqual([ours, options], [written.rendered, written.options]))
      return { ...written, asRendered: true };
    const { routes, revision } = parseRoute(ours);
    return {
      routes,
      revision,
      asRendered: revision !== undefined && isDeepStrictEqual(ours, renderRoute(routes, revision, options)),
    };
  }
}
