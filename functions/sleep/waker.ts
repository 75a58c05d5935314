import { addressOf } from "../model/addresses.ts";
import { isListed, type Key, namespaceOf } from "../model/objects.ts";
import { SLOW, type WaitingReason } from "../model/waiting-reasons.ts";
import { causeFor, type Route, type RouteConfig, workloadOf } from "../plan/route.ts";
import type { Dependencies, RoutingLoop } from "../routing/loop.ts";
import { mapParallel, sharedCalls } from "../runtime/concurrency.ts";
import { messageOf } from "../runtime/errors.ts";
import { isSameSecret } from "../runtime/http.ts";
import { MAX_HELD, MAX_HELD_PER_WORKSPACE } from "../runtime/limits.ts";
import { abortable, now } from "../runtime/time.ts";
import { decide, type Step } from "./decide.ts";
import { type PlannedHost, Plans } from "./plans.ts";
import type { Scaler } from "./scaler.ts";

/** A request that Caddy has admitted, and has no Pod for. */
export interface HeldRequest {
  /** A route's id, a space and a signature. */
  token: string;
  /** The upstream that refused Caddy's connection, or nothing. */
  refusedBy: string;
  /** False for a browser, which gets a waiting page. */
  waits: boolean;
  /** It comes from a browser's window, as a form does, so a page can tell the visitor that waiting is in vain. */
  showsPages?: boolean;
  arrivedAt: number;
  /** Aborts when the visitor hangs up. */
  signal: AbortSignal;
}

export type WakeAnswer =
  /** `starting`: the Pod may not listen yet, so Caddy should ask again if it refuses. */
  | { upstream: string; starting: boolean }
  /** The page that says why there is no upstream. `cause` is only for a visitor who has passed auth. */
  | { page: "cannotStart" | "portSilent"; cause: string }
  /** `unsure`: the token cannot be checked now. `closed`: another controller must take the request. */
  | { refusal: "unknown" | "full" | "not-ready" | "unsure" | "closed" };

/** How long Kubernetes gets to report that a Pod which refuses connections is no longer Ready. */
const REFUSAL_GRACE_MS = 3_000;
/** Caddy asks only so many times for one request, so we name a Pod that does not listen yet at ever longer intervals. */
const redialAfter = (waitedMs: number): number => Math.max(500, waitedMs / 5);
/** How often a held request checks its group when no new plan comes. */
const LOOK_MS = 1_000;
const WORKERS = 8;

const isSigned = (route: Route | undefined, token: string): route is Route => isSameSecret(token, route?.token);

const withoutPod = (config: RouteConfig): WakeAnswer =>
  config.waitingReason ? { page: "cannotStart", cause: causeFor(config) } : { refusal: "not-ready" };

const stepsFor = (host: PlannedHost | undefined): Step[] =>
  host ? decide(host.group, { on: "request", now: Date.now(), member: host.member, host: host.claim.host }) : [];

/** Wakes the group that a request is for, and answers from the plan, without waiting for the write to Caddy. */
export class Waker {
  readonly holds = new Holds();

  readonly #dependencies: Dependencies;
  readonly #routing: RoutingLoop;
  readonly #scaler: Scaler;
  readonly #plans: Plans;

  constructor(dependencies: Dependencies, routing: RoutingLoop, scaler: Scaler) {
    this.#dependencies = dependencies;
    this.#routing = routing;
    this.#scaler = scaler;
    this.#plans = new Plans(dependencies, routing);
  }

  async hold(request: HeldRequest): Promise<WakeAnswer> {
    const [id = ""] = request.token.split(" ");
    const workload = workloadOf(id);
    if (!workload || !isListed(this.#dependencies.settings, namespaceOf(workload))) return { refusal: "unknown" };
    await this.#plans.prepare(id);
    const route = this.#plans.isInDoubt(id) ? await this.#served(id) : this.#plans.host(id)?.route;
    const isValid = isSigned(route, request.token);

    const woken = isValid ? this.#wake(id) : Promise.resolve();
    // Caddy must learn of the wake, or that its route is out of date, even if no event follows.
    if (!this.#routing.plan) void woken.then(this.#routing.fill);
    if (!isValid) return { refusal: !route && this.#plans.isInDoubt(id) ? "unsure" : "unknown" };
    const hold = request.waits ? this.holds.add(workload) : new AbortController();
    if (!hold) return { refusal: "full" };
    const ended = AbortSignal.any([hold.signal, request.signal]);
    const waiting = woken.then(() => this.#waitForPod(route, { ...request, signal: ended }));
    return abortable(waiting, ended)
      .catch((error): WakeAnswer | Promise<WakeAnswer> => (ended.aborted ? { refusal: "full" } : Promise.reject(error)))
      .finally(() => hold.abort());
  }

  /** While Kubernetes cannot be read, the token is checked against the route that Caddy has. */
  async #served(id: string): Promise<Route | undefined> {
    if (!this.#routing.served.has(id)) await this.#routing.fill();
    return this.#plans.host(id)?.route ?? this.#routing.served.get(id);
  }

  async #waitForPod({ id, config }: Route, request: HeldRequest): Promise<WakeAnswer> {
    const { token, refusedBy, waits, arrivedAt } = request;
    const holdForMs = (config.sleep?.holdFor ?? 0) * 1000;
    const left = (): number => arrivedAt + holdForMs - now();
    const find = (): PlannedHost | undefined => this.#plans.host(id);
    const mayGetPod = (): boolean => Boolean(find()?.route) || this.#plans.isInDoubt(id);
    const isOver = (): boolean => request.signal.aborted || this.#routing.signal.aborted || left() <= 0 || !mayGetPod();
    const until = (check: () => boolean, timeoutMs: number): Promise<boolean> =>
      this.#plans.changed.wait(() => isOver() || check(), Math.min(timeoutMs, left()));
    // A readiness probe speaks for one port at most, and without one a Pod is Ready before its app listens.
    const isStarting = (): boolean =>
      Boolean(find()?.member.pods.some(({ readyAt }) => Date.now() < readyAt + holdForMs));
    // If a group's sleep was called off halfway, this member still runs, but the request must wait for those that had stopped.
    const waitsForGroup = (): boolean =>
      left() > holdForMs / 2 &&
      Boolean(find()?.group.members.some((one) => one !== find()?.member && one.workload.sleep));
    const offered = (): string => (!waitsForGroup() && find()?.route?.upstream) || "";

    const pauseMs = waits && isStarting() ? redialAfter(now() - arrivedAt) : REFUSAL_GRACE_MS;
    if (refusedBy) await until(() => offered() !== refusedBy, pauseMs);
    const whyInVain = (): WaitingReason | undefined => {
      const reason = find()?.route?.config.waitingReason;
      return request.showsPages && reason && !SLOW.includes(reason) ? reason : undefined;
    };
    let upstream = await this.#confirmed(id, offered);
    while (waits && !upstream && !isOver() && !whyInVain()) {
      const seen = find();
      await until(() => find() !== seen && (offered() !== "" || stepsFor(find()).length > 0), LOOK_MS);
      if (stepsFor(find()).length > 0) await this.#wake(id);
      upstream = await this.#confirmed(id, offered);
    }
    if (this.#routing.signal.aborted) return { refusal: "closed" };
    const [starting, reason] = [isStarting(), whyInVain()];
    if (!isSigned(find()?.route, token)) return { refusal: "not-ready" };
    if (!upstream) return withoutPod({ ...config, waitingReason: reason });
    const givesUp = upstream === refusedBy && starting && (!waits || left() <= 0);
    return givesUp ? { page: "portSilent", cause: "" } : { upstream, starting };
  }

  /**
   * Caddy has no Pod for this request, so it may know more than our plan does. Another instance may have put the
   * workload to sleep, and its old Pod's address may be another tenant's by now. So we read the Pod afresh.
   */
  async #confirmed(id: string, offered: () => string): Promise<string> {
    const upstream = offered();
    const isRead =
      upstream !== "" &&
      (await this.#confirm(id).then(
        () => true,
        () => false,
      ));
    return isRead && offered() === upstream ? upstream : "";
  }

  readonly #confirm = sharedCalls(async (id) => {
    const { route, member } = this.#plans.host(id) ?? {};
    const pod = member?.pods.find(({ address }) => address === addressOf(route?.upstream ?? ""));
    if (pod) await this.#plans.confirm(pod);
  });

  readonly #wake = sharedCalls(async (id) => {
    const host = this.#plans.host(id);
    if (!host) return;
    const { member, claim } = host;
    // We wake the member even if our plan has it awake, since another instance may be putting it to sleep.
    const own: Step = { member, action: "wake", why: `for a request to ${claim.host}` };
    const others = stepsFor(host).filter((step) => step.member !== member || step.action !== "wake");
    const take = (step: Step): Promise<unknown> =>
      this.#scaler.take(step).catch((error) => this.#dependencies.log.error({ id }, messageOf(error)));
    await this.#plans.urgently(() => mapParallel([own, ...others], WORKERS, take));
  });
}

/** Counts the requests that are held, and shares out the room among namespaces. */
export class Holds {
  size = 0;

  /** Oldest first. */
  readonly #byNamespace = new Map<string, Map<AbortController, Key>>();
  readonly #counts = new Map<Key, number>();

  /** Returns nothing if there is no room. When all is taken, the namespace that has most gives up its newest. */
  add(workload: Key): AbortController | undefined {
    if ((this.#counts.get(workload) ?? 0) >= MAX_HELD_PER_WORKSPACE) return undefined;
    const namespace = namespaceOf(workload);
    const own = this.#byNamespace.get(namespace) ?? new Map<AbortController, Key>();
    if (this.size >= MAX_HELD) {
      const most = [...this.#byNamespace.values()].reduce((a, b) => (b.size > a.size ? b : a));
      if (most.size <= own.size + 1) return undefined;
      [...most.keys()].at(-1)?.abort();
    }
    const hold = new AbortController();
    this.#byNamespace.set(namespace, own.set(hold, workload));
    this.#count(workload, 1);
    hold.signal.addEventListener("abort", () => {
      own.delete(hold);
      if (own.size === 0) this.#byNamespace.delete(namespace);
      this.#count(workload, -1);
    });
    return hold;
  }

  #count(workload: Key, change: number): void {
    const count = (this.#counts.get(workload) ?? 0) + change;
    if (count > 0) this.#counts.set(workload, count);
    else this.#counts.delete(workload);
    this.size += change;
  }
}
