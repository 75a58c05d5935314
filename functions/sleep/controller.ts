import { WriteQueue } from "../kube/write-queue.ts";
import type { Result } from "../plan/result.ts";
import type { Dependencies, RoutingLoop } from "../routing/loop.ts";
import { sharedCall } from "../runtime/concurrency.ts";
import { messageOf } from "../runtime/errors.ts";
import { decide } from "./decide.ts";
import { type Group, groupsOf } from "./group.ts";
import { checkIdleness } from "./idle-check.ts";
import { Scaler } from "./scaler.ts";
import { type HeldRequest, type WakeAnswer, Waker } from "./waker.ts";

/** A ping may wake groups, as when their awake hours begin. This is how long it waits for that before it checks for idleness. */
const WAKES_WAIT_MS = 2_000;

/** Puts groups to sleep and wakes them. It looks at one when it changes, at each ping, and for a held request. */
export class SleepController {
  readonly #dependencies: Dependencies;
  readonly #routing: RoutingLoop;
  readonly #scaler: Scaler;
  readonly #waker: Waker;
  readonly #queue: WriteQueue;
  #results: readonly Result[] = [];
  #decided = new WeakSet<Group>();
  #checking: Promise<unknown> = Promise.resolve();

  constructor(dependencies: Dependencies, routing: RoutingLoop) {
    this.#dependencies = { ...dependencies, kube: dependencies.kube.until(routing.signal) };
    this.#routing = routing;
    this.#scaler = new Scaler(this.#dependencies);
    this.#waker = new Waker(dependencies, routing, this.#scaler);
    this.#queue = new WriteQueue(dependencies.log, routing.signal);
    routing.on("synced", (_, results) => this.#onSynced(results));
  }

  #onSynced(results: readonly Result[]): void {
    this.#results = results;
    for (const group of groupsOf(results).filter((one) => !this.#decided.has(one))) {
      this.#decided.add(group);
      const steps = new Map(decide(group, { on: "sync", now: Date.now() }).map((step) => [step.member, step]));
      for (const member of group.members) {
        const step = steps.get(member);
        this.#queue.set(member.workload.uid, step && { object: member.workload, write: () => this.#scaler.take(step) });
      }
    }
  }

  /** Time has passed, so every group is looked at again. It never rejects: in doubt, nothing more sleeps. */
  readonly onPing = sharedCall(() => {
    this.#decided = new WeakSet();
    this.#onSynced(this.#results);
    this.#checking = this.#queue.flush(WAKES_WAIT_MS).then(() => this.#checkIdleness());
    return this.#checking;
  });

  async #checkIdleness(): Promise<void> {
    const { kube, log, metrics, settings } = this.#dependencies;
    if (!settings.sleep) return;
    const stopTimer = metrics.idleChecks.startTimer();
    const home = String(settings.routerNamespace);
    const failure = await checkIdleness({ kube, log, home, routing: this.#routing, scaler: this.#scaler }).catch(
      messageOf,
    );
    stopTimer({ outcome: failure ? "in-doubt" : "done" });
    if (failure) log.warn(`Nothing more is put to sleep: ${failure}`);
  }

  /** Wakes the group that a held request is for, and resolves once there is a Pod for it. */
  hold(request: HeldRequest): Promise<WakeAnswer> {
    return this.#waker.hold(request);
  }

  measure(): void {
    this.#dependencies.metrics.held.set(this.#waker.holds.size);
  }

  /** Resolves when the check that is under way is done, and the waiting writes have had this long. */
  async finish(timeoutMs: number): Promise<void> {
    await this.#checking;
    await this.#queue.flush(timeoutMs);
  }
}
