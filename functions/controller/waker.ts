import { timingSafeEqual } from "node:crypto";
import { addressOf } from "../plan/addresses.ts";
import type { Named } from "../plan/model.ts";
import type { Plan } from "../plan/plan.ts";
import type { HostResult, Result } from "../plan/result.ts";
import type { Route } from "../plan/route.ts";
import { messageOf } from "../runtime/errors.ts";
import { MAX_HELD, MAX_HELD_PER_WORKSPACE } from "../runtime/limits.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { sharedCalls } from "../runtime/shared-call.ts";
import { Condition, now } from "../runtime/time.ts";
import type { Scaler } from "./scaler.ts";

/** A request that Caddy has admitted, and has no Pod for. */
export interface HeldRequest {
  /** A route's id, a space and a signature. */
  token: string;
  /** The upstream that refused Caddy's connection, or nothing. */
  refusedBy: string;
  /** False for a browser, which gets a waiting page. */
  waits: boolean;
  arrivedAt: number;
}

/** `closed`: the settings have changed, and another controller must take the request. */
export type Hold = { upstream: string } | { refusal: "unknown" | "full" | "not-ready" | "closed" };

export interface WakerDependencies {
  scaler: Scaler;
  log: Log;
  metrics: Metrics;
  signal: AbortSignal;
  /** Reads this Pod afresh, and then notes a plan that has it as it is now. */
  confirm(pod: Named): Promise<void>;
}

/** How long Kubernetes gets to report that a Pod which refuses connections is no longer Ready. */
const REFUSAL_GRACE_MS = 3_000;
/** How soon a scale-up that has failed is tried again. */
const RETRY_MS = 2_000;

type PlannedHost = HostResult & { readyAt: number | undefined };

function isSigned(route: Route | undefined, token: string): route is Route {
  const [expected, given] = [Buffer.from(route?.wakeToken ?? ""), Buffer.from(token)];
  return expected.length > 0 && expected.length === given.length && timingSafeEqual(expected, given);
}

/** Wakes the Deployment that a request is for, and answers from the plan, without waiting for Caddy's reload. */
export class Waker {
  readonly #dependencies: WakerDependencies;
  readonly #planned = new Condition();
  /** How many requests wait for each Deployment. */
  readonly #held = new Map<string, number>();
  #total = 0;
  #plan: Plan | undefined;
  /** Filled only when a request needs it. */
  readonly #byId = new Map<string, Result>();

  constructor(dependencies: WakerDependencies) {
    this.#dependencies = dependencies;
    dependencies.signal.addEventListener("abort", () => this.#planned.notify());
  }

  get hasPlan(): boolean {
    return this.#plan !== undefined;
  }

  notePlan(plan: Plan): void {
    if (plan === this.#plan) return;
    this.#plan = plan;
    this.#byId.clear();
    this.#planned.notify();
  }

  async hold(request: HeldRequest): Promise<Hold> {
    const [id = ""] = request.token.split(" ");
    const route = this.#find(id)?.route;
    if (!isSigned(route, request.token)) return { refusal: "unknown" };
    // Even if the plan has it awake, since another instance may be putting it to sleep.
    const woken = this.#wake(id);
    const count = this.#held.get(route.deployment) ?? 0;
    if (request.waits && (count >= MAX_HELD_PER_WORKSPACE || this.#total >= MAX_HELD)) return { refusal: "full" };
    this.#count(route, 1);
    try {
      await woken;
      return await this.#waitForPod(route, request);
    } finally {
      this.#count(route, -1);
    }
  }

  async #waitForPod({ id, config }: Route, { token, refusedBy, waits, arrivedAt }: HeldRequest): Promise<Hold> {
    const { signal } = this.#dependencies;
    const holdForMs = (config.sleep?.holdFor ?? 0) * 1000;
    const left = (): number => arrivedAt + holdForMs - now();
    const until = (isGood: (upstream: string) => boolean, timeoutMs: number): Promise<boolean> =>
      this.#planned.wait(
        () => {
          const { route, withheld } = this.#find(id) ?? {};
          return signal.aborted || (route ? isGood(route.upstream) : !withheld);
        },
        Math.min(timeoutMs, left()),
      );

    if (refusedBy) await until((upstream) => upstream !== refusedBy, REFUSAL_GRACE_MS);
    let confirmed = await this.#confirmedUpstream(id);
    while (waits && !confirmed && left() > 0 && !signal.aborted && this.#mayGetPod(id)) {
      await until((upstream) => upstream !== "", RETRY_MS);
      if (this.#find(id)?.claim.deployment.sleep === "asleep") await this.#wake(id);
      confirmed = await this.#confirmedUpstream(id);
    }
    if (signal.aborted) return { refusal: "closed" };
    const { route, readyAt = 0 } = this.#find(id) ?? {};
    // Without a readiness probe, a Pod is Ready before its app listens. The waiting page then goes on waiting.
    const isStarting = !waits && route?.upstream === refusedBy && Date.now() < readyAt + holdForMs;
    return isSigned(route, token) && confirmed && !isStarting ? { upstream: confirmed } : { refusal: "not-ready" };
  }

  #mayGetPod(id: string): boolean {
    const { route, withheld } = this.#find(id) ?? {};
    return Boolean(route ?? withheld);
  }

  /**
   * Caddy has no Pod for this request, so it may know more than our plan does. Another instance may have put the
   * Deployment to sleep, and its old Pod's address may be a stranger's by now.
   */
  async #confirmedUpstream(id: string): Promise<string | undefined> {
    const upstream = this.#find(id)?.route?.upstream;
    if (!upstream) return undefined;
    const isRead = await this.#confirm(id).then(
      () => true,
      () => false,
    );
    return isRead && this.#find(id)?.route?.upstream === upstream ? upstream : undefined;
  }

  readonly #confirm = sharedCalls(async (id) => {
    const pod = this.#plan?.state.podAt.get(addressOf(this.#find(id)?.route?.upstream ?? ""));
    if (pod) await this.#dependencies.confirm(pod);
  });

  readonly #wake = sharedCalls(async (id) => {
    const { scaler, log } = this.#dependencies;
    const claim = this.#find(id)?.claim;
    if (!claim) return;
    await scaler
      .wake(claim.deployment, `for a request to ${claim.host}`)
      .catch((error) => log.error({ id }, messageOf(error)));
  });

  #find(id: string): PlannedHost | undefined {
    if (this.#byId.size === 0) {
      for (const result of this.#plan?.results ?? [])
        for (const host of result.hosts) this.#byId.set(host.claim.id, result);
    }
    const { hosts = [], running } = this.#byId.get(id) ?? {};
    const host = hosts.find(({ claim }) => claim.id === id);
    return host && { ...host, readyAt: running?.readyAt };
  }

  #count({ deployment }: Route, change: number): void {
    const count = (this.#held.get(deployment) ?? 0) + change;
    if (count > 0) this.#held.set(deployment, count);
    else this.#held.delete(deployment);
    this.#total += change;
    this.#dependencies.metrics.held.inc(change);
  }
}
