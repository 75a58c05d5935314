import { isDeepStrictEqual } from "node:util";
import type { Site } from "../plan/site.ts";
import { EMPTY_TABLE, type Table } from "../plan/table.ts";
import { causeIn } from "../runtime/http.ts";
import { sharedCall } from "../runtime/shared-call.ts";
import type { AdminApi, WriteResult } from "./admin.ts";
import type { Server } from "./json.ts";
import { MEMO_ID, type Stamp } from "./memo.ts";
import { parseRoute } from "./parse.ts";
import { type Placement, placementIn, siteOf } from "./placement.ts";
import { renderRoute } from "./render.ts";

export interface CaddyOptions {
  caddyServerName: string;
  streamCloseDelay: string;
}

/** One Caddy server at one moment. */
export interface Snapshot {
  etag: string;
  table: Table;
  site: Site;
  /** Absent when Caddy has lost our route. */
  stamp: Stamp | undefined;
  /** Our route is in its place, exactly as we would write it. */
  intact: boolean;
  placement: Placement;
  server: Server;
}

export class NoSuchServer extends Error {}

/** One Caddy, as a table of routes that is read and written whole. */
export class Caddy {
  readonly admin: AdminApi;
  readonly #options: CaddyOptions;
  readonly #path: string;
  #last: Snapshot | undefined;

  constructor(admin: AdminApi, options: CaddyOptions) {
    this.admin = admin;
    this.#options = options;
    this.#path = `/config/apps/http/servers/${encodeURIComponent(options.caddyServerName)}`;
  }

  async read(): Promise<Snapshot> {
    const answer = await this.admin.get(this.#path);
    const { etag } = answer.headers;
    if (answer.status === 400 || answer.text.trimEnd() === "null") {
      const name = this.#options.caddyServerName;
      throw new NoSuchServer(`Caddy at ${this.admin.url} has no HTTP server named "${name}". Check CADDY_SERVER_NAME`);
    }
    if (answer.status !== 200 || !etag) {
      const cause = answer.status === 200 ? "no ETag" : causeIn(answer);
      throw new Error(
        `${this.admin.url} is not the Admin API of Caddy 2.10 or later (${cause}). Check CADDY_ADMIN_URL`,
      );
    }
    if (this.#last?.etag !== etag) this.#last = this.#snapshot(JSON.parse(answer.text), etag);
    return this.#last;
  }

  /** A read of a few bytes that tells whether anyone has written, or Caddy has lost our route. */
  readonly revision = sharedCall(async (): Promise<string | undefined> => {
    const answer = await this.admin.get(`/id/${MEMO_ID}/revision`);
    return answer.status === 200 ? /^"(.*)"\s*$/.exec(answer.text)?.[1] : undefined;
  });

  write(base: Snapshot, table: Table, stamp: Stamp): Promise<WriteResult> {
    const { path, value } = base.placement.edit(renderRoute(table, stamp, this.#options.streamCloseDelay));
    return this.admin.replace(this.#path + path, value, base.etag);
  }

  remove(base: Snapshot): Promise<WriteResult> {
    const { path, value } = base.placement.edit(undefined);
    return this.admin.replace(this.#path + path, value, base.etag);
  }

  #snapshot(server: Server, etag: string): Snapshot {
    const placement = placementIn(server);
    const { table = EMPTY_TABLE, stamp } = parseRoute(placement.ours) ?? {};
    const intact =
      placement.inPlace &&
      stamp !== undefined &&
      isDeepStrictEqual(placement.ours, renderRoute(table, stamp, this.#options.streamCloseDelay));
    return { etag, table, stamp, intact, placement, server, site: siteOf(server) };
  }
}
