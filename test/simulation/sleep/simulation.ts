import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { subjectOf } from "../../../functions/http/subject.ts";
import type { Send } from "../../../functions/runtime/http.ts";
import { policy, statefulSet } from "../../sandbox/objects.ts";
import { NAMESPACES } from "../changes.ts";
import { keyOf } from "../fake-cluster.ts";
import { type Instance, startInstance } from "../instance.ts";
import { type Faults, Network } from "../network.ts";
import type { Random } from "../random.ts";
import { createDeployment, createNamespace } from "../workloads.ts";
import { HOLD_FOR_MS, HoldingCaddy, type Wake } from "./caddy.ts";
import { ScalingCluster, WORKLOADS } from "./cluster.ts";

import * as oracle from "./oracle.ts";

export interface Scenario extends Faults {
  /** The odds that an instance dies at a write, and that Caddy restarts at a step. */
  kills?: number;
  restarts?: number;
}

const ROUNDS = 3;
const STEPS = 25;
const PING_INTERVAL_MS = 20_000;
/** Virtual time begins at midnight. */
const HOURS = { text: "00:10-00:18", from: Date.UTC(2030, 0, 1, 0, 10), until: Date.UTC(2030, 0, 1, 0, 18) };
const ENVIRONMENT = {
  BASE_DOMAIN: "example.com",
  HOST_TEMPLATE: "{name}-{namespace}.{domain}",
  NAMESPACES: "*",
  ROUTER_NAMESPACE: "router",
  FUNCTION_URL: "http://function.router",
  CADDY_ADMIN_TOKEN: "a-token-that-is-long-enough",
  SLEEP: "true",
  STATEFULSETS: "true",
};

function sleepRecordOf({ metadata, status }) {
  const type = "gitspace.caddy/Sleeping";
  const stored = metadata.annotations?.[type];
  const condition = stored ? JSON.parse(stored) : status?.conditions?.find((one) => one.type === type);
  return condition && JSON.parse(condition.message);
}

/** The function has taken the first step of a sleep, and nobody has changed the workload since. */
const isAnnounced = (object) => sleepRecordOf(object)?.generation === object.metadata.generation;

const isStatefulSet = (key: string) => /(db|-set)$/.test(key);

/** Two real instances, and one random history of visitors, people and faults. */
export class SleepHistory {
  readonly #random: Random;
  readonly #scenario: Scenario;
  readonly #network: Network;
  readonly #cluster: ScalingCluster;
  readonly #caddy = new HoldingCaddy();
  readonly #groups: oracle.Group[] = [];
  readonly #instances: Array<{ controllers: Instance; killed: AbortController }> = [];
  readonly #underWay = new Set<Promise<unknown>>();
  /** The function rightly backs off from whoever undoes three sleeps in a row, so each member is scaled twice at most. */
  readonly #scaled: oracle.Member[] = [];
  #violation: string | undefined;
  #isOver = false;

  constructor(random: Random, scenario: Scenario) {
    this.#random = random;
    this.#scenario = scenario;
    this.#network = new Network(random, scenario);
    this.#cluster = new ScalingCluster(random);
    this.#cluster.onScale = (key, replicas) => {
      const group = this.#groups.find(({ members }) => members.some((one) => one.key === key));
      const member = group.members.find((one) => one.key === key);
      this.#report(oracle.wrongScale(group, member, replicas));
    };
  }

  async run() {
    this.#populate();
    for (const slot of [0, 1]) this.#start(slot);
    this.#cluster.listeners.add((change) => this.#onChange(change));
    void this.#every(PING_INTERVAL_MS, () => this.#anInstance().controllers.handle({ type: "ping" }));
    void this.#every(5_000, () => this.#caddy.probe() || this.#anInstance().controllers.routing.fill());
    for (let round = 0; round < ROUNDS && !this.#violation; round++) {
      this.#network.faulty = true;
      for (let step = 0; step < STEPS; step++) {
        await sleep(this.#random.pick([1_000, 10_000, 60_000]) * this.#random.next());
        this.#network.disturb();
        if (this.#random.chance(this.#scenario.restarts ?? 0)) this.#caddy.restart();
        this.#act(this.#random.pick(this.#groups));
      }
      this.#network.heal();
      while (this.#underWay.size > 0) await Promise.all(this.#underWay);
      await sleep(oracle.REST_MS);
      await Promise.all(this.#groups.map((group) => this.#checkAtRest(group)));
    }
    this.#isOver = true;
    await Promise.all(this.#instances.map(({ controllers }) => controllers.close()));
    if (this.#violation) assert.fail(this.#violation);
  }

  /** A Deployment and a StatefulSet that each sleep alone, a group with a database, and a group with hours and a member that never turns Ready. */
  #populate() {
    const addPolicy = (namespace: string, more: object) => {
      const sleep = { after: `${oracle.AFTER_MS / 1000}s`, holdFor: `${HOLD_FOR_MS / 1000}s`, ...more };
      createNamespace(this.#cluster, namespace);
      this.#cluster.create({ apiVersion: "gitspace.caddy/v1alpha1", ...policy("sleep", { sleep }, namespace) });
    };
    const addGroup = (namespace: string, names: string[], awake = []) =>
      this.#groups.push({ members: names.map((name) => this.#add(namespace, name)), awake });
    const [preview, office] = NAMESPACES;
    addPolicy("solo", {});
    for (const name of ["site-a", "site-set"]) addGroup("solo", [name]);
    addPolicy(preview, { together: true });
    addGroup(preview, ["site-a", "site-b", "worker", "db"]);
    addPolicy(office, { together: true, awake: [HOURS.text] });
    addGroup(office, ["site", "worker", "broken"], [HOURS]);
  }

  /** Only a site has a route. The function writes its zero differently if the Deployment came by server-side apply. */
  #add(namespace: string, name: string): oracle.Member {
    const [key, isSite] = [`${namespace}/${name}`, name.startsWith("site")];
    const replicas = isSite || isStatefulSet(key) ? 1 : 1 + this.#random.below(3);
    const options = { namespace, replicas, annotations: { enabled: String(isSite) } };
    const made = isStatefulSet(key)
      ? this.#cluster.create(statefulSet(name, options))
      : createDeployment(this.#cluster, key, options);
    const managedFields = [{ manager: "helm", operation: this.#random.pick(["Apply", "Update"]) }];
    this.#cluster.edit(made, ({ metadata }) => Object.assign(metadata, { managedFields }));
    return { key, host: isSite && `${name}-${namespace}.example.com`, replicas, changedAt: Date.now(), usedAt: 0 };
  }

  #act(group: oracle.Group) {
    const random = this.#random;
    const member = random.pick(group.members);
    const [namespace] = member.key.split("/");
    const deed = random.pick(["visit", "visit", "visit", "visit", "stream", "scale", "scale", "keep", "add"]);
    if (deed === "visit" || deed === "stream") this.#track(this.#visit(group, deed === "stream" ? 200_000 : 0));
    if (deed === "scale" && this.#scaled.filter((one) => one === member).length < 2) this.#track(this.#scale(member));
    if (deed === "keep" && group.awake.every(({ until }) => until < Date.now())) this.#keepAwake(group, member);
    if (deed === "add" && namespace !== "solo" && group.members.length < 6)
      group.members.push(this.#add(namespace, `${random.pick(["site", "worker"])}-${group.members.length}`));
  }

  /** As the docs say, a person stops a sleeper by scaling it to 1 and then to 0. */
  async #scale(member: oracle.Member) {
    const set = (replicas: number) => {
      Object.assign(member, { replicas, changedAt: Date.now() });
      this.#cluster.scale(member.key, replicas, "kubectl");
    };
    const deployment = () => this.#cluster.workload(member.key);
    this.#scaled.push(member);
    const replicas = this.#random.below(member.host || isStatefulSet(member.key) ? 2 : 4);
    if (replicas > 0) return set(replicas);
    if (deployment().spec.replicas === 0) set(1);
    await sleep(2_000);
    // After a server-side apply, a person's zero between the two steps of a sleep looks just like the function's.
    // On a StatefulSet, so does any zero until the function has seen the scale-up and removed its record.
    const mayBeOurs = isStatefulSet(member.key) ? sleepRecordOf(deployment()) : isAnnounced(deployment());
    const isAmbiguous = mayBeOurs && deployment().metadata.managedFields[0].operation === "Apply";
    if (deployment().spec.replicas > 0 && !isAmbiguous) set(0);
  }

  #keepAwake(group: oracle.Group, member: oracle.Member) {
    const until = Date.now() + this.#random.below(500_000);
    group.awake.push({ from: Date.now(), until, by: member });
    this.#cluster.edit(this.#cluster.workload(member.key), ({ metadata }) => {
      metadata.annotations["gitspace.caddy.keep-awake"] = new Date(until).toISOString();
      if (!isStatefulSet(member.key)) metadata.generation++;
    });
  }

  /** Resolves to whether it was answered, or to nothing if the group has no site that runs. */
  async #visit(group: oracle.Group, longestMs = 0, onAnswer = () => {}) {
    const site = this.#random.pick(oracle.running(group).filter(({ host }) => host));
    if (!site) return undefined;
    const listens = (address: string) =>
      this.#cluster.readyPods(site.key).some(({ status }) => status.podIP === address);
    const onUse = () => {
      site.usedAt = Date.now();
      onAnswer();
    };
    return this.#caddy.visit({ host: site.host, lastsMs: this.#random.below(longestMs), listens, onUse }, this.#wake);
  }

  readonly #wake: Wake = async (call) => {
    await this.#network.latency();
    const { controllers, killed } = this.#anInstance();
    const hold = await controllers.sleep.hold({ ...call, waits: true, signal: killed.signal });
    await this.#network.latency(0);
    if (killed.signal.aborted) return "again";
    if ("upstream" in hold) return hold.upstream;
    return hold.refusal === "unsure" ? "again" : undefined;
  };

  async #checkAtRest(group: oracle.Group) {
    this.#report(oracle.notAtRest(group, this.#cluster));
    const answered = await this.#visit(group, 0, () => this.#report(oracle.notReady(group, this.#cluster)));
    this.#report(answered === false && `a request for the group of ${group.members[0].key} got no answer`);
    this.#report(oracle.notAwake(group, this.#cluster));
  }

  /** The start of a sleep is the worst moment for a visitor or a person to come, so they often do. */
  #onChange({ object }) {
    const group = this.#groups.find(({ members }) => members.some(({ key }) => key === keyOf(object)));
    if (group && isAnnounced(object) && this.#network.faulty && this.#random.chance(0.1))
      this.#track(sleep(this.#random.next() * 1_500).then(() => this.#act(group)));
    if ([...WORKLOADS, "Pod"].includes(object.kind)) this.#track(this.#deliver(object));
  }

  /** As a Trigger does, until the answer is 2xx. */
  async #deliver(data) {
    await this.#network.latency();
    const { controllers, killed } = this.#anInstance();
    const event = { type: "dev.knative.apiserver.resource.update", data };
    const subject = subjectOf(event as never, controllers.routing.settings);
    if (subject.type === "ignored" || this.#isOver) return;
    const { failures } = await controllers.handle(subject);
    if (failures.length > 0 || killed.signal.aborted) await sleep(2_000).then(() => this.#deliver(data));
  }

  /** An instance may die at any write, which may yet land. A new one takes its place. */
  #start(slot: number) {
    const killed = new AbortController();
    const mortal =
      (send: Send): Send =>
      async (request) => {
        killed.signal.throwIfAborted();
        const dies =
          request.method === "PATCH" && this.#network.faulty && this.#random.chance(this.#scenario.kills ?? 0);
        if (!dies) return send(request);
        if (this.#random.chance(0.5)) send(request).catch(() => {});
        killed.abort();
        void controllers.close();
        this.#start(slot);
        throw killed.signal.reason;
      };
    const kubernetes = this.#network.toKubernetes(this.#cluster, (_, request) => this.#cluster.answer(request));
    const caddy = this.#network.toCaddy((request) => this.#caddy.answer(request));
    const controllers = startInstance(ENVIRONMENT, mortal(kubernetes), mortal(caddy));
    this.#instances[slot] = { controllers, killed };
    // Until then, a held request has its namespace listed alone.
    sleep(1_000)
      .then(() => controllers.routing.start())
      .catch(() => {});
  }

  #anInstance() {
    return this.#random.pick(this.#instances);
  }

  async #every(intervalMs: number, work: () => unknown) {
    for (; !this.#isOver; await sleep(intervalMs)) work();
  }

  #track(work: Promise<unknown>) {
    const tracked = work.finally(() => this.#underWay.delete(tracked));
    this.#underWay.add(tracked);
  }

  #report(violation: string | false | undefined) {
    if (violation) this.#violation ??= `at ${new Date().toISOString().slice(11, -1)}, ${violation}`;
  }
}
