import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "../sandbox/waiting.ts";
import { NAMESPACES, populate, type Theme, tenants } from "./changes.ts";
import { type CaddyKind, FakeCaddy, type ProcessName } from "./fake-caddy.ts";
import { FakeCluster } from "./fake-cluster.ts";
import { differenceFromOracle, routeBehind } from "./invariants.ts";
import { type Faults, Network } from "./network.ts";
import type { Random } from "./random.ts";
import { Referee, type Situation } from "./referee.ts";
import { RunningInstance } from "./running-instance.ts";
import { forEachSeed } from "./virtual-time.ts";
import { collectGarbage, POLICY_NAMESPACE } from "./workloads.ts";

export interface Scenario extends Faults {
  instances: 1 | 2;
  caddy: CaddyKind;
  /** Without one, anything can happen in the cluster. */
  theme?: Theme;
  /** The odds after each change that a process of Caddy restarts, and so loses our routes. */
  restarts?: Partial<Record<ProcessName, number>>;
  /** Now and then an instance dies between its two writes, and a new one starts. */
  crashes?: boolean;
  /** Events are always repeated and reordered. With this, some never arrive. */
  lostEvents?: boolean;
  /** One ping follows each round. */
  ping?: boolean;
  /** The second instance renders differently, and gets all the events of the later rounds. */
  redeploy?: boolean;
  /** Each of these must come about in some history. */
  reaches?: Situation[];
}

/** A later reconcile may repair by luck what an earlier one broke, so the instances come to rest after each round. */
const ROUNDS = 6;
/** Long enough for a client to give up on a silent watch and to list again. */
const REST_MS = 115_000;
/** In the last seconds of a rest, a few lists may follow silent watches, and no more. */
const [QUIET_MS, MOST_CALLS_AT_REST] = [10_000, 500];
const PROBE_INTERVAL_MS = 2_000;
const PING = { type: "dev.knative.sources.ping" };
const VERBS = { ADDED: "add", MODIFIED: "update", DELETED: "delete" };

/** Runs real instances through one random history for each seed, and throws if a guarantee breaks. */
export async function simulate(scenario: Scenario, defaultSeeds: number) {
  const { SEED, SEEDS = defaultSeeds } = process.env;
  const unreached = new Set(SEED || Number(SEEDS) < defaultSeeds ? [] : scenario.reaches);
  await forEachSeed(defaultSeeds, async (random) => {
    for (const situation of await new History(random, scenario).run()) unreached.delete(situation);
  });
  assert(unreached.size === 0, `no history had ${[...unreached].join(", or ")}`);
}

class History {
  readonly #random: Random;
  readonly #scenario: Scenario;
  readonly #network: Network;
  readonly #cluster: FakeCluster;
  readonly #caddy: FakeCaddy;
  readonly #referee: Referee;
  readonly #hostLabel: string | undefined;
  readonly #environment: Record<string, string>;
  readonly #instances: RunningInstance[] = [];
  /** The instances that events go to. */
  #serving: RunningInstance[];
  readonly #deliveries = new Set<Promise<unknown>>();

  constructor(random: Random, scenario: Scenario) {
    this.#random = random;
    this.#scenario = scenario;
    this.#network = new Network(random, scenario);
    this.#cluster = new FakeCluster();
    this.#caddy = new FakeCaddy(scenario.caddy);
    this.#referee = new Referee(this.#cluster, this.#caddy);
    this.#hostLabel = random.pick(["host", undefined]);
    // A long list is watched across the cluster, as `*` is, but fails by namespace.
    const many = [...NAMESPACES, ...range(20).map((index) => `empty-${index}`)];
    this.#environment = {
      BASE_DOMAIN: "example.com",
      NAMESPACES: random.pick([["*"], ["*"], ["*"], NAMESPACES, NAMESPACES, NAMESPACES, many]).join(),
      POLICY_NAMESPACE,
      // Most scenarios have no ping, and none lasts this long.
      STALE_AFTER: "1d",
      ALLOW_LOOPBACK_UPSTREAMS: "true",
      ...(this.#hostLabel && { HOST_LABEL: this.#hostLabel }),
    };
    this.#serving = range(scenario.instances).map((index) =>
      this.#start(index === 1 && scenario.redeploy ? { STREAM_CLOSE_DELAY: "7h" } : {}),
    );
  }

  /** Resolves to the situations that came about. */
  async run() {
    const { theme, redeploy } = this.#scenario;
    populate(this.#cluster);
    this.#cluster.listeners.add((change) => this.#emit(change));
    await this.#deliver();
    const change = tenants(this.#cluster, this.#random, theme);
    for (let round = 0; round < ROUNDS; round++) {
      if (redeploy && round === ROUNDS / 2) await this.#redeploy();
      this.#network.faulty = true;
      for (let count = 1 + this.#random.below(8); count > 0; count--) {
        this.#network.disturb();
        await change();
        this.#perhapsRestart();
        await sleep(this.#random.pick([0, 30, 300, 600, 3_000]) * this.#random.next());
      }
      collectGarbage(this.#cluster);
      await this.#comeToRest();
    }
    await Promise.all(this.#instances.map((instance) => instance.close()));
    return this.#referee.situations;
  }

  #start(settings: object) {
    const instance = new RunningInstance({
      environment: { ...this.#environment, ...settings },
      kubernetes: this.#network.toKubernetes(this.#cluster),
      network: this.#network,
      referee: this.#referee,
      crashesBefore: (process) => {
        if (!this.#scenario.crashes || !this.#network.faulty || this.#random.chance(0.5)) return false;
        this.#referee.situations.add(`a crash before the ${process}'s write`);
        this.#serving = this.#serving.map((one) => (one === instance ? this.#start(settings) : one));
        return true;
      },
    });
    this.#instances.push(instance);
    return instance;
  }

  async #comeToRest() {
    const { instances, lostEvents, failingReads, ping } = this.#scenario;
    const checkRoutes = (when: string) => {
      const difference = differenceFromOracle(this.#cluster, this.#caddy.state.served, this.#hostLabel);
      this.#referee.report(difference && `${when}, ${difference}`);
      if (this.#referee.violation) assert.fail(this.#referee.violation);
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
    if (this.#network.calls - calls > MOST_CALLS_AT_REST)
      this.#referee.report("an instance keeps calling Kubernetes at rest");
    await this.#drain();
    checkRoutes("at rest");
    this.#referee.noteRest();
  }

  async #drain() {
    const underWay = () => [...this.#deliveries, ...this.#network.lateWrites];
    while (underWay().length > 0) await Promise.all(underWay());
  }

  /** The old instance keeps running, and its watches with it. */
  async #redeploy() {
    const [old, ...others] = this.#serving;
    this.#serving = others;
    await this.#deliver(PING);
    assert.equal(this.#caddy.state.streamCloseDelay, "7h", "the new instance did not take over");
    old.retired = true;
  }

  #perhapsRestart() {
    const { restarts = {}, caddy } = this.#scenario;
    // Any instance fills an empty Caddy, a retired one too.
    if (this.#instances.some(({ retired }) => retired)) return;
    for (const name of caddy === "table" ? (["proxy", "table"] as const) : (["proxy"] as const)) {
      if (!this.#random.chance(restarts[name] ?? 0)) continue;
      this.#referee.restart(name);
      void this.#probe();
    }
  }

  /** A readiness probe that meets an empty process makes it ask to be filled. */
  async #probe() {
    while (!this.#caddy.state.ready) {
      await this.#deliver();
      await sleep(PROBE_INTERVAL_MS);
    }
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
      const first = this.#referee.served.length - 1;
      if (!(await this.#random.pick(this.#serving).handle(event))) return sleep(500).then(attempt);
      // Another instance may write between the last look at Caddy and the answer, so any moment of the request counts.
      const behind = this.#referee.served
        .slice(first)
        .map((served) => change && routeBehind(this.#cluster, served, change));
      if (behind.every(Boolean)) this.#referee.report(behind.at(-1));
    };
    const delivery = attempt().finally(() => this.#deliveries.delete(delivery));
    this.#deliveries.add(delivery);
    return delivery;
  }
}
