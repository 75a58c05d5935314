import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "../sandbox/waiting.ts";
import { NAMESPACES, populate, tenants } from "./changes.ts";
import { FakeCaddy, type Served } from "./fake-caddy.ts";
import { FakeCluster } from "./fake-cluster.ts";
import { type Instance, type StartInstance, startInstance } from "./instance.ts";
import {
  changedOperatorRoutes,
  differenceFromOracle,
  lostBystander,
  missingPolicy,
  olderState,
  routeBehind,
} from "./invariants.ts";
import { type Faults, Network } from "./network.ts";
import { type Random, seeded } from "./random.ts";
import { inVirtualTime } from "./virtual-time.ts";
import { collectGarbage, POLICY_NAMESPACE } from "./workloads.ts";

export interface Scenario extends Faults {
  instances: 1 | 2;
  /** All that happens is that one Pod goes ready and unready. */
  flapping?: boolean;
  /** Caddy loses our route now and then, and asks to be filled. */
  reloads?: boolean;
  /** Events are always repeated and reordered. With this, some never arrive. */
  lostEvents?: boolean;
  /** One ping follows each round. */
  ping?: boolean;
  /** The second instance renders differently, and gets all the events of the later rounds. */
  redeploy?: boolean;
  /** Starts the first instance, if that is the released version. */
  released?: StartInstance;
}

/** A later reconcile may repair by luck what an earlier one broke, so the instances come to rest after each round. */
const ROUNDS = 6;
/** Long enough for a client to give up on a silent watch and to list again. */
const REST_MS = 115_000;
/** In the last seconds of a rest, a few lists may follow silent watches, and no more. */
const [QUIET_MS, MOST_CALLS_AT_REST] = [10_000, 500];
const PING = { type: "dev.knative.sources.ping" };
const VERBS = { ADDED: "add", MODIFIED: "update", DELETED: "delete" };

/** Runs real instances through one random history for each seed, and throws if a guarantee breaks. */
export async function simulate(scenario: Scenario, defaultSeeds: number) {
  const { SEED, SEEDS = defaultSeeds } = process.env;
  for (const seed of SEED ? [Number(SEED)] : range(Number(SEEDS)).map((index) => index + 1)) {
    await inVirtualTime(seed, () => new History(seeded(seed), scenario).run()).catch((error) => {
      throw new Error(`seed ${seed}: ${error.message}`, { cause: error });
    });
  }
}

class History {
  readonly #random: Random;
  readonly #scenario: Scenario;
  readonly #network: Network;
  readonly #cluster = new FakeCluster();
  readonly #caddy = new FakeCaddy();
  readonly #hostLabel: string | undefined;
  readonly #instances: Instance[];
  /** The instances that events go to. */
  #serving: Instance[];
  #retired: Instance | undefined;
  readonly #deliveries = new Set<Promise<unknown>>();
  /** All that Caddy has served, in order. */
  readonly #served: Served[][] = [[]];
  readonly #highestPorts = new Map<string, number>();
  #violation: string | undefined;

  constructor(random: Random, scenario: Scenario) {
    this.#random = random;
    this.#scenario = scenario;
    this.#network = new Network(random, scenario);
    this.#hostLabel = random.pick(["host", undefined]);
    // A long list is watched across the cluster, as `*` is, but fails by namespace.
    const many = [...NAMESPACES, ...range(20).map((index) => `empty-${index}`)];
    const environment = {
      BASE_DOMAIN: "example.com",
      NAMESPACES: random
        .pick([["*"], ["*"], ["*"], NAMESPACES, NAMESPACES, NAMESPACES, scenario.released ? NAMESPACES : many])
        .join(),
      POLICY_NAMESPACE,
      ALLOW_LOOPBACK_UPSTREAMS: "true",
      ...(this.#hostLabel && { HOST_LABEL: this.#hostLabel }),
    };
    this.#instances = range(scenario.instances).map((index) => {
      const isReleased = index === 0 && Boolean(scenario.released);
      const instance = (isReleased ? scenario.released : startInstance)(
        { ...environment, ...(index === 1 && scenario.redeploy && { STREAM_CLOSE_DELAY: "7h" }) },
        this.#network.toKubernetes(this.#cluster),
        this.#network.toCaddy((request) => this.#atCaddy(request, instance, isReleased)),
      );
      return instance;
    });
    this.#serving = this.#instances;
  }

  async run() {
    populate(this.#cluster);
    this.#cluster.listeners.add((change) => this.#emit(change));
    await this.#deliver();
    const change = tenants(this.#cluster, this.#random, this.#scenario.flapping);
    for (let round = 0; round < ROUNDS; round++) {
      if (this.#scenario.redeploy && round === ROUNDS / 2) await this.#moveTraffic();
      this.#network.faulty = true;
      for (let count = 1 + this.#random.below(8); count > 0; count--) {
        this.#network.disturb();
        await change();
        if (this.#scenario.reloads && !this.#retired && this.#random.chance(0.04)) this.#reload();
        await sleep(this.#random.pick([0, 30, 300, 600, 3_000]) * this.#random.next());
      }
      collectGarbage(this.#cluster);
      await this.#comeToRest();
    }
    await Promise.all(this.#instances.map((instance) => instance.close()));
  }

  async #comeToRest() {
    const { instances, lostEvents, failingReads, ping } = this.#scenario;
    const checkRoutes = (when: string) => {
      const difference = differenceFromOracle(this.#cluster, this.#caddy.served, this.#hostLabel);
      this.#report(difference && `${when}, ${difference}`);
      if (this.#violation) assert.fail(this.#violation);
    };
    await Promise.race([this.#drain(), sleep(15_000)]);
    this.#network.heal();
    await this.#drain();
    // Two instances may each have answered for one kind while their watch of another is stalled.
    if (instances === 1 && !lostEvents && !failingReads) checkRoutes("with every event answered");
    if (ping) await this.#deliver(PING);
    await sleep(REST_MS - QUIET_MS);
    const { calls } = this.#network;
    await sleep(QUIET_MS);
    if (this.#network.calls - calls > MOST_CALLS_AT_REST) this.#report("an instance keeps calling Kubernetes at rest");
    await this.#drain();
    checkRoutes("at rest");
  }

  async #drain() {
    const underWay = () => [...this.#deliveries, ...this.#network.lateWrites];
    while (underWay().length > 0) await Promise.all(underWay());
  }

  /** The old instance keeps running, and its watches with it. */
  async #moveTraffic() {
    this.#serving = this.#instances.slice(1);
    await this.#deliver(PING);
    assert.match(JSON.stringify(this.#caddy.server), /"stream_close_delay":"7h"/, "the new instance did not take over");
    this.#retired = this.#instances[0];
  }

  #reload() {
    this.#caddy.reload();
    this.#served.push([]);
    this.#highestPorts.clear();
    void this.#deliver();
  }

  #emit(change) {
    const { apiVersion, kind, metadata } = change.object;
    if (kind === "ReplicaSet" || kind === "Namespace") return;
    if (this.#scenario.lostEvents && this.#random.chance(0.2)) return;
    const reference = { apiVersion, kind, namespace: metadata.namespace, name: metadata.name };
    const [mode, data] = this.#random.chance(0.1) ? ["ref", reference] : ["resource", change.object];
    const event = { type: `dev.knative.apiserver.${mode}.${VERBS[change.type]}`, data };
    for (let copies = this.#random.chance(0.3) ? 2 : 1; copies > 0; copies--) void this.#deliver(event, change);
  }

  /** As a Trigger does, until the answer is 2xx. */
  #deliver(event = undefined, change = undefined) {
    const attempt = async (): Promise<void> => {
      await this.#network.latency();
      const first = this.#served.length - 1;
      if (!(await this.#random.pick(this.#serving).handle(event))) return sleep(500).then(attempt);
      // Another instance may write between the last look at Caddy and the answer, so any moment of the request counts.
      const behind = this.#served.slice(first).map((served) => change && routeBehind(this.#cluster, served, change));
      if (behind.every(Boolean)) this.#report(behind.at(-1));
    };
    const delivery = attempt().finally(() => this.#deliveries.delete(delivery));
    this.#deliveries.add(delivery);
    return delivery;
  }

  #atCaddy(request, sender: Instance, isReleased: boolean) {
    const before = this.#caddy.served;
    const answer = this.#caddy.answer(request);
    const after = this.#caddy.served;
    if (after === before) return answer;
    this.#served.push(after);
    this.#report(sender === this.#retired ? "the old instance wrote after the new one had taken over" : undefined);
    this.#report(olderState(after, this.#highestPorts));
    this.#report(lostBystander(before, after));
    this.#report(changedOperatorRoutes(this.#caddy));
    // The released version can publish a Pod without its policy while their namespace terminates.
    if (!isReleased) this.#report(missingPolicy(this.#cluster, before, after));
    return answer;
  }

  /** Keeps the first violation. Thrown from here, it would be an error for an instance to handle. */
  #report(violation: string | undefined) {
    this.#violation ??= violation;
  }
}
