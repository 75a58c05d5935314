import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { AdminApi, WriteResult } from "../caddy/api.ts";
import type { Caddy, CaddyState, Revisions, Write } from "../caddy/caddy.ts";
import type { ProxyState } from "../caddy/proxy.ts";
import { type FittedPlan, fit } from "../plan/fit.ts";
import type { Result } from "../plan/result.ts";
import { type Change, diff, type Route, type Routes } from "../plan/route.ts";
import { resyncDueFor } from "../plan/staleness.ts";
import { sharedCall } from "../runtime/concurrency.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { backoff, delay, now } from "../runtime/time.ts";
import type { DatedPlan } from "./planner.ts";
import { Quarantine } from "./quarantine.ts";

/**
 * How closely a sync looks at Caddy before it trusts what it last saw there. A write is guarded in any case.
 * `revision` notices a lost route and a stranger's write, and `config` also an edit by hand. `reload` reloads
 * the proxy even if nothing differs.
 */
export type Depth = "none" | "revision" | "config" | "reload";

export type Sync =
  /** Syncs merge, so `plan` may be later than the one that was asked for. */
  | { state: "synced"; plan: DatedPlan; results: readonly Result[] }
  /** Caddy holds a stranger's revision, which may be newer than our cache. */
  | { state: "foreign"; missing: Change[]; empty: boolean; intact: boolean }
  | { state: "failed"; error: string };

export interface ReplicaDependencies {
  log: Log;
  metrics: Metrics;
  signal: AbortSignal;
  onChanges(replica: string, changes: readonly Change[]): void;
  /** Called before this plan makes a proxy reload. */
  onReload(plan: DatedPlan): void;
}

interface Observed {
  revision: string | undefined;
  at: number;
}

/** With a ping each hour or more often, a renewed certificate file is served within a day. */
const RELOAD_AFTER_MS = 22 * 3_600_000;
const MAX_WRITES = 20;
const MAX_UNCONFIRMED_WRITES = 5;
/** With one more for each RoutePolicy, so that a Deployment which goes back to an earlier policy seldom causes a reload. */
const SPARE_POLICIES = 32;

/** A revision ends in the time of its write. */
const isReloadDue = ({ loadsCertificateFiles, revision }: ProxyState): boolean =>
  loadsCertificateFiles && !(Date.now() - Number(revision?.split("@")[1]) < RELOAD_AFTER_MS);

/** Makes one Caddy hold the plan, one sync at a time. */
export class Replica {
  readonly name: string;
  /** Why the last sync failed. */
  error: string | undefined;

  readonly #caddy: Caddy;
  readonly #dependencies: ReplicaDependencies;
  readonly #quarantine = new Quarantine();
  /** Each revision that we write starts with this. */
  readonly #writer = randomUUID();
  #writes = 0;
  #plan!: DatedPlan;
  readonly #depths = new Set<Depth>();
  #current: CaddyState | undefined;
  /** The last sync that ended well, which stands for as long as its plan and Caddy do. */
  #settled: { plan: DatedPlan; current: CaddyState; sync: Sync } | undefined;
  /** What `observe` found in each process, for as long as it holds that. An empty one has lost what it was told. */
  #observed: Array<Observed | undefined> = [];
  /** The last write of unknown outcome, for as long as it can still land. */
  #unconfirmed: { revision: string; changes: Change[]; count: number } | undefined;

  constructor(name: string, caddy: Caddy, dependencies: ReplicaDependencies) {
    this.name = name;
    this.#caddy = caddy;
    this.#dependencies = dependencies;
  }

  get admin(): AdminApi {
    return this.#caddy.admin;
  }

  get routes(): Routes {
    return this.#current?.routes ?? new Map();
  }

  /** Notes Caddy's revisions, so that a list which begins after this may replace them. Resolves to whether it has them. */
  async observe(): Promise<boolean> {
    try {
      const revisions = this.#current ? await this.#caddy.revisions() : (await this.#read()).revisions;
      this.#observed = this.#stillObserved(revisions).map(
        (one, index) => one ?? { revision: revisions[index], at: now() },
      );
      return revisions.every(Boolean);
    } catch (error) {
      this.#setError(messageOf(error));
      return false;
    }
  }

  /** Syncs that are asked for during another merge into one, with the last plan. It never rejects. */
  sync(plan: DatedPlan, depth: Depth): Promise<Sync> {
    this.#plan = plan;
    this.#depths.add(depth);
    return this.#syncNext();
  }

  readonly #syncNext = sharedCall(async (): Promise<Sync> => {
    try {
      const sync = await this.#sync(this.#plan);
      this.#setError(undefined);
      return sync;
    } catch (error) {
      this.#setError(messageOf(error));
      return { state: "failed", error: messageOf(error) };
    }
  });

  async #sync(plan: DatedPlan): Promise<Sync> {
    const [reload, wholly, briefly] = (["reload", "config", "revision"] as const).map((one) =>
      this.#depths.delete(one),
    );
    const last = reload || wholly || this.error ? undefined : this.#current;
    const writes = this.#writes;
    const current = last ?? (await this.#read());
    if (current.proxy.obstacle) throw new Error(current.proxy.obstacle);
    const mustReload = Boolean(reload || (wholly && isReloadDue(current.proxy)));
    const sync = (!mustReload && this.#settledFor(plan, current)) || (await this.#converge(plan, current, mustReload));
    // A write is followed by a read. Without one, what we last saw may be out of date, also an empty Caddy
    // that another instance has filled since.
    const mayBeStale = briefly || (sync.state === "foreign" && sync.empty);
    if (!last || !mayBeStale || writes !== this.#writes) return sync;
    const latest = await this.#read({ briefly: true });
    return latest === last ? sync : this.#converge(plan, latest);
  }

  async #converge(plan: DatedPlan, seen: CaddyState, reload = false): Promise<Sync> {
    let current = seen;
    for (let writes = 0; writes < MAX_WRITES; writes++) {
      const wanted = fit(plan, current, this.#quarantine.rejectionOf);
      const changes = diff(current.routes, wanted.routes);
      const resyncDue = resyncDueFor(plan, plan.nextPingAt, wanted.routes, current.table?.resyncDue);
      const isOnTime = !current.table || isDeepStrictEqual(resyncDue, current.table.resyncDue);
      const [empty, intact] = [current.empty, current.intact && isOnTime && !reload];
      // An empty route would make Caddy ready with nothing to serve.
      const blind = empty && wanted.routes.size === 0 && plan.incomplete;
      if (changes.length === 0 && (intact || blind) && !this.#unconfirmed) return this.#settle(plan, current, wanted);
      if (!this.#mayReplace(current, plan)) return { state: "foreign", missing: changes, empty, intact };

      const landedWhole = await this.#write(current, plan, { routes: wanted.routes, resyncDue, changes, reload });
      current = await this.#read({ briefly: landedWhole });
      // Rows reach visitors only if the proxy still uses the table, and still has their handlers.
      if (landedWhole && (current.intact || !current.table))
        return this.#settle(plan, current, wanted, current.routes === wanted.routes);
    }
    throw new Error(`Caddy at ${this.#caddy.admin.url} keeps changing under us`);
  }

  /** `stands`: nobody has written since, so the same plan needs no second look at this snapshot. */
  #settle(plan: DatedPlan, current: CaddyState, { results }: FittedPlan, stands = true): Sync {
    const sync = { state: "synced", plan, results } as const;
    this.#settled = stands ? { plan, current, sync } : undefined;
    return sync;
  }

  #settledFor(plan: DatedPlan, current: CaddyState): Sync | undefined {
    return this.#settled?.plan === plan && this.#settled.current === current ? this.#settled.sync : undefined;
  }

  /** A cache never overwrites a newer one. */
  #mayReplace({ revisions }: CaddyState, { listedAt }: DatedPlan): boolean {
    return this.#stillObserved(revisions).every(
      (observed, index) => revisions[index]?.startsWith(this.#writer) || (observed && listedAt >= observed.at),
    );
  }

  #stillObserved(revisions: Revisions): Array<Observed | undefined> {
    return revisions.map((revision, index) =>
      this.#observed[index]?.revision === revision ? this.#observed[index] : undefined,
    );
  }

  async #read(options?: { briefly: boolean }): Promise<CaddyState> {
    const current = await this.#caddy.read(options);
    this.#current = current;
    this.#observed = this.#stillObserved(current.revisions);
    if (this.#unconfirmed && !this.#caddy.hasUnconfirmedWrite) {
      const { revision, changes } = this.#unconfirmed;
      if (current.intact && current.revisions.at(-1) === revision) this.#dependencies.onChanges(this.name, changes);
      this.#unconfirmed = undefined;
    }
    return current;
  }

  #setError(error: string | undefined): void {
    const { log, signal } = this.#dependencies;
    if (error === this.error || signal.aborted) return;
    this.error = error;
    if (error) log.error({ replica: this.name }, error);
    else log.info({ replica: this.name }, "replica is back");
  }

  /** One write with all the changes, guarded by the ETags of what we saw. Resolves to whether all of it landed. */
  async #write(
    base: CaddyState,
    plan: DatedPlan,
    { routes: wanted, changes, ...write }: Pick<Write, "routes" | "resyncDue" | "reload"> & { changes: Change[] },
  ): Promise<boolean> {
    const { metrics, signal, onChanges, onReload } = this.#dependencies;
    const spare = SPARE_POLICIES + plan.policies.length;
    const revision = `${this.#writer}.${++this.#writes}@${Date.now()}`;
    let routes = wanted;
    const writeWithout = async (withheld: readonly Route[]): Promise<WriteResult> => {
      const left = new Set(withheld);
      if (left.size > 0) routes = new Map([...wanted].filter(([, route]) => !left.has(route)));
      const result = await this.#caddy.write(base, {
        ...write,
        routes,
        revision,
        spare,
        onReload: () => onReload(plan),
      });
      metrics.writes.inc({ outcome: result.outcome });
      return result;
    };

    let result = await writeWithout([]);
    if (result.outcome === "rejected") result = await this.#quarantine.isolate(changes, result.message, writeWithout);
    const made = routes === wanted ? changes : diff(base.routes, routes);
    if (result.outcome === "applied") {
      onChanges(this.name, made);
      return routes === wanted;
    }
    if (result.outcome === "unknown") {
      this.#unconfirmed = { revision, changes: made, count: (this.#unconfirmed?.count ?? 0) + 1 };
    }
    if (
      "message" in result &&
      (result.outcome === "rejected" || Number(this.#unconfirmed?.count) >= MAX_UNCONFIRMED_WRITES)
    ) {
      throw new Error(`Caddy at ${this.#caddy.admin.url} did not take a write: ${result.message}`);
    }
    await delay(backoff(0, 20, 20), signal);
    return false;
  }
}
