import type { Caddy } from "../caddy/caddy.ts";
import type { Key } from "../plan/model.ts";
import type { Refusal } from "../plan/reasons.ts";
import {
  EVERYTHING,
  includes,
  isEmpty,
  isEverything,
  NOTHING,
  overlaps,
  type Scope,
  touches,
  union,
} from "../plan/scope.ts";
import type { Change, Route } from "../plan/table.ts";
import { messageOf } from "../runtime/errors.ts";
import { EVENT_DEADLINE_MS } from "../runtime/limits.ts";
import type { Log } from "../runtime/log.ts";
import { backoff, sleep } from "../runtime/time.ts";
import { Coverage } from "./coverage.ts";
import type { Hint } from "./hint.ts";
import { Pace } from "./pace.ts";
import { type Pass, Reconciler, type Surroundings } from "./pass.ts";
import { RevisionWatch } from "./revision-watch.ts";

/** What became of one hint on one replica. */
export interface Report {
  changes: Change[];
  refusals: Map<Key, Refusal[]>;
  /** The reads of Kubernetes that the hint depended on, and that failed. */
  failures: string[];
  /** Why Caddy itself failed. */
  error?: string;
}

interface Waiter extends Pick<Hint, "scope" | "cause"> {
  report: Report;
  /** What a write on its behalf touched, and no pass has yet found clean. */
  concerned?: Scope;
  resolve(report: Report): void;
}

export interface ReplicaSurroundings extends Surroundings {
  log: Log;
  onPass(pass: Pass): void;
}

/** The work queue of one Caddy replica. Hints that arrive during a pass merge into the next. */
export class Replica {
  readonly name: string;
  readonly coverage = new Coverage();
  /** Why the last pass failed. A replica that is down holds up no event but its own. */
  down: string | undefined;

  readonly #caddy: Caddy;
  readonly #around: ReplicaSurroundings;
  readonly #reconciler: Reconciler;
  readonly #watch: RevisionWatch;
  readonly #pace = new Pace();
  #waiters: Waiter[] = [];
  #running: Promise<void> | undefined;
  #deadline = 0;

  constructor(name: string, caddy: Caddy, around: ReplicaSurroundings) {
    this.name = name;
    this.#caddy = caddy;
    this.#around = around;
    this.#reconciler = new Reconciler(caddy, around);
    this.#watch = new RevisionWatch(
      caddy,
      () => this.#reconciler.revision,
      () => this.#start(),
    );
  }

  get routes(): readonly Route[] {
    return this.#reconciler.snapshot?.table.routes ?? [];
  }

  /** Work that failed and is still to do. */
  get owed(): Scope {
    return this.#reconciler.owed;
  }

  /** Resolves once a pass that began after this call, and its clean pass, are done. It never rejects. */
  sync({ scope, cause }: Hint): Promise<Report> {
    return new Promise((resolve) => {
      this.#waiters.push({ scope, cause, resolve, report: { changes: [], refusals: new Map(), failures: [] } });
      this.#noteEvent();
      this.#start();
    });
  }

  /** Tries the owed work again, unless the last try is still hanging. */
  async repay(): Promise<void> {
    if (!(this.down && this.#running)) await this.sync({ scope: this.owed, cause: {} });
  }

  /** Whether an earlier pass did this hint's work, and Caddy still holds the result. */
  async hasCovered({ sighting }: Hint): Promise<boolean> {
    if (!sighting || !this.coverage.includes(sighting)) return false;
    if (!(await this.#watch.holdsOurRevision())) return false;
    this.#noteEvent();
    if (this.#pace.sweepIsDue(this.#waiters.length)) this.#start();
    return true;
  }

  async idle(): Promise<void> {
    while (this.#running) await this.#running;
  }

  #noteEvent(): void {
    this.#deadline = Date.now() + EVENT_DEADLINE_MS;
    if (!this.#running) this.#pace.woke(this.routes.length);
  }

  #start(): void {
    this.#running ??= this.#run();
  }

  async #run(): Promise<void> {
    let recheck: Scope | undefined;
    do {
      const delay = this.#pace.delayMs();
      // Even with no delay, so that hints which arrive together share a pass.
      await (delay > 0 ? sleep(delay) : new Promise(setImmediate));
      const batch = this.#waiters.splice(0);
      try {
        if (Date.now() > this.#deadline) throw new Error(`Caddy at ${this.#caddy.admin.url} keeps changing under us`);
        const pass = await this.#pass(batch, recheck);
        recheck = pass.write === "none" ? undefined : pass.plan.touched;
        this.#waiters.unshift(...batch.filter((waiter) => !settle(waiter, pass)));
        if (pass.write === "conflict" || pass.write === "unknown") await sleep(backoff(0, 20, 20));
      } catch (error) {
        recheck = undefined;
        this.#fail([...batch, ...this.#waiters.splice(0)], messageOf(error));
      }
    } while (recheck || this.#waiters.length > 0);
    this.#running = undefined;
  }

  async #pass(batch: readonly Waiter[], recheck: Scope = NOTHING): Promise<Pass> {
    const asked = union([recheck, ...batch.map(({ scope, concerned }) => concerned ?? scope)]);
    const sweep = !isEverything(asked) && this.#pace.sweepIsDue(batch.length);
    const started = Date.now();
    const pass = await this.#reconciler.pass(sweep || this.down ? EVERYTHING : asked);

    const foundMore = pass.plan.changes.some(({ route }) => !includes(asked, route.owner));
    if (isEverything(pass.view.scope)) this.#pace.swept(Date.now() - started, foundMore);
    this.#pace.passed(pass.write === "applied");
    this.coverage.update(pass);
    this.#log(pass, batch);
    this.down = undefined;
    this.#around.onPass(pass);
    return pass;
  }

  #log({ changes, view }: Pass, batch: readonly Waiter[]): void {
    const { log } = this.#around;
    if (this.down) log.info({ replica: this.name }, "replica is back");
    for (const { action, route } of changes) {
      const { cause } = batch.find(({ scope }) => includes(scope, route.owner)) ?? batch[0] ?? {};
      const { id, host, upstream } = route;
      log.info({ ...cause, replica: this.name, id, host, upstream }, `route ${action}d`);
    }
    for (const { namespace, message } of view.failures) log.warn({ ...batch[0]?.cause, namespace }, message);
  }

  #fail(waiters: readonly Waiter[], error: string): void {
    if (error !== this.down) this.#around.log.error({ ...waiters[0]?.cause, replica: this.name }, error);
    this.down = error;
    this.#reconciler.owed = EVERYTHING;
    this.coverage.forget();
    for (const { resolve, report } of waiters) resolve({ ...report, error });
  }
}

/** Adds a pass to a waiter's report, and answers the waiter if the entries it is concerned with were clean. */
function settle(waiter: Waiter, { plan, view, unmet, write, changes }: Pass): boolean {
  const { scope, concerned, report } = waiter;
  const failures = view.failures.filter(
    (failure) =>
      (failure.part !== "claims" && touches(scope, failure.namespace)) ||
      (!failure.forbidden && (unmet.includes(failure) || touches(concerned ?? NOTHING, failure.namespace))),
  );
  report.failures.push(...failures.map(({ message }) => message));
  report.changes = report.changes.concat(changes);
  const keys =
    scope.namespaces.size > 0 ? [...plan.verdicts.keys()].filter((key) => includes(scope, key)) : [...scope.keys];
  for (const key of keys) {
    const refusals = plan.verdicts.get(key)?.refusals;
    if (refusals?.length) report.refusals.set(key, refusals);
    else report.refusals.delete(key);
  }

  const cleanInPart = write !== "unknown" && concerned && !isEmpty(concerned) && !overlaps(concerned, plan.touched);
  const done = write === "none" || Boolean(cleanInPart);
  if (done) waiter.resolve(report);
  waiter.concerned = plan.touched;
  return done;
}
