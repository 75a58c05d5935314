/** One Caddy replica: a proxy, and in a stock Pod its host table. Each is a process with an Admin API of its own. */
import type { Served } from "../plan/fit.ts";
import type { Routes } from "../plan/route.ts";
import type { ResyncDue } from "../plan/staleness.ts";
import { renderInlineRoute } from "../render/inline.ts";
import { type LookupOptions, renderLookupRoute } from "../render/lookup.ts";
import type { Lookup } from "../render/metadata.ts";
import { policiesOf, renderTable } from "../render/table.ts";
import { now } from "../runtime/time.ts";
import type { AdminApi, WriteResult } from "./api.ts";
import { type ProxyConfig, type ProxySettings, readProxy, writeProxy } from "./proxy.ts";
import { readTable, type TableConfig, writeTable } from "./table.ts";

/** What we know of a process's revision besides its content. It holds for as long as the process has that revision. */
export interface History {
  /** When we first saw the revision, or first saw that there is none. */
  firstSeenAt: number;
  /** We sent a write against this revision and got no answer, so that write can still land. */
  hasUnconfirmedWrite: boolean;
}

/** A replica at one moment, as one snapshot of each process. Its `routes` are those that visitors get. */
export interface CaddyState extends Served {
  proxy: ProxyConfig & History;
  table: (TableConfig & History) | undefined;
  /** One of its processes has lost our routes, so it serves no workspace. */
  empty: boolean;
  /** Each process holds exactly what we would render, and the proxy has the handlers that the table's rows name. */
  intact: boolean;
}

/** One write to one process. */
export type Write =
  { to: "inline"; routes: Routes } | ({ to: "proxy" } & Lookup) | { to: "table"; routes: Routes; resyncDue: ResyncDue };

/** Make one call at a time, since each builds on the state that the one before has left. */
export class Caddy {
  readonly admin: AdminApi;
  /** What the last call saw or wrote. */
  state: CaddyState | undefined;
  readonly #settings: ProxySettings;

  constructor(admin: AdminApi, settings: ProxySettings) {
    this.admin = admin;
    this.#settings = settings;
  }

  /** Reads both processes. With `revision`, it reads a config only if its revision is new, and so misses an edit by hand. */
  async observe(depth: "revision" | "config" = "config"): Promise<CaddyState> {
    const last = this.state;
    const observeProxy = async (known: CaddyState["proxy"] | undefined): Promise<CaddyState["proxy"]> =>
      withHistory(await readProxy(this.admin, this.#settings, known, depth), known);
    const observeTable = async ({ options, lookup }: ProxyConfig): Promise<CaddyState["table"]> =>
      "tableAddress" in options
        ? withHistory(await readTable(this.admin, { options, lookup }, last?.table, depth), last?.table)
        : undefined;
    let proxy = await observeProxy(last?.proxy);
    let table = await observeTable(proxy);
    // Another instance may have written both processes between our two reads.
    if (table && proxy.lookup && !hasHandlersFor(proxy, table.ids)) {
      proxy = await observeProxy(proxy);
      table = await observeTable(proxy);
    }
    this.state = stateOf(proxy, table);
    return this.state;
  }

  /** Sends the write under a new revision. Caddy takes it only if the process is still as in `observed`. */
  async write(observed: CaddyState, write: Write, revision: string): Promise<WriteResult> {
    const { proxy, table } = observed;
    if (write.to === "table") {
      const base = table as TableConfig & History;
      const rendered = renderTable({ ...write, revision }, base.options);
      const result = await writeTable(this.admin, base, rendered);
      const ids = [...policiesOf(write.routes, base.options).keys()];
      const written = { routes: write.routes, resyncDue: write.resyncDue, ids, rendered, lacksPolicies: false };
      this.state = stateOf(proxy, afterWrite(base, result, { ...written, revision }));
      return result;
    }
    const lookup = write.to === "proxy" ? { policies: write.policies, reloads: write.reloads } : undefined;
    // Caddy's version is asked for each time, since another may have started at the same address. An inline map is written at
    // every change, so it need not insist on an answer.
    const probe = this.admin.isAtLeast("2.11.5");
    const stamp = { revision, isRecent: await (lookup ? probe : probe.catch(() => false)) };
    const routes: Routes = write.to === "inline" ? write.routes : new Map();
    const rendered = lookup
      ? renderLookupRoute(lookup, stamp, proxy.options as LookupOptions)
      : renderInlineRoute(routes, stamp, proxy.options);
    const result = await writeProxy(this.admin, this.#settings, proxy, rendered);
    this.state = stateOf(afterWrite(proxy, result, { routes, lookup, rendered, ...stamp }), table);
    return result;
  }

  /** Takes our routes out of one process. The proxy goes first, so that no visitor meets an empty table. */
  remove({ proxy, table }: CaddyState): Promise<WriteResult> {
    return table && !proxy.placement.ours
      ? writeTable(this.admin, table, [])
      : writeProxy(this.admin, this.#settings, proxy, undefined);
  }
}

type Config = ProxyConfig | TableConfig;

function withHistory<T extends Config>(config: T, last: (Config & History) | undefined): T & History {
  if (!last || last.revision !== config.revision) return { ...config, firstSeenAt: now(), hasUnconfirmedWrite: false };
  return { ...config, firstSeenAt: last.firstSeenAt, hasUnconfirmedWrite: last.hasUnconfirmedWrite };
}

/** Remembering what we wrote spares the next read from parsing it. That read also brings the new ETag. */
function afterWrite<T extends Config & History>(base: T, { outcome }: WriteResult, written: Partial<Config>): T {
  if (outcome === "applied") return { ...base, ...written, etag: "", intact: true, hasUnconfirmedWrite: false };
  // After a rejection, the process counts as broken until it has taken a write. That tells a bad route from a bad Caddy.
  if (outcome === "rejected") return { ...base, intact: false };
  return outcome === "unknown" ? { ...base, hasUnconfirmedWrite: true } : base;
}

export function hasHandlersFor({ lookup }: ProxyConfig, configIds: Iterable<string>): boolean {
  const known = new Set(lookup?.policies.map(([id]) => id));
  return [...configIds].every((id) => known.has(id));
}

export const stateOf = (proxy: CaddyState["proxy"], table: CaddyState["table"]): CaddyState => ({
  proxy,
  table,
  routes: (table && proxy.lookup ? table : proxy).routes,
  operatorHosts: proxy.operatorHosts,
  empty: proxy.revision === undefined || (table !== undefined && table.revision === undefined),
  intact: proxy.intact && (!table || (table.intact && hasHandlersFor(proxy, table.ids))),
});
