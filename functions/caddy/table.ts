import { isDeepStrictEqual } from "node:util";
import type { Routes } from "../plan/route.ts";
import type { ResyncDue } from "../plan/staleness.ts";
import type { CaddyRoute } from "../render/json.ts";
import type { LookupOptions } from "../render/lookup.ts";
import { parseRoutes } from "../render/parse.ts";
import { isTableRoute, type RenderedTable, renderTable, TABLE, type TableContent } from "../render/table.ts";
import { causeIn } from "../runtime/http.ts";
import { type AdminApi, Unreachable, type WriteResult } from "./api.ts";

/** The host table at one moment. */
export interface TableState {
  etag: string;
  /** Absent when it is empty. */
  revision: string | undefined;
  routes: Routes;
  resyncDue: ResyncDue | undefined;
  /** The config ids that its rows use. */
  ids: readonly string[];
  /** Its rows are exactly as we would write them with these options. */
  intact: boolean;
  options: LookupOptions;
  /** Its Caddyfile's routes, which ask for it to be filled when ours are gone. */
  fallback: CaddyRoute[];
}

export class TableDown extends Error {}

const PATH = `/config/apps/http/servers/${TABLE.server}/routes`;

/** The second Caddy process of a stock Pod, which holds the rows. Visitors do not notice when a write reloads it. */
export class TableProcess {
  readonly admin: AdminApi;
  #last: TableState | undefined;
  /** Finding our last write again spares parsing it and rendering it once more. */
  #written: { state: TableState; rendered: CaddyRoute[] } | undefined;

  constructor(proxyAdmin: AdminApi) {
    this.admin = proxyAdmin.under(TABLE.adminPath);
  }

  /** `briefly`: an unchanged revision stands for unchanged rows, which misses an edit by hand. */
  read(options: LookupOptions, briefly: boolean): Promise<TableState> {
    return this.#read(options, briefly).catch((error) => {
      if (!(error instanceof Unreachable)) throw error;
      throw new TableDown(
        `The host table does not answer, so visitors get 503. See Caddy's container ${TABLE.container}. ${error.message}`,
      );
    });
  }

  async #read(options: LookupOptions, briefly: boolean): Promise<TableState> {
    const [last, written] = [this.#last, this.#written?.state].map((one) =>
      one?.options === options ? one : undefined,
    );
    if (briefly && (last ?? written)) {
      const { revision, etag = "" } = await this.admin.revision();
      if (revision && revision === written?.revision && !written.etag) this.#last = Object.assign(written, { etag });
      if (revision && revision === this.#last?.revision && this.#last.options === options) return this.#last;
    }
    const { status, etag, text } = await this.admin.get(PATH);
    if (status !== 200 || !etag) {
      const advice = "Reach a stock Caddy on the port that asks for the token";
      throw new Error(`${this.admin.url} does not lead to Caddy's host table (${causeIn(status, text)}). ${advice}`);
    }
    this.#last = last?.etag === etag ? last : this.#stateOf(JSON.parse(text) ?? [], etag, options);
    return this.#last;
  }

  write(
    base: TableState,
    { routes, revision, resyncDue }: TableContent,
    rendered: RenderedTable,
  ): Promise<WriteResult> {
    const state = { ...base, etag: "", revision, routes, resyncDue, ids: [...rendered.policies.keys()], intact: true };
    this.#written = { state, rendered: rendered.routes };
    return this.admin.replace(PATH, [...rendered.routes, ...base.fallback], base.etag);
  }

  clear(base: TableState): Promise<WriteResult> {
    return this.admin.replace(PATH, base.fallback, base.etag);
  }

  #stateOf(all: CaddyRoute[], etag: string, options: LookupOptions): TableState {
    const ours = all.filter(isTableRoute);
    const fallback = all.filter((route) => !isTableRoute(route));
    const { state, rendered = [] } = this.#written ?? {};
    if (state?.options === options && isDeepStrictEqual(all, [...rendered, ...fallback]))
      return { ...state, etag, fallback };
    const { routes, revision, resyncDue, ids } = parseRoutes(ours);
    const expected = revision && resyncDue && renderTable({ routes, revision, resyncDue }, options).routes;
    const intact = Boolean(expected && isDeepStrictEqual(all, [...expected, ...fallback]));
    return { etag, revision, routes, resyncDue, ids, intact, options, fallback };
  }
}
