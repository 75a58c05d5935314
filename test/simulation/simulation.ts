import assert from "node:assert/strict";
import FakeTimers from "@sinonjs/fake-timers";
import { KubeApi } from "../../functions/cluster/api.ts";
import { interpret } from "../../functions/events/interpret.ts";
import { EVERYTHING, NOTHING } from "../../functions/plan/scope.ts";
import { Router } from "../../functions/reconcile/router.ts";
import { TimeoutError } from "../../functions/runtime/http.ts";
import { createLog } from "../../functions/runtime/log.ts";
import { Metrics } from "../../functions/runtime/metrics.ts";
import { sleep } from "../../functions/runtime/time.ts";
import type { Settings } from "../../functions/settings/definitions.ts";
import { parseSettings } from "../../functions/settings/load.ts";
import { changeSomething, flap, KEYS } from "./changes.ts";
import { FakeCaddy, OPERATOR_ROUTES } from "./fake-caddy.ts";
import { FakeCluster } from "./fake-cluster.ts";
import { expectedRoutes } from "./oracle.ts";
import { type Random, seeded } from "./random.ts";

const SETTINGS = { BASE_DOMAIN: "example.com", NAMESPACES: "one,two", ALLOW_LOOPBACK_UPSTREAMS: "true" };
const log = createLog("silent");

/** The soonest that Knative stops an idle instance. */
const IDLE_WINDOW_MS = 60_000;

export interface Conditions {
  /** Reads fail, writes time out and land late, and Caddy reloads. */
  faults: boolean;
  /** Events are lost, and one ping follows. */
  losses: boolean;
}

/** Runs two real routers through one random history, in virtual time, and throws if a guarantee breaks. */
export async function simulate(seed: number, conditions: Conditions) {
  const clock = FakeTimers.install({ toFake: ["setTimeout", "clearTimeout", "setImmediate", "Date"] });
  const { random } = Math;
  Math.random = seeded(-seed).next;
  try {
    let running = true;
    const history = new History(seeded(seed), conditions).run().finally(() => {
      running = false;
    });
    history.catch(() => {});
    for (let steps = 0; running; steps++) {
      assert(steps < 200_000, "the routers never came to rest");
      await clock.nextAsync();
    }
    await history;
  } catch (error) {
    throw Object.assign(error, { message: `seed ${seed}: ${error.message}` });
  } finally {
    Math.random = random;
    clock.uninstall();
  }
}

class History {
  readonly #random: Random;
  readonly #conditions: Conditions;
  readonly #cluster = new FakeCluster();
  readonly #caddy = new FakeCaddy();
  readonly #settings: Settings;
  readonly #routers: Router[];
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #violations: string[] = [];
  /** For each Deployment, the version of it on which Caddy's entry rests. */
  readonly #restsOn = new Map<string, number>();
  #faulty: boolean;

  constructor(random: Random, conditions: Conditions) {
    this.#random = random;
    this.#conditions = conditions;
    this.#faulty = conditions.faults;
    // Without HOST_LABEL, rivals are looked up by name.
    this.#settings = parseSettings([SETTINGS, random.chance(0.5) ? { HOST_LABEL: "host" } : {}]);
    this.#routers = [this.#instance(), this.#instance()];
  }

  async run() {
    const random = this.#random;
    this.#cluster.onEvent = (verb, object) => this.#emit(verb, structuredClone(object));
    const flapping = random.chance(0.3);
    const keys = KEYS.slice(0, flapping ? 1 : 2 + random.below(KEYS.length - 1));
    // Several rounds, because a later pass may repair by luck what an earlier one broke.
    for (let round = 0; round < 6; round++) {
      this.#faulty = this.#conditions.faults;
      for (let count = 1 + random.below(8); count > 0; count--) {
        (flapping ? flap : changeSomething)(this.#cluster, random.pick(keys), random);
        if (this.#fault(0.04)) this.#reload();
        await sleep(random.pick([0, 30, 300, 600]) * random.next());
      }
      await this.#comeToRest();
      this.#check();
    }
  }

  async #comeToRest() {
    const drain = async () => {
      while (this.#underWay.size > 0) await Promise.all(this.#underWay);
    };
    await drain();
    this.#faulty = false;
    if (this.#conditions.losses) await this.#deliver({ scope: EVERYTHING, cause: {} });
    await sleep(IDLE_WINDOW_MS);
    await drain();
  }

  #check() {
    assert.deepEqual(this.#violations, [], this.#violations[0]);
    const actual = this.#caddy.mappings
      .map((mapping) => `${mapping.input} ${mapping["@id"]} ${mapping.outputs[0]}`)
      .sort();
    assert.deepEqual(
      actual,
      expectedRoutes(this.#cluster, this.#settings.hostLabel),
      "Caddy differs from what Kubernetes calls for",
    );
  }

  #fault(odds: number) {
    return this.#faulty && this.#random.chance(odds);
  }

  #track(work: Promise<unknown>) {
    this.#underWay.add(work);
    void work.then(() => this.#underWay.delete(work));
  }

  /** Mostly short, sometimes long enough for the other instance to do several passes. */
  #latency(slow = 0.04) {
    return sleep(this.#random.next() * (this.#random.chance(slow) ? 2_500 : 20));
  }

  #reload() {
    this.#caddy.reload();
    this.#restsOn.clear();
    // The next event of any kind finds the route gone.
    this.#track(this.#deliver({ scope: NOTHING, cause: {} }));
  }

  #emit(verb: string, object) {
    if (this.#conditions.losses && this.#random.chance(0.2)) return;
    const {
      kind,
      metadata: { namespace, name },
    } = object;
    const data = this.#random.chance(0.1) ? { kind, namespace, name } : object;
    const hint = interpret(
      { id: "", type: `dev.knative.apiserver.resource.${verb}`, attributes: {}, data },
      this.#settings,
    );
    for (let copies = this.#random.chance(0.3) ? 2 : 1; copies > 0; copies--)
      this.#track(this.#deliver({ ...hint, cause: {} }));
  }

  /** As a Trigger does, until the answer is 2xx. */
  async #deliver(hint) {
    do await this.#latency();
    while ((await this.#random.pick(this.#routers).handle(hint)).failures.length > 0);
  }

  #instance() {
    let readAt = new Map<string, number>();
    const kubernetes = async (request) => {
      await this.#latency();
      if (this.#fault(0.04)) throw new TimeoutError("injected");
      if (this.#fault(0.1)) return { status: 500, headers: {}, text: "injected" };
      const answer = this.#cluster.answer(request);
      if (request.method === "GET") readAt = new Map(this.#cluster.changedAt);
      await this.#latency();
      return answer;
    };
    const caddy = async (request) => {
      const basis = readAt;
      const apply = () => (request.method === "GET" ? this.#caddy.answer(request) : this.#land(request, basis));
      if (request.method !== "GET" && this.#fault(0.2)) {
        this.#track(sleep(this.#random.next() * 8_000).then(apply));
        await this.#latency();
        throw new TimeoutError("injected");
      }
      await this.#latency(request.method === "GET" ? undefined : 0.3);
      if (this.#fault(0.02)) throw new TimeoutError("injected");
      const answer = apply();
      await this.#latency();
      return answer;
    };
    return new Router({
      settings: this.#settings,
      log,
      metrics: new Metrics(),
      api: new KubeApi(kubernetes),
      connect: () => caddy,
    });
  }

  /** Applies a write, and checks that it restores no older state and leaves the operator's routes alone. */
  #land(request, basis: Map<string, number>) {
    const entriesOf = (key: string) =>
      JSON.stringify(
        this.#caddy.mappings.filter((mapping) => mapping["@id"].split(":")[0] === `k8s-${key.replace("/", "-")}`),
      );
    const before = KEYS.map(entriesOf);
    const answer = this.#caddy.answer(request);
    for (const key of KEYS.filter((key, index) => entriesOf(key) !== before[index])) {
      const [version, previous] = [basis.get(key) ?? 0, this.#restsOn.get(key) ?? 0];
      if (version < previous) this.#violations.push(`a write took ${key} from version ${previous} back to ${version}`);
      this.#restsOn.set(key, version);
    }
    const others = this.#caddy.server.routes.filter((route) => !route["@id"]);
    if (JSON.stringify(others) !== JSON.stringify(OPERATOR_ROUTES))
      this.#violations.push("the operator's routes changed");
    return answer;
  }
}
