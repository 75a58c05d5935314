/** Makes one Caddy replica hold the plan: observe, ask `nextWrite`, write, and again until it is done. */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { WriteResult } from "../caddy/api.ts";
import type { Caddy, CaddyState, Write } from "../caddy/caddy.ts";
import type { Rules } from "../model/objects.ts";
import type { Result } from "../plan/result.ts";
import { type Change, diff } from "../plan/route.ts";
import { resyncDueFor } from "../plan/staleness.ts";
import { ROUTE_ID } from "../render/json.ts";
import { messageOf } from "../runtime/errors.ts";
import { EVENT_DEADLINE_MS } from "../runtime/limits.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { backoff, delay, now } from "../runtime/time.ts";
import { nextWrite, type Wanted } from "./next-write.ts";
import type { DatedPlan } from "./planner.ts";
import { Quarantine } from "./quarantine.ts";
import { type BudgetedPlan, fitWithinBudget } from "./reload-budget.ts";
import { type Demand, mergeDemands, NO_DEMAND } from "./request.ts";

/** One turn of the loop, as it is handed to each replica. */
export interface Pass {
  number: number;
  plan: DatedPlan;
  demand: Demand;
}

type Convergence =
  /** `waitsUntil`: some hosts are closed until then, for want of a reload. */
  | { state: "synced"; plan: DatedPlan; results: readonly Result[]; waitsUntil?: number }
  /** Another instance of the function has written to this Caddy, and we wrote nothing over that. */
  | { state: "yielded"; plan: DatedPlan }
  | { state: "failed"; error: string };

/** How a replica came out of this pass, and of all earlier ones that it had not got to. */
export type Sync = Convergence & { pass: number };

interface ReplicaDependencies {
  settings: Rules;
  log: Log;
  metrics: Metrics;
  signal: AbortSignal;
  /** Resolves to a plan that has all that the cache has now, or with `list`, all that Kubernetes has now. */
  replan(options: { list: boolean }): Promise<DatedPlan>;
  onChanges(changes: readonly Change[]): void;
  /** Called before this plan makes the proxy reload. */
  onReload(plan: DatedPlan): void;
  onSync(sync: Sync): void;
}

/** With a ping each hour or more often, a renewed certificate file is served within a day. */
const RELOAD_AFTER_MS = 22 * 3_600_000;
const MAX_WRITES = 20;
const MAX_UNCONFIRMED_WRITES = 5;
/** The proxy keeps this many unused policies, and one more for each RoutePolicy. */
const SPARE_POLICIES = 32;
/** Another instance watches too, and mostly makes a change sooner than we could list. We wait for it this often and long. */
const [YIELD_ROUNDS, YIELD_MS] = [2, 200];

export class Replica {
  readonly name: string;
  readonly caddy: Caddy;
  /** Its Pod is terminating or gone, so it may stop answering at any moment. */
  leaving = false;
  last: Sync | undefined;

  readonly #dependencies: ReplicaDependencies;
  readonly #quarantine = new Quarantine();
  readonly #writer = randomUUID();
  #writes = 0;
  /** The latest pass that it has not begun, with the demands of all those that it replaces. */
  #pending: Pass | undefined;
  /** The demand of a pass that failed, which the next one must meet. */
  #unmet = NO_DEMAND;
  #isRunning = false;
  /** The writes of the convergence that is under way, and those of them that got no answer. */
  #tries = { writes: 0, unconfirmed: 0 };
  #fitted: (BudgetedPlan & { plan: DatedPlan; to: CaddyState }) | undefined;

  constructor(name: string, caddy: Caddy, dependencies: ReplicaDependencies) {
    this.name = name;
    this.caddy = caddy;
    this.#dependencies = dependencies;
  }

  get isDown(): boolean {
    return this.last?.state === "failed";
  }

  /** A first look, before any pass. A list that begins after it may then replace whatever Caddy holds. */
  async observe(): Promise<void> {
    await this.caddy.observe().catch((error) => this.#finish({ state: "failed", error: messageOf(error), pass: 0 }));
  }

  /** Returns at once, so that a slow replica holds up no other. */
  enqueue(pass: Pass): void {
    this.#pending = { ...pass, demand: mergeDemands(pass.demand, this.#pending?.demand ?? NO_DEMAND) };
    if (!this.#isRunning) void this.#run();
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    for (let pass = this.#pending; pass && (!this.isDown || pass.demand.triesDown); pass = this.#pending) {
      this.#pending = undefined;
      const demand = mergeDemands(pass.demand, this.#unmet);
      const outcome = await this.#sync(pass.plan, demand).catch(
        (error): Convergence => ({ state: "failed", error: messageOf(error) }),
      );
      this.#unmet = outcome.state === "failed" ? demand : NO_DEMAND;
      this.#finish({ ...outcome, pass: pass.number });
    }
    this.#isRunning = false;
  }

  /**
   * Converges, and decides what to do if another instance's revision is in the way.
   *
   * We list in order to replace it only for a request. After a redeploy, Knative sends requests to the new instance alone.
   * The old one still watches, but stops here, and so does not overwrite what the new one wrote. There are two
   * exceptions. Any instance may fill a Caddy that has lost our routes, and each must rule out that a write of its own lands late.
   */
  async #sync(firstPlan: DatedPlan, demand: Demand): Promise<Convergence> {
    const deadline = now() + EVENT_DEADLINE_MS;
    let [plan, observed] = [firstPlan, await this.#observeFor(firstPlan, demand)];
    const reload = mustReload(demand, observed);
    // Under a stream of changes, another instance's revision always lacks something. So we wait only for what it lacked at first.
    let stillMissing: string[] | undefined;
    for (let round = 0; ; round++) {
      const { step, observed: left, wanted } = await this.#converge(plan, observed, reload);
      if (step === "done") {
        const { results, waitsUntil } = this.#fit(plan, left);
        return { state: "synced", plan, results, waitsUntil };
      }
      stillMissing = narrowMissing(stillMissing, left, wanted);
      const isLeftToOthers = !demand.takesOver || stillMissing?.length === 0;
      if (isLeftToOthers && !cannotWait(left)) return { state: "yielded", plan };
      if (now() > deadline) throw this.#error("is written by another instance without pause");

      const list = cannotWait(left) || round >= YIELD_ROUNDS;
      if (!list) await delay(YIELD_MS, this.#dependencies.signal);
      plan = await this.#dependencies.replan({ list });
      observed = await this.#observe("revision");
    }
  }

  /** The last snapshot will do unless the demand asks for more. An empty Caddy may have been filled by another instance. */
  async #observeFor(plan: DatedPlan, { depth }: Demand): Promise<CaddyState> {
    const last = this.caddy.state;
    if (!last || depth === "config" || this.isDown) return this.#observe("config");
    // A write is guarded by its ETag and followed by a look, so a look before it would only delay the route.
    const writesAnyway = (): boolean =>
      !last.proxy.obstacle && typeof nextWrite(last, this.#wanted(plan, last, false)) === "object";
    return last.empty || (depth === "revision" && !writesAnyway()) ? this.#observe("revision") : last;
  }

  /** Makes the writes that `nextWrite` asks for, and looks at Caddy again after each. */
  async #converge(
    plan: DatedPlan,
    first: CaddyState,
    reloads: boolean,
  ): Promise<{ step: "done" | "list-first"; observed: CaddyState; wanted: Wanted }> {
    let [observed, reload] = [first, reloads];
    this.#tries = { writes: 0, unconfirmed: 0 };
    this.#quarantine.abandon();
    for (;;) {
      const wanted = this.#wanted(plan, observed, reload);
      const step = nextWrite(observed, wanted);
      if (step === "done" && this.#quarantine.trial) {
        this.#quarantine.conclude();
        this.#fitted = undefined;
        continue;
      }
      if (step === "done" || step === "list-first") return { step, observed, wanted };

      const result = await this.#write(plan, observed, step);
      if (result.outcome === "applied" && step.to !== "table") reload = false;
      if (result.outcome === "rejected") this.#searchForCulprit(observed, wanted, result.message);
      else this.#countTry(result);
      // A conflict may come from an edit by hand, which leaves the revision as it was.
      observed = await this.#observe(result.outcome === "conflict" ? "config" : "revision");
    }
  }

  /** Each rejection narrows the search, which is progress. If Caddy rejects a write with no new route, Caddy is at fault. */
  #searchForCulprit(observed: CaddyState, wanted: Wanted, message: string): void {
    this.#tries.writes = 0;
    if (!this.#quarantine.narrow(observed.routes, wanted.routes, message))
      throw this.#error(`did not take a write: ${message}`);
  }

  /** Throws once there have been too many. A replica that is down already gets only one write that it does not answer. */
  #countTry(result: WriteResult): void {
    if (result.outcome === "unknown" && (++this.#tries.unconfirmed >= MAX_UNCONFIRMED_WRITES || this.isDown))
      throw this.#error(`did not take a write: ${result.message}`);
    if (++this.#tries.writes >= MAX_WRITES) throw this.#error("keeps changing under us");
  }

  #error(fault: string): Error {
    return new Error(`Caddy at ${this.caddy.admin.url} ${fault}`);
  }

  #wanted(plan: DatedPlan, observed: CaddyState, reload: boolean): Wanted {
    if (observed.proxy.obstacle) throw new Error(observed.proxy.obstacle);
    const fitted = this.#fit(plan, observed);
    const routes = this.#quarantine.trial ?? fitted.routes;
    return {
      routes,
      reloads: fitted.reloads,
      resyncDue: resyncDueFor(plan, plan.nextPingAt, routes, observed.table?.resyncDue),
      listedAt: plan.listedAt,
      incomplete: plan.incomplete,
      writer: this.#writer,
      reload,
      sparePolicies: SPARE_POLICIES + plan.policies.length,
    };
  }

  /** Fitting visits every workload, so the result is kept while Caddy holds what it did, or what we fitted. */
  #fit(plan: DatedPlan, observed: CaddyState): BudgetedPlan {
    const last = this.#fitted;
    const now = Date.now();
    if (
      last?.plan === plan &&
      last.to.operatorHosts === observed.operatorHosts &&
      last.to.proxy.lookup === observed.proxy.lookup &&
      [last.to.routes, last.routes].includes(observed.routes) &&
      now < (last.waitsUntil ?? Number.POSITIVE_INFINITY)
    )
      return last;
    const { policyNamespace } = this.#dependencies.settings;
    const { rejectionOf } = this.#quarantine;
    this.#fitted = { ...fitWithinBudget(plan, observed, { policyNamespace, now, rejectionOf }), plan, to: observed };
    return this.#fitted;
  }

  async #write(plan: DatedPlan, observed: CaddyState, write: Write): Promise<WriteResult> {
    const { metrics, signal, onReload } = this.#dependencies;
    if (write.to !== "table") onReload(plan);
    const result = await this.caddy.write(observed, write, `${this.#writer}.${++this.#writes}@${Date.now()}`);
    metrics.writes.inc({ outcome: result.outcome });
    if (result.outcome === "applied") this.#noteChanges(observed);
    // The jitter keeps two instances from meeting again.
    else await delay(backoff(0, 20, 20), signal);
    return result;
  }

  async #observe(depth: "revision" | "config"): Promise<CaddyState> {
    const before = this.caddy.state;
    const observed = await this.caddy.observe(depth);
    const hasLanded = (process: "proxy" | "table"): boolean | undefined =>
      before?.[process]?.hasUnconfirmedWrite &&
      !observed[process]?.hasUnconfirmedWrite &&
      observed[process]?.revision?.startsWith(this.#writer);
    if (before && (hasLanded("proxy") || hasLanded("table"))) this.#noteChanges(before);
    return observed;
  }

  /** Reports what a write of ours has changed for visitors. */
  #noteChanges(before: CaddyState): void {
    this.#dependencies.onChanges(diff(before.routes, (this.caddy.state ?? before).routes));
  }

  #finish(sync: Sync): void {
    const { log, signal, onSync } = this.#dependencies;
    const [before, after] = [this.last, sync].map((one) => (one?.state === "failed" ? one.error : undefined));
    if (after !== before && !signal.aborted) {
      if (after) log.error({ replica: this.name }, after);
      else log.info({ replica: this.name }, "replica is back");
    }
    this.last = sync;
    onSync(sync);
  }
}

/** Caddy reads certificate files only when it reloads, so one that has any is reloaded daily. A revision ends in its time. */
function mustReload({ reload, depth }: Demand, { proxy: { loadsCertificateFiles, revision } }: CaddyState): boolean {
  const isRecent = Date.now() - Number(revision?.split("@")[1]) < RELOAD_AFTER_MS;
  return reload || (depth === "config" && loadsCertificateFiles && !isRecent);
}

const cannotWait = ({ empty, proxy, table }: CaddyState): boolean =>
  empty || proxy.hasUnconfirmedWrite || Boolean(table?.hasUnconfirmedWrite);

/** What Caddy lacked `before` and still lacks: the id of each route that differs, and ROUTE_ID if anything else in our config does. */
function narrowMissing(
  before: string[] | undefined,
  { routes, intact, table }: CaddyState,
  wanted: Wanted,
): string[] | undefined {
  // A Caddy that is not intact may show none of its routes, and so hide one that should be deleted.
  if (!intact) return before;
  const isOnTime = !table || isDeepStrictEqual(table.resyncDue, wanted.resyncDue);
  const missing = new Set(diff(routes, wanted.routes).map(({ route }) => route.id));
  if (!isOnTime || wanted.reload) missing.add(ROUTE_ID);
  return before?.filter((id) => missing.has(id)) ?? [...missing];
}
