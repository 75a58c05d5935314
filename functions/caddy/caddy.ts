import { isDeepStrictEqual } from "node:util";
import type { Held } from "../plan/fit.ts";
import type { Routes } from "../plan/route.ts";
import { causeIn } from "../runtime/http.ts";
import type { AdminApi, WriteResult } from "./admin.ts";
import type { CaddyRoute, Server } from "./json.ts";
import { METADATA_ID } from "./metadata.ts";
import { parseRoute } from "./parse.ts";
import { operatorHostsOf, type Placement, placementIn } from "./placement.ts";
import { type RenderOptions, renderRoute } from "./render.ts";

export interface CaddyOptions extends RenderOptions {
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
}

export class NoSuchServer extends Error {}

/** One Caddy, as a set of routes that is read and written whole. */
export class Caddy {
  readonly admin: AdminApi;
  readonly #options: CaddyOptions;
  readonly #path: string;
  #last: Snapshot | undefined;
  /** Finding our last write again spares parsing it and rendering it once more. */
  #written: { rendered: CaddyRoute; routes: Routes; revision: string } | undefined;

  constructor(admin: AdminApi, options: CaddyOptions) {
    this.admin = admin;
    this.#options = options;
    this.#path = `/config/apps/http/servers/${encodeURIComponent(options.caddyServerName)}`;
  }

  async read(): Promise<Snapshot> {
    const { status, etag, text } = await this.admin.get(this.#path);
    if (status === 400 || text.trimEnd() === "null") {
      const name = this.#options.caddyServerName;
      throw new NoSuchServer(`Caddy at ${this.admin.url} has no HTTP server named "${name}". Check CADDY_SERVER_NAME`);
    }
    if (status !== 200 || !etag) {
      const cause = status === 200 ? "no ETag" : causeIn(status, text);
      throw new Error(
        `${this.admin.url} is not the Admin API of Caddy 2.10 or later (${cause}). Check CADDY_ADMIN_URL`,
      );
    }
    if (this.#last?.etag !== etag) this.#last = this.#snapshot(JSON.parse(text), etag);
    return this.#last;
  }

  /** A read of a few bytes that tells whether anyone has written, or Caddy has lost our route. */
  async revision(): Promise<string | undefined> {
    const { status, text } = await this.admin.get(`/id/${METADATA_ID}/revision`);
    return status === 200 ? /^"(.*)"\s*$/.exec(text)?.[1] : undefined;
  }

  write(base: Snapshot, routes: Routes, revision: string): Promise<WriteResult> {
    this.#written = { rendered: renderRoute(routes, revision, this.#options), routes, revision };
    return this.#put(base, this.#written.rendered);
  }

  remove(base: Snapshot): Promise<WriteResult> {
    return this.#put(base, undefined);
  }

  #put(base: Snapshot, route: CaddyRoute | undefined): Promise<WriteResult> {
    const { path, value } = base.placement.edit(route);
    return this.admin.replace(this.#path + path, value, base.etag);
  }

  #snapshot(server: Server, etag: string): Snapshot {
    const placement = placementIn(server);
    const { ours, inPlace } = placement;
    const written = isDeepStrictEqual(ours, this.#written?.rendered) ? this.#written : undefined;
    this.#written = undefined;
    const { routes, revision } = written ?? parseRoute(ours);
    const asRendered = Boolean(
      written || (revision && isDeepStrictEqual(ours, renderRoute(routes, revision, this.#options))),
    );
    const intact = inPlace && asRendered;
    return { etag, routes, revision, intact, placement, server, operatorHosts: operatorHostsOf(server) };
  }
}
