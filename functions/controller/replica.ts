import { randomUUID } from "node:crypto";
import type { AdminApi, WriteResult } from "../caddy/admin/api.ts";
import type { Caddy, Snapshot } from "../caddy/admin/caddy.ts";
import { type FittedPlan, fit } from "../plan/fit.ts";
import type { Result } from "../plan/result.ts";
import { type Change, diff, type Route, type Routes } from "../plan/route.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { sharedCall } from "../runtime/shared-call.ts";
import { backoff, now, sleep } from "../runtime/time.ts";
import type { DatedPlan } from "./planner.ts";
import { Quarantine } from "./quarantine.ts";

/**
 * How closely a sync looks at Caddy before it trusts what it last saw there. A write is guarded in any case.
 * `revision` notices a lost route and a stranger's write, and `config` also an edit by hand. `reload` writes
 * even if nothing differs.
 */
export type Check = "none" | "revision" | "config" | "reload";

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
}

/** With a ping each hour or more often, a renewed certificate file is served within a day. */
const RELOAD_AFTER_MS = 22 * 3_600_000;
const MAX_WRITES = 20;
const MAX_UNCONFIRMED_WRITES = 5;

/** A revision ends in the time of its write. */
const isReloadDue = ({ loadsCertificateFiles, revision }: Snapshot): boolean =>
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
  readonly #checks = new Set<Check>();
  #held: Snapshot | undefined;
  /** The last sync that ended well, which stands for as long as its plan and Caddy do. */
  #settled: { plan: DatedPlan; held: Snapshot; sync: Sync } | undefined;
  /** What `observe` found, for as long as Caddy holds it. An empty Caddy counts too: it has lost what it was told. */
  #observed: { revision: string | undefined; at: number } | undefined;
  /** A write of unknown outcome. It can still land for as long as Caddy has the ETag that guards it. */
  #unconfirmed: { etag: string; revision: string; changes: Change[]; count: number } | undefined;

  constructor(name: string, caddy: Caddy, dependencies: ReplicaDependencies) {
    this.name = name;
    this.#caddy = caddy;
    this.#dependencies = dependencies;
  }

  get admin(): AdminApi {
    return this.#caddy.admin;
  }

  get routes(): Routes {
    return this.#held?.routes ?? new Map();
  }

  /** Notes Caddy's revision, so that a list which begins after this may replace it. Resolves to whether it has one. */
  async observe(): Promise<boolean> {
    try {
      const revision = this.#held ? await this.#caddy.revision() : (await this.#read()).revision;
      if (!this.#observed || this.#observed.revision !== revision) this.#observed = { revision, at: now() };
      return revision !== undefined;
    } catch (error) {
      this.#setError(messageOf(error));
      return false;
    }
  }

  /** Syncs that are asked for during another merge into one, with the last plan. It never rejects. */
  sync(plan: DatedPlan, check: Check): Promise<Sync> {
    this.#plan = plan;
    this.#checks.add(check);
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
      this.#checks.delete(one),
    );
    const last = reload || wholly || this.error ? undefined : this.#held;
    const writes = this.#writes;
    const held = last ?? (await this.#read());
    if (held.obstacle) throw new Error(held.obstacle);
    const mustWrite = reload || (wholly && isReloadDue(held));
    const sync = await this.#converge(plan, mustWrite ? { ...held, intact: false } : held);
    // A write is followed by a read. Without one, what we last saw may be out of date, also an empty Caddy
    // that another instance has filled since.
    const doubts = briefly || (sync.state === "foreign" && sync.empty);
    const isOutdated = last && doubts && writes === this.#writes && (await this.#caddy.revision()) !== last.revision;
    return isOutdated ? this.#converge(plan, await this.#read()) : sync;
  }

  async #converge(plan: DatedPlan, seen: Snapshot): Promise<Sync> {
    let held = seen;
    if (this.#settled?.plan === plan && this.#settled.held === held) return this.#settled.sync;
    for (let writes = 0; writes < MAX_WRITES; writes++) {
      const wanted = fit(plan, held, this.#quarantine.rejectionOf);
      const changes = diff(held.routes, wanted.routes);
      const empty = held.revision === undefined;
      // An empty route would make Caddy ready with nothing to serve.
      const blind = empty && wanted.routes.size === 0 && plan.incomplete;
      if (changes.length === 0 && (held.intact || blind) && !this.#unconfirmed) return this.#settle(plan, held, wanted);
      if (!this.#mayReplace(held, plan)) return { state: "foreign", missing: changes, empty, intact: held.intact };

      const landedWhole = await this.#write(held, wanted.routes, changes);
      held = await this.#read();
      if (landedWhole) return this.#settle(plan, held.routes === wanted.routes ? held : undefined, wanted);
    }
    throw new Error(`Caddy at ${this.#caddy.admin.url} keeps changing under us`);
  }

  #settle(plan: DatedPlan, held: Snapshot | undefined, { results }: FittedPlan): Sync {
    const sync = { state: "synced", plan, results } as const;
    this.#settled = held && { plan, held, sync };
    return sync;
  }

  /** A cache never overwrites a newer one. */
  #mayReplace({ revision }: Snapshot, { listedAt }: DatedPlan): boolean {
    if (revision?.startsWith(this.#writer)) return true;
    return this.#observed !== undefined && this.#observed.revision === revision && listedAt >= this.#observed.at;
  }

  async #read(): Promise<Snapshot> {
    const held = await this.#caddy.read();
    this.#held = held;
    if (this.#observed?.revision !== held.revision) this.#observed = undefined;
    if (this.#unconfirmed && this.#unconfirmed.etag !== held.etag) {
      if (this.#unconfirmed.revision === held.revision)
        this.#dependencies.onChanges(this.name, this.#unconfirmed.changes);
      this.#unconfirmed = undefined;
    }
    return held;
  }

  #setError(error: string | undefined): void {
    const { log, signal } = this.#dependencies;
    if (error === this.error || signal.aborted) return;
    this.error = error;
    if (error) log.error({ replica: this.name }, error);
    else log.info({ replica: this.name }, "replica is back");
  }

  /** One write with all the changes, guarded by the ETag of what we saw. Resolves to whether all of it landed. */
  async #write(base: Snapshot, wanted: Routes, changes: Change[]): Promise<boolean> {
    const { metrics, signal, onChanges } = this.#dependencies;
    const revision = `${this.#writer}.${++this.#writes}@${Date.now()}`;
    let routes = wanted;
    const writeWithout = async (withheld: readonly Route[]): Promise<WriteResult> => {
      const left = new Set(withheld);
      if (left.size > 0) routes = new Map([...wanted].filter(([, route]) => !left.has(route)));
      const result = await this.#caddy.write(base, routes, revision);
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
      this.#unconfirmed = { etag: base.etag, revision, changes: made, count: (this.#unconfirmed?.count ?? 0) + 1 };
    }
    if (
      "message" in result &&
      (result.outcome === "rejected" || Number(this.#unconfirmed?.count) >= MAX_UNCONFIRMED_WRITES)
    ) {
      throw new Error(`Caddy at ${this.#caddy.admin.url} did not take a write: ${result.message}`);
    }
    await sleep(backoff(0, 20, 20), signal);
    return false;
  }
}
