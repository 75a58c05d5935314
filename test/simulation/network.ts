import { setTimeout as sleep } from "node:timers/promises";
import { TimeoutError } from "../../functions/runtime/http.ts";
import { NAMESPACES } from "./changes.ts";
import { answer, type Target, targetOf } from "./fake-api.ts";
import type { FakeCluster } from "./fake-cluster.ts";
import type { Random } from "./random.ts";
import { json, response } from "./response.ts";
import { type Fate, watch } from "./watch.ts";
import { POLICY_NAMESPACE } from "./workloads.ts";

/** What goes wrong between the instances and their servers. Calls are always slow now and then. */
export interface Faults {
  /** They lag, stall, end and expire. */
  watches?: "unsteady";
  /** Single calls to Kubernetes fail, and so do all lists of a kind or a namespace for a while. */
  failingReads?: boolean;
  /** Some of those lists fail with a 403. */
  forbiddenReads?: boolean;
  /** Writes time out and land late, and Caddy hangs for a while. */
  lateWrites?: boolean;
}

/** Carries the instances' calls, with delays and faults. */
export class Network {
  /** While this is false, no new fault begins. */
  faulty = false;
  /** How many calls Kubernetes has had. */
  calls = 0;
  /** Writes that have timed out and have yet to reach Caddy. */
  readonly lateWrites = new Set<Promise<unknown>>();

  readonly #random: Random;
  readonly #faults: Faults;
  #outage: { kind?: string; namespace?: string; status: number; until: number } | undefined;
  #caddyHangsUntil = 0;

  constructor(random: Random, faults: Faults) {
    this.#random = random;
    this.#faults = faults;
  }

  /** Mostly short, and sometimes long enough for another instance to write several times. */
  latency(oddsOfSlow = 0.04) {
    return sleep(this.#random.next() * (this.#random.chance(oddsOfSlow) ? 2_500 : 20));
  }

  /** May begin a fault that lasts. */
  disturb() {
    const random = this.#random;
    const until = performance.now() + random.next() * 12_000;
    if (this.#strikes("failingReads", 0.15)) {
      this.#outage = {
        kind: random.pick([undefined, "Deployment", "ReplicaSet", "Pod", "RoutePolicy"]),
        namespace: random.pick([...NAMESPACES, POLICY_NAMESPACE]),
        status: this.#strikes("forbiddenReads", 0.5) ? 403 : 500,
        until,
      };
    }
    if (this.#strikes("lateWrites", 0.1)) this.#caddyHangsUntil = until;
  }

  /** Ends the faults that last, except in watches. */
  heal() {
    this.faulty = false;
    this.#outage = undefined;
    this.#caddyHangsUntil = 0;
  }

  toKubernetes(cluster: FakeCluster, api = answer) {
    return async (request) => {
      const target = targetOf(request.path);
      this.calls++;
      await this.latency();
      if (this.#strikes("failingReads", 0.02)) throw new TimeoutError("injected");
      const status = this.#refusalOf(target);
      if (status) return json(status, { message: "injected" });
      if (target.watchAfter !== undefined) return response(200, watch(cluster, target, request, this.#nextFate));
      const answered = api(cluster, request);
      await this.latency();
      return answered;
    };
  }

  toCaddy<Answer>(caddy: (request) => Answer) {
    return async (request) => {
      const isWrite = request.method === "PATCH";
      const hangs = performance.now() < this.#caddyHangsUntil;
      if (isWrite && (hangs || this.#strikes("lateWrites", 0.2))) {
        const late = sleep(this.#random.next() * 20_000).then(() => caddy(request));
        this.lateWrites.add(late);
        void late.then(() => this.lateWrites.delete(late));
        await this.latency();
        throw new TimeoutError("injected");
      }
      await this.latency(isWrite ? 0.3 : undefined);
      if (performance.now() < this.#caddyHangsUntil) throw new TimeoutError("injected");
      const answered = caddy(request);
      await this.latency();
      if (this.#strikes("lateWrites", 0.02)) throw new TimeoutError("injected");
      return answered;
    };
  }

  #strikes(fault: keyof Faults, odds: number) {
    return this.faulty && Boolean(this.#faults[fault]) && this.#random.chance(odds);
  }

  #refusalOf({ kind, namespace, name }: Target) {
    if (this.#strikes("failingReads", 0.05)) return 500;
    const outage = this.#outage;
    if (!outage || name || performance.now() > outage.until) return undefined;
    const isHit = (outage.kind ?? kind) === kind && (namespace ?? outage.namespace) === outage.namespace;
    return isHit ? outage.status : undefined;
  }

  readonly #nextFate = (): Fate => {
    const random = this.#random;
    if (!this.#strikes("watches", 0.3)) return random.next() * 20;
    const lag = () => random.next() * 2_500;
    return random.pick<Fate>([lag(), lag(), lag(), lag(), random.next() * 30_000, "hang", "end", "expire"]);
  };
}
