import type { Served } from "../plan/fit.ts";
import type { Policy } from "../plan/policy/policy.ts";
import { configIdOf } from "../render/lookup.ts";
import type { Lookup } from "../render/metadata.ts";
import { renderTable, type TableContent } from "../render/table.ts";
import type { AdminApi, WriteResult } from "./api.ts";
import { type CaddyOptions, ProxyProcess, type ProxyState } from "./proxy.ts";
import { TableProcess, type TableState } from "./table.ts";

/** The proxy's, and then the table's if there is one. A process that has lost our routes has none. */
export type Revisions = ReadonlyArray<string | undefined>;

/** One replica at one moment. Its routes are those that visitors get. */
export interface CaddyState extends Served {
  proxy: ProxyState;
  table: TableState | undefined;
  revisions: Revisions;
  /** It serves no workspace, since a process that it needs has lost our routes. */
  empty: boolean;
  /** All is exactly as we would write it. */
  intact: boolean;
}

export interface Write extends TableContent {
  /** Reloads the proxy even if it has all that the routes need. */
  reload: boolean;
  /** How many policies that no row uses a reloaded proxy keeps, so that their next use needs no reload. */
  spare: number;
  /** Called before a step that visitors notice. */
  onReload(): void;
}

/** Replicas always have the handlers for a host without a policy. */
const NO_POLICY: Policy = {};

/** One Caddy replica, as a set of routes that is read and written whole: a proxy, and perhaps its host table. */
export class Caddy {
  readonly admin: AdminApi;
  readonly #proxy: ProxyProcess;
  readonly #table: TableProcess;
  #last: CaddyState | undefined;
  /** What each process held under a write of unknown outcome, which can land for as long as it still holds that. */
  readonly #unconfirmed: { proxy?: string; table?: string } = {};
  /** The revision of the last write whose first step has landed. */
  #begun: string | undefined;

  constructor(admin: AdminApi, options: CaddyOptions) {
    this.admin = admin;
    this.#proxy = new ProxyProcess(admin, options);
    this.#table = new TableProcess(admin);
  }

  /** Whether an earlier write may yet land. Another write ends that. */
  get hasUnconfirmedWrite(): boolean {
    return Object.values(this.#unconfirmed).some(Boolean);
  }

  /** Returns the same snapshot while nothing changes. `briefly` goes by revisions, and misses an edit by hand. */
  async read({ briefly = false } = {}): Promise<CaddyState> {
    let proxy = await this.#proxy.read(briefly);
    const table = await this.#tableOf(proxy, briefly);
    // Someone may have written both processes between these two reads.
    if (table && proxy.lookup && !hasIds(proxy, table.ids)) proxy = await this.#proxy.read(briefly);
    if (this.#unconfirmed.proxy !== proxy.etag) this.#unconfirmed.proxy = undefined;
    if (this.#unconfirmed.table !== (table && contentOf(table))) this.#unconfirmed.table = undefined;
    if (this.#last?.proxy !== proxy || this.#last.table !== table) this.#last = snapshotOf(proxy, table);
    return this.#last;
  }

  revisions(): Promise<Revisions> {
    const admins = this.#last?.table ? [this.admin, this.#table.admin] : [this.admin];
    return Promise.all(admins.map(async (admin) => (await admin.revision()).revision));
  }

  /**
   * Each step is guarded by its own process's ETag, and may be the last that this instance makes. So a proxy that uses
   * the table gets its handlers before the rows that need them, and any other is pointed at the table only once that
   * has been written.
   */
  async write(base: CaddyState, write: Write): Promise<WriteResult> {
    const { routes, revision, onReload } = write;
    // A write that Caddy rejected is tried again with fewer routes, perhaps after its first step has landed.
    const { proxy, table, revisions } = this.#begun === revision ? await this.read() : base;
    if (revisions.some((one, index) => one !== revision && one !== base.revisions[index]))
      return { outcome: "conflict" };
    const reloading = (put: () => Promise<WriteResult>): Promise<WriteResult> => {
      onReload();
      return this.#noting("proxy", proxy.etag, put());
    };
    if (!table) return reloading(() => this.#proxy.writeInline(proxy, routes, revision));

    const rendered = renderTable(write, table.options);
    const needed = new Map([[configIdOf(NO_POLICY, table.options), NO_POLICY], ...rendered.policies]);
    const toTable = (): Promise<WriteResult> =>
      this.#noting("table", contentOf(table), this.#table.write(table, write, rendered));
    const toProxy = (): Promise<WriteResult> =>
      reloading(() =>
        this.#proxy.writeLookup(proxy, policiesFor(needed, proxy, table, write.spare), revision, table.options),
      );
    if (proxy.intact && hasIds(proxy, needed.keys()) && !write.reload && !this.#unconfirmed.proxy) return toTable();

    const [first, second] = proxy.lookup ? [toProxy, toTable] : [toTable, toProxy];
    const result = await first();
    if (result.outcome !== "applied") return result;
    this.#begun = revision;
    return second();
  }

  /** Takes one step towards a replica without our routes. The proxy's go first, so that no visitor meets an empty table. */
  remove({ proxy, table }: CaddyState): Promise<WriteResult> {
    return table && !proxy.placement.ours ? this.#table.clear(table) : this.#proxy.remove(proxy);
  }

  /** A proxy that serves an inline route is kept up to date whatever becomes of its table. */
  async #tableOf({ options, revision, lookup }: ProxyState, briefly: boolean): Promise<TableState | undefined> {
    if (!("tableAddress" in options)) return undefined;
    const table = this.#table.read(options, briefly);
    return revision && !lookup ? table.catch(() => undefined) : table;
  }

  async #noting(process: "proxy" | "table", held: string, write: Promise<WriteResult>): Promise<WriteResult> {
    const result = await write;
    if (result.outcome === "unknown") this.#unconfirmed[process] = held;
    return result;
  }
}

/** The table's ETag is that of its revision or that of all its rows, depending on how it was read. */
const contentOf = ({ revision, etag }: TableState): string => revision ?? etag;

function hasIds({ lookup }: ProxyState, ids: Iterable<string>): boolean {
  const known = new Set(lookup?.policies.map(([id]) => id));
  return lookup !== undefined && [...ids].every((id) => known.has(id));
}

function snapshotOf(proxy: ProxyState, table: TableState | undefined): CaddyState {
  const inUse = (proxy.lookup && table) || proxy;
  return {
    proxy,
    table,
    routes: inUse.routes,
    operatorHosts: proxy.operatorHosts,
    revisions: table ? [proxy.revision, table.revision] : [proxy.revision],
    empty: inUse.revision === undefined,
    intact: proxy.intact && (!table || (table.intact && hasIds(proxy, table.ids))),
  };
}

/** Those that the next rows need, those that today's rows use, and the most recently used of the others. */
function policiesFor(
  needed: ReadonlyMap<string, Policy>,
  { lookup }: ProxyState,
  { ids }: TableState,
  spare: number,
): Lookup["policies"] {
  const inUse = new Set(ids);
  const others = lookup?.policies.filter(([id]) => !needed.has(id)) ?? [];
  return [
    ...needed,
    ...others.filter(([id]) => inUse.has(id)),
    ...others.filter(([id]) => !inUse.has(id)).slice(0, spare),
  ];
}
