/**
 * The one loop that keeps Caddy equal to the cluster. A change in the cache, a request or a retry marks it dirty. Each pass
 * makes one plan and hands it to every replica. What the replicas then hold is published to status, sleep and waiting requests.
 */

import { EventEmitter } from "node:events";
import type { Caddy } from "../caddy/caddy.ts";
import { ClusterCache } from "../kube/cache.ts";
import { CaddyPods, NoReplicas } from "../kube/caddy-pods.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Result } from "../plan/result.ts";
import type { Routes } from "../plan/route.ts";
import { Priority, sharedCall } from "../runtime/concurrency.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Send } from "../runtime/http.ts";
import { EVENT_DEADLINE_MS } from "../runtime/limits.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { Alarm, Condition, Retries, within } from "../runtime/time.ts";
import type { Settings } from "../settings/definitions.ts";
import { Replicas } from "./discovery.ts";
import { ChangeLog, failuresOf, type Outcome, resultsAbout, resultsOf } from "./outcome.ts";
import { type DatedPlan, Pacer, Planner } from "./planner.ts";
import { type Pass, Replica } from "./replica.ts";
import { type Demand, demandOf, dependsOn, mergeDemands, NO_DEMAND, type Request } from "./request.ts";

export interface Dependencies {
  settings: Settings;
  kube: KubeClient;
  log: Log;
  metrics: Metrics;
  /** For the command `sync`: the cache lists, and starts no watch. */
  once?: boolean;
  /** For tests: another way to reach a Caddy. */
  connect?(url: string): Send;
}

interface Published {
  /** A plan has been made. No Caddy need hold it yet. */
  plan: [DatedPlan];
  /** Every replica that is up has been through this plan, with these results. */
  synced: [DatedPlan, readonly Result[]];
  /** Everything is about to be listed again, as for a ping. */
  resync: [];
}

/** A pass, and the replicas that got it. If all of them were down, all are tried. */
type HandedOut = Pass & { replicas: readonly Replica[]; allWereDown: boolean };

/** While Caddy has routes, its calls for a missed resync have a forbidden namespace listed no more often than this. */
const FORBIDDEN_RETRY_MS = 60_000;

/** Wakes delay the first list, and with it every route, by no more than this. */
const FIRST_LIST_PATIENCE_MS = 1_000;

/** A replica that hangs delays a home page by no more than this. */
const CURRENT_PATIENCE_MS = 2_000;

export class RoutingLoop extends EventEmitter<Published> {
  readonly #closed = new AbortController();
  /** Aborts once the loop is closed. */
  readonly signal = this.#closed.signal;
  readonly settings: Settings;
  readonly cache: ClusterCache;
  /** At a cold start, the cache's lists give way to the reads for a held request, which would otherwise queue behind them. */
  readonly priority = new Priority(FIRST_LIST_PATIENCE_MS);
  /** The latest. */
  plan: DatedPlan | undefined;

  readonly #dependencies: Dependencies;
  readonly #caddyPods: CaddyPods;
  readonly #replicas: Replicas;
  readonly #planner: Planner;
  readonly #pacer = new Pacer();
  readonly #changes: ChangeLog;
  readonly #retries = new Retries(250, 5_000, this.signal);
  /** Notified whenever a replica finishes a pass. */
  readonly #progress = new Condition();
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #publishedResults = new WeakSet<readonly Result[]>();
  #publishedPlan = 0;
  /** These have a pass made when hosts that wait for a reload may have it, and when a share ends. */
  readonly #reloadAlarm = new Alarm(() => this.#markDirtyUnasked(), this.signal);
  readonly #shareAlarm = new Alarm(() => this.#markDirtyUnasked(), this.signal);
  #passes = 0;
  /** What the requests that have marked the loop dirty need of the next pass. */
  #demand = NO_DEMAND;
  #firstList: Promise<void> | undefined;
  /** Until its first request, an instance may be one that Knative sends no traffic to, so its watches cause no write. */
  #phase: "starting" | "active" | "closing" = "starting";

  constructor(dependencies: Dependencies) {
    super();
    const { settings, log, once } = dependencies;
    const kube = dependencies.kube.until(this.signal).pausing(this.priority.giveWay);
    const watching = { kube, signal: once ? undefined : this.signal, onChange: () => this.#markDirtyUnasked() };
    this.settings = settings;
    this.#dependencies = dependencies;
    this.cache = new ClusterCache(settings, { ...watching, onAddressFreed: () => this.#pacer.hurry() });
    this.#caddyPods = new CaddyPods(settings, watching);
    this.#replicas = new Replicas({
      ...dependencies,
      pods: this.#caddyPods,
      signal: this.signal,
      create: this.#newReplica,
    });
    this.#planner = new Planner({ ...dependencies, cache: this.cache, served: () => this.served });
    this.#changes = new ChangeLog(log);
  }

  /** Resolves once Caddy holds a plan that has what the request is about, or at the deadline. It never rejects. */
  async handle(request: Request): Promise<Outcome> {
    const changesMeanwhile = this.#changes.follow(request);
    const failed = (...failures: string[]): Omit<Outcome, "changes"> => ({ results: [], failures });
    const work = this.#handle(request).catch((error) =>
      // The last Caddy Pod's end is nothing that sending its event again would mend.
      error instanceof NoReplicas && request.type === "caddy-pod" ? failed() : failed(messageOf(error)),
    );
    const outcome = await within(EVENT_DEADLINE_MS, this.#track(work));
    const late = `The work was not done within ${EVENT_DEADLINE_MS / 1000} s, and goes on`;
    return { ...(outcome ?? failed(late)), changes: changesMeanwhile() };
  }

  async #handle(request: Request): Promise<Omit<Outcome, "changes">> {
    const isPlanned = await this.#catchUp(request);
    if (this.#phase === "starting") this.#phase = "active";
    // A watch mostly brings a change before its event does. The event then needs no new plan, and does not wait for one.
    const pass = await (isPlanned ? this.#handOut(demandOf(request)) : this.#markDirty(demandOf(request)));
    const replicas = await this.#waitFor(pass, (replica) => dependsOn(request, replica.name));
    const results = request.direct ? resultsAbout(request, resultsOf(replicas.map(({ last }) => last))) : [];
    return { results, failures: failuresOf(request, pass.plan, replicas) };
  }

  /** Brings the cache up to the request. Resolves to whether the latest plan already has what it is about. */
  async #catchUp(request: Request): Promise<boolean> {
    // A ping that arrives during the first list shares it. A direct caller may have changed something since it began.
    const sharesFirstList = !this.#firstList || (!Number.isFinite(this.cache.listedAt) && !request.direct);
    await this.#listFirst();
    switch (request.type) {
      case "object":
        if (!request.direct) return this.cache.catchUp(request.kind, request.object);
        await this.cache.list([request.object.namespace]);
        return false;
      case "caddy-pod":
        await this.#caddyPods.catchUp(request.object);
        return false;
      case "fill":
        // However often Caddy asks, this lists once for each ping that was missed.
        if (Date.now() / 1000 > this.cache.nextPingAt) await this.#listAll();
        else await this.cache.retryForbidden(this.served.size > 0 ? FORBIDDEN_RETRY_MS : 0);
        return false;
      case "ping":
      case "resync":
        if (sharesFirstList) return false;
        this.emit("resync");
        await this.#caddyPods.catchUp();
        await this.#listAll();
        return false;
    }
  }

  /** Resolves once a pass that began after this call has been handed to the replicas. */
  #markDirty(demand = NO_DEMAND): Promise<HandedOut> {
    this.#demand = mergeDemands(this.#demand, demand);
    return this.#nextPass();
  }

  /** For a change that a watch brings, and for a retry. */
  #markDirtyUnasked(demand = NO_DEMAND): void {
    if (this.#phase !== "active") return;
    const work = this.#markDirty(demand).then((pass) => this.#waitFor(pass, () => false));
    this.#track(work).catch((error) => this.#dependencies.log.debug(messageOf(error)));
  }

  /** Passes are planned one at a time. All who mark the loop dirty meanwhile, or while it is paced, share the next. */
  readonly #nextPass = sharedCall(
    () => this.#pass(),
    async () => this.#planner.isOutdated && this.#pacer.turn(),
  );

  async #pass(): Promise<HandedOut> {
    const demand = this.#demand;
    this.#demand = NO_DEMAND;
    const plan = await this.#planner.plan();
    if (plan !== this.plan) {
      this.plan = plan;
      this.#shareAlarm.set(plan.validUntil);
      this.emit("plan", plan);
    }
    return this.#handOut(demand);
  }

  /** Gives the latest plan to every replica, once any plan that is being made is ready. */
  async #handOut(demand: Demand): Promise<HandedOut> {
    const plan = await this.#planner.latest();
    await this.#replicas.refresh().catch((error) => {
      this.#demand = mergeDemands(this.#demand, demand);
      this.#retryIfFailing();
      throw error;
    });
    const { replicas } = this;
    const allWereDown = replicas.every(({ isDown }) => isDown);
    const pass = {
      number: ++this.#passes,
      plan: this.plan && this.plan.number > plan.number ? this.plan : plan,
      demand: { ...demand, triesDown: demand.triesDown || allWereDown },
    };
    for (const replica of replicas) replica.enqueue(pass);
    return { ...pass, replicas, allWereDown };
  }

  /** Resolves to the replicas once each has been through the pass. One that is down is skipped, unless `dependsOn` names it. */
  async #waitFor(pass: HandedOut, dependsOn: (replica: Replica) => boolean): Promise<readonly Replica[]> {
    const isThrough = (replica: Replica): boolean =>
      (replica.last?.pass ?? 0) >= pass.number || (replica.isDown && !pass.allWereDown && !dependsOn(replica));
    await this.#progress.wait(() => pass.replicas.every(isThrough));
    return pass.replicas;
  }

  /** Publishes the newest plan that every replica which is up has been through. */
  #publish(): void {
    const syncs = this.replicas.filter(({ isDown }) => !isDown).map(({ last }) => last);
    // A new replica has yet to finish its first pass.
    if (syncs.includes(undefined)) return;
    const synced = syncs.filter((sync) => sync?.state === "synced");
    const [slowest] = synced.toSorted((a, b) => a.plan.number - b.plan.number);
    // A replica that comes back may be behind what was published while it was down.
    if (!slowest || slowest.plan.number < this.#publishedPlan) return;
    const ofPlan = synced.filter(({ plan }) => plan === slowest.plan);
    // Most passes only confirm what we have published.
    if (ofPlan.every(({ results }) => this.#publishedResults.has(results))) return;
    for (const { results } of ofPlan) this.#publishedResults.add(results);
    this.#publishedPlan = slowest.plan.number;
    this.emit("synced", slowest.plan, resultsOf(ofPlan));
  }

  #retryIfFailing(): void {
    const isFailing = (): boolean => this.replicas.length === 0 || this.replicas.some(({ isDown }) => isDown);
    if (isFailing())
      this.#retries.schedule(
        "replicas",
        () => isFailing() && this.#markDirtyUnasked({ ...NO_DEMAND, triesDown: true }),
      );
    else this.#retries.forget("replicas");
  }

  readonly #newReplica = (name: string, caddy: Caddy, signal: AbortSignal): Replica =>
    new Replica(name, caddy, {
      ...this.#dependencies,
      signal,
      replan: async ({ list }) => {
        if (list) await this.#listAll();
        return (await this.#markDirty()).plan;
      },
      onChanges: (changes) => this.#changes.record(name, changes),
      onReload: (plan) => this.#pacer.noteReload(plan),
      onSync: (sync) => {
        if (sync.state === "synced" && sync.waitsUntil) this.#reloadAlarm.set(sync.waitsUntil);
        this.#publish();
        this.#retryIfFailing();
        this.#progress.notify();
      },
    });

  /** Looks at Caddy before the first list, so that this list is newer than whatever an earlier instance wrote there. */
  #listFirst(): Promise<void> {
    this.#firstList ??= this.#replicas
      .refresh()
      .catch(() => {})
      .then(() => Promise.all(this.replicas.map((replica) => replica.observe())))
      .then(this.#listAll);
    return this.#firstList;
  }

  readonly #listAll = sharedCall(async () => {
    await this.cache.listAll();
    this.#pacer.hurry();
  });

  /** Fills any Caddy that lacks our route, and makes up for a missed ping. However many ask, one request runs at a time. */
  readonly fill = sharedCall(() => this.handle({ type: "fill" }));

  /** Fills the cache, and any Caddy that lacks our route, so that a first deploy waits for no event. Resolves to failures. */
  async start(): Promise<string[]> {
    await this.#listFirst();
    const areFilled = this.replicas.length > 0 && this.replicas.every(({ caddy }) => caddy.state?.empty === false);
    return areFilled ? [] : (await this.fill()).failures;
  }

  /** Resolves once the latest plan has all that the cache has now. */
  async replan(): Promise<void> {
    await this.#markDirty().catch(() => {});
  }

  /** Resolves, after the first full list, to a plan that has all that the cache has now, with its results as Caddy holds them. */
  async current(): Promise<{ plan: DatedPlan; results: readonly Result[] }> {
    await this.#listFirst();
    if (this.#phase === "starting") this.#phase = "active";
    const pass = await this.#markDirty();
    const replicas = await within(
      CURRENT_PATIENCE_MS,
      this.#waitFor(pass, () => false),
    );
    const [{ plan }, syncs] = [pass, (replicas ?? []).map(({ last }) => last)];
    return { plan, results: syncs.some((sync) => sync?.state === "synced") ? resultsOf(syncs) : plan.results };
  }

  /** Resolves once every replica, down or not, holds such a plan. Rejects if one does not. */
  async syncAll(): Promise<{ results: readonly Result[]; replicas: readonly Replica[] }> {
    await this.#listFirst();
    const replicas = await this.#waitFor(
      await this.#markDirty({ ...NO_DEMAND, depth: "revision", triesDown: true }),
      () => true,
    );
    const behind = replicas.find(({ last }) => last?.state !== "synced");
    if (behind) throw new Error(`Caddy ${behind.name} does not hold the plan`);
    return { results: resultsOf(replicas.map(({ last }) => last)), replicas };
  }

  get replicas(): readonly Replica[] {
    return this.#replicas.current;
  }

  /** The routes that Caddy was last seen to have. */
  get served(): Routes {
    return this.replicas[0]?.caddy.state?.routes ?? new Map();
  }

  /** Starts no further pass by itself, and resolves when those under way are done. */
  async drain(): Promise<void> {
    this.#phase = "closing";
    await within(EVENT_DEADLINE_MS, Promise.allSettled(this.#underWay));
  }

  /** Cancels every watch, timer and call, those of its subscribers included. */
  close(): void {
    this.#closed.abort(new Error("The routing loop is closed"));
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#underWay.add(work);
    return work.finally(() => this.#underWay.delete(work));
  }
}
