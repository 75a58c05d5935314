import { AdminApi } from "../caddy/api.ts";
import { Caddy } from "../caddy/caddy.ts";
import type { CaddyOptions } from "../caddy/proxy.ts";
import { ClusterCache } from "../kube/cache.ts";
import { CaddyPods, type Endpoint, NoReplicas } from "../kube/caddy-pods.ts";
import type { KubeClient } from "../kube/client.ts";
import { recordResync } from "../kube/lease.ts";
import { namespaceOf } from "../model/objects.ts";
import { liveRoute, type Result, refusalsOf } from "../plan/result.ts";
import type { Change, Routes } from "../plan/route.ts";
import { sharedCall } from "../runtime/concurrency.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Send } from "../runtime/http.ts";
import { EVENT_DEADLINE_MS } from "../runtime/limits.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { delay, now, Retries, within } from "../runtime/time.ts";
import type { Settings } from "../settings/definitions.ts";
import { type DatedPlan, Pacer, Planner } from "./planner.ts";
import { type Depth, Replica, type ReplicaDependencies, type Sync } from "./replica.ts";
import {
  ChangeLog,
  dependsOn,
  depthFor,
  failuresOf,
  missingIn,
  type Outcome,
  type Request,
  resultsAbout,
  resultsOf,
} from "./request.ts";
import { RevocationWriter, StatusWriter, writerFor } from "./status.ts";

export interface Dependencies {
  settings: Settings;
  kube: KubeClient;
  log: Log;
  metrics: Metrics;
  /** For a single sync: lists, and starts no watch. */
  once?: boolean;
  /** For tests: another way to reach a Caddy. */
  connect?(url: string): Send;
}

interface ReconcileOptions {
  depth: Depth;
  /** The plan that is made or being made has all that the caller needs. */
  planned?: boolean;
  /** Which replicas to try even though they are down. */
  alsoDown?(replica: string): boolean;
}

interface Reconciled {
  plan: DatedPlan;
  syncs: ReplicaSync[];
}

/** How long a direct caller's answer waits for status annotations. */
const STATUS_WAIT_MS = 2_000;
const [STRANGER_ROUNDS, STRANGER_WAIT_MS] = [2, 200];

/** Keeps every Caddy replica equal to the plan, from the first request until it is closed. */
export class Controller {
  readonly #closed = new AbortController();
  /** Aborts once it is closed. */
  readonly signal = this.#closed.signal;
  readonly settings: Settings;
  readonly cache: ClusterCache;
  readonly planner: Planner;
  /** Called with each plan's results, as far as some replica holds them. */
  onSynced = (_results: readonly Result[]): void => {};

  readonly #dependencies: Dependencies;
  readonly #pacer = new Pacer();
  readonly #caddyPods: CaddyPods;
  readonly #replicas: Replicas;
  readonly #status: StatusWriter;
  readonly #revocations: RevocationWriter;
  readonly #changes: ChangeLog;
  readonly #retries = new Retries(250, 5_000, this.#closed.signal);
  readonly #underWay = new Set<Promise<unknown>>();
  #results: readonly Result[] = [];
  /** The lists of results that have been reported. */
  #reported = new WeakSet<object>();
  /** A request was answered while a replica was down, so the retries do its work. */
  #owesRequest = false;
  #firstList: Promise<boolean> | undefined;
  /** Changes in the cache start a reconcile only while this is `active`. */
  #phase: "starting" | "active" | "closing" = "starting";

  constructor(dependencies: Dependencies) {
    const { settings, log, once } = dependencies;
    const { signal } = this;
    const kube = dependencies.kube.until(signal);
    const onChange = (): void => void this.#reconcileFromWatch();
    const watching = { kube, signal: once ? undefined : signal, onChange };
    this.settings = settings;
    this.#dependencies = { ...dependencies, kube };
    this.cache = new ClusterCache(settings, { ...watching, onAddressFreed: () => this.#pacer.hurry() });
    this.#caddyPods = new CaddyPods(settings, watching);
    this.planner = new Planner({
      ...dependencies,
      cache: this.cache,
      pacer: this.#pacer,
      served: () => this.served,
    });
    this.#replicas = new Replicas(this.#caddyPods, {
      ...dependencies,
      signal,
      onChanges: this.#afterWrite,
      onReload: (plan) => this.#pacer.noteReload(plan),
    });
    this.#status = new StatusWriter(kube, log, writerFor(settings, once), signal);
    this.#revocations = new RevocationWriter(kube, log, signal);
    this.#changes = new ChangeLog(log);
  }

  /** Resolves once the cache has caught up with the request and Caddy holds the plan, or at the deadline. */
  async handle(request: Request): Promise<Outcome> {
    const changesMeanwhile = this.#changes.follow(request);
    const failed = (...failures: string[]): Omit<Outcome, "changes"> => ({ results: [], failures });
    const work = this.#handle(request)
      .catch((error) =>
        error instanceof NoReplicas && request.type === "caddy-pod" ? failed() : failed(messageOf(error)),
      )
      .finally(() => this.#retryIfFailing(true));
    const outcome = await within(EVENT_DEADLINE_MS, this.#track(work));
    const late = `The work was not done within ${EVENT_DEADLINE_MS / 1000} s, and goes on`;
    return { ...(outcome ?? failed(late)), changes: changesMeanwhile() };
  }

  async #handle(request: Request): Promise<Omit<Outcome, "changes">> {
    const planned = await this.#catchUp(request);
    if (this.#phase === "starting") this.#phase = "active";
    const alsoDown = (replica: string): boolean => dependsOn(request, replica);
    const { plan, syncs } = await this.#reconcileAndTakeOver({ depth: depthFor(request), planned, alsoDown });

    const failures = failuresOf(request, plan, syncs);
    if (request.type === "ping" && failures.length === 0) await this.#recordResync(request.sentAt);
    if (!request.direct) return { results: [], failures };
    await this.#status.flush(STATUS_WAIT_MS);
    return { results: resultsAbout(request, resultsOf(syncs)), failures };
  }

  /** Brings the cache up to the request. Resolves to whether the current plan already has what it is about. */
  async #catchUp(request: Request): Promise<boolean> {
    const isCold = !Number.isFinite(this.cache.listedAt);
    const startsFirstList = !this.#firstList;
    this.#firstList ??= this.#listAll();
    await this.#firstList;
    switch (request.type) {
      case "object":
        if (!request.direct) return this.cache.catchUp(request.kind, request.object);
        await this.cache.list([request.object.namespace]);
        return false;
      case "caddy-pod":
        await this.#caddyPods.catchUp(request.object);
        return false;
      case "fill":
        // However often Caddy asks, that is one list for each ping that was missed, and pings are a minute apart at least.
        if (Date.now() / 1000 > this.cache.nextPingAt) await this.#listAll();
        else await this.cache.retryForbidden(this.served.size > 0 ? 60_000 : 0);
        return false;
      default:
        // The first list serves the ping that woke us. A direct caller may have changed something since it began.
        if (startsFirstList || (isCold && !request.direct)) return false;
        this.#status.forget();
        this.#revocations.forget();
        this.#reported = new WeakSet();
        await this.#caddyPods.catchUp();
        await this.#listAll();
        return false;
    }
  }

  /** The reconcile: make one plan from the cache, sync each replica to it, and write status. */
  async #reconcile({ depth, planned, alsoDown = () => false }: ReconcileOptions): Promise<Reconciled> {
    await this.#replicas.find();
    const plan = await ((planned && this.planner.current) || this.planner.next());
    const syncs = await this.#replicas.sync(plan, depth, alsoDown);
    this.#report(syncs);
    return { plan, syncs };
  }

  /** Syncs merge, so each names its own plan. */
  #report(syncs: readonly ReplicaSync[]): void {
    const synced = syncs.filter((sync) => sync.state === "synced");
    const [first] = synced;
    if (!first || synced.every(({ results }) => this.#reported.has(results))) return;
    for (const { results } of synced) this.#reported.add(results);
    this.#results = resultsOf(syncs);
    this.#revocations.write(first.plan);
    this.#status.report(first.plan, this.#results);
    this.onSynced(this.#results);
  }

  /**
   * Where Caddy holds a stranger's revision, this lists again in order to replace it. Another instance may keep
   * writing meanwhile. It is then enough that each change that was missing at first has been made.
   */
  async #reconcileAndTakeOver(options: ReconcileOptions, replicas?: readonly string[]): Promise<Reconciled> {
    const deadline = now() + EVENT_DEADLINE_MS;
    let reconciled = await this.#reconcile(options);
    for (let awaited = missingIn(reconciled.syncs, replicas), round = 0; awaited.length > 0; round++) {
      if (now() > deadline) throw new Error("Another instance keeps writing to Caddy");
      if (replicas) await this.#observeAndList(replicas);
      // The other instance watches too, and has mostly made the change sooner than we could list.
      else await (round < STRANGER_ROUNDS ? delay(STRANGER_WAIT_MS) : this.#listAll());
      reconciled = await this.#reconcile({ ...options, planned: false });
      const missing = new Set(missingIn(reconciled.syncs, replicas));
      awaited = awaited.filter((change) => missing.has(change));
    }
    return reconciled;
  }

  /**
   * Without a request, the only replicas taken over are empty ones, and `overdue` ones that were down when a request
   * was answered. So after a redeploy the old instance stops writing.
   */
  async #reconcileFromWatch(alsoDown?: () => boolean, overdue: readonly string[] = []): Promise<void> {
    if (this.#phase !== "active") return;
    const work = async (): Promise<void> => {
      const { syncs } = await this.#reconcile({ depth: "none", alsoDown });
      const names = syncs.flatMap((sync) =>
        sync.state === "foreign" && (sync.empty || overdue.includes(sync.name)) ? [sync.name] : [],
      );
      if (names.length > 0) await this.#reconcileAndTakeOver({ depth: "revision" }, names);
    };
    await this.#track(work()).catch((error) => this.#dependencies.log.debug(messageOf(error)));
    this.#retryIfFailing(false);
  }

  #retryIfFailing(forRequest: boolean): void {
    const isFailing = (): boolean => this.#phase === "active" && !this.#replicas.allUp;
    this.#owesRequest = isFailing() && (this.#owesRequest || forRequest);
    const retry = (): unknown =>
      isFailing() && this.#reconcileFromWatch(() => true, this.#owesRequest ? this.#replicas.down : []);
    if (isFailing()) this.#retries.schedule("replicas", retry);
    else this.#retries.forget("replicas");
  }

  /**
   * Caddy is looked at first, so that the list is newer than whatever a stranger wrote there.
   * Resolves to whether the replicas have our route.
   */
  async #observeAndList(replicas?: readonly string[]): Promise<boolean> {
    const haveOurRoute = await this.#replicas.observe(replicas);
    await this.cache.listAll();
    this.#pacer.hurry();
    return haveOurRoute;
  }

  readonly #listAll = sharedCall(() => this.#observeAndList());

  readonly #afterWrite = (replica: string, changes: readonly Change[]): void => {
    this.#changes.record(replica, changes);
    // Without a watch, nothing else would tell us that our list was superseded while we wrote.
    const namespaces = new Set(changes.map(({ route }) => namespaceOf(route.deployment)));
    const unwatched = [...namespaces].filter((namespace) => !this.cache.isWatching(namespace));
    if (unwatched.length > 0 && !this.#dependencies.once) void this.cache.list(unwatched);
  };

  /** Fills any Caddy that lacks our route, and makes up for a missed ping. However many ask, there is one request at a time. */
  readonly fill = sharedCall(() => this.handle({ type: "fill" }));

  /** Has every replica hold the current plan. Rejects unless all do. */
  async syncAll(): Promise<{ results: readonly Result[]; replicas: Replica[] }> {
    const { syncs } = await this.#reconcile({ depth: "revision", alsoDown: () => true });
    const behind = syncs.find(({ state }) => state !== "synced");
    if (behind) throw new Error(`Caddy ${behind.name} does not hold the plan`);
    return { results: resultsOf(syncs), replicas: this.#replicas.all };
  }

  /** The routes that Caddy was last seen to have. */
  get served(): Routes {
    return this.#replicas.all[0]?.routes ?? new Map();
  }

  /** Fills the cache, and any Caddy that lacks our route, so that a first deploy waits for no event. */
  async start(): Promise<string[]> {
    this.#firstList ??= this.#listAll();
    return (await this.#firstList) ? [] : (await this.fill()).failures;
  }

  /** Finishes what is under way, gives status this long to be written, and then cancels every timer and call. */
  async close(statusWaitMs = 0): Promise<void> {
    this.#phase = "closing";
    await within(EVENT_DEADLINE_MS, Promise.allSettled(this.#underWay));
    await Promise.all([this.#status.flush(statusWaitMs), this.#revocations.flush(statusWaitMs)]);
    this.#closed.abort(new Error("The controller is closed"));
  }

  /** Sets the gauges, which are worked out only for a scrape. */
  measure(): void {
    const { routes, deployments } = this.#dependencies.metrics;
    routes.reset();
    deployments.reset();
    for (const replica of this.#replicas.all) routes.set({ replica: replica.name }, replica.routes.size);
    for (const result of this.#results) {
      deployments.inc({ reason: liveRoute(result) ? "Routed" : refusalsOf(result)[0]?.reason });
    }
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#underWay.add(work);
    return work.finally(() => this.#underWay.delete(work));
  }

  async #recordResync(sentAt: number | undefined): Promise<void> {
    const { kube, log, metrics, once } = this.#dependencies;
    metrics.lastResync.setToCurrentTime();
    // The Lease tells whether the function works, of which a command's sync says nothing.
    if (!this.settings.routerNamespace || once) return;
    await recordResync(kube, this.settings.routerNamespace, sentAt).catch((error) => log.warn(messageOf(error)));
  }
}

export interface ReplicasDependencies extends ReplicaDependencies {
  settings: CaddyOptions & { caddyAdminToken: string | undefined };
  /** For tests: another way to reach a Caddy. */
  connect?(url: string): Send;
}

export type ReplicaSync = Sync & Endpoint;

/** The Caddy replicas. One that is down holds up only those who ask for it. */
export class Replicas {
  readonly #pods: CaddyPods;
  readonly #dependencies: ReplicasDependencies;
  #members: ReadonlyArray<Endpoint & { replica: Replica }> = [];
  /** Kept while Caddy's Pods cannot be listed, since a replica knows which revisions are our own. */
  #known = new Map<string, Replica>();

  constructor(pods: CaddyPods, dependencies: ReplicasDependencies) {
    this.#pods = pods;
    this.#dependencies = dependencies;
  }

  get all(): Replica[] {
    return this.#members.map(({ replica }) => replica);
  }

  get down(): string[] {
    return this.all.filter(({ error }) => error).map(({ name }) => name);
  }

  get allUp(): boolean {
    return this.#members.length > 0 && this.down.length === 0;
  }

  /** Brings the members in line with Caddy's Pods. Rejects when there is none. */
  async find(): Promise<void> {
    const endpoints = await this.#pods.endpoints().catch((error) => {
      this.#members = [];
      throw error;
    });
    const idOf = ({ name, url }: Endpoint): string => `${name} ${url}`;
    this.#members = endpoints.map((one) => ({ ...one, replica: this.#known.get(idOf(one)) ?? this.#create(one) }));
    this.#known = new Map(this.#members.map((member) => [idOf(member), member.replica]));
  }

  /** Notes the revisions of these replicas, or of all. Resolves to whether they have our route. */
  async observe(names?: readonly string[]): Promise<boolean> {
    await this.find().catch(() => {});
    const replicas = this.all.filter(({ name }) => names?.includes(name) ?? true);
    const held = await Promise.all(replicas.map((replica) => !replica.error && replica.observe()));
    return held.length > 0 && held.every(Boolean);
  }

  /** Syncs the replicas that are up, and those that are down if `alsoDown` says so or none is up. */
  sync(plan: DatedPlan, depth: Depth, alsoDown: (name: string) => boolean): Promise<ReplicaSync[]> {
    const asked = this.#members.filter(({ replica }) => !replica.error || alsoDown(replica.name));
    return Promise.all(
      (asked.length > 0 ? asked : this.#members).map(async ({ replica, ...endpoint }) => ({
        ...(await replica.sync(plan, depth)),
        ...endpoint,
      })),
    );
  }

  #create({ name, url }: Endpoint): Replica {
    const { settings, signal, connect } = this.#dependencies;
    const admin = new AdminApi(url, { token: settings.caddyAdminToken, signal, send: connect?.(url) });
    return new Replica(name, new Caddy(admin, settings), this.#dependencies);
  }
}
