import { markState, markType } from "../../functions/kube/conditions.ts";
import { policy, split } from "../sandbox/objects.ts";
import { HOME, Sandbox } from "../sandbox/sandbox.ts";
import { range, until } from "../sandbox/waiting.ts";
import { baseline, type Contender, traefik, us } from "./contenders.ts";
import { LOGIN, ownerOf, PLATFORM, PUBLIC, startLogin } from "./login.ts";
import { hostOf, nameAt } from "./measure.ts";
import { catchUp, populate, replacePod, routedStatus, syncFully, withoutEvents } from "./steps.ts";
import { bareServer } from "./traffic.ts";

const PER_NAMESPACE = 1_000;

/**
 * One more Deployment, whose Pod is a bare server. Its name sorts last, so it has the last row of the table's last part.
 * It is also the shortest, and Traefik tries long rules first.
 */
export const LAST = "zz";
/** Only Traefik has this name, for the same Pod. */
export const FIRST_IN_TRAEFIK = "the-longest-name-of-all";
/** Likewise. Traefik tries half of its rules before this one's, and asks the auth service about its requests. */
export const PRIVATE_IN_TRAEFIK = "private";

export const MARK = { type: markType(HOME), ...markState(true) };
const MARKED = { conditions: [MARK] };

const WITH_PLATFORM = ["--policy-namespace", PLATFORM];
const FOREIGN = { origin: "https://example.org" };

/**
 * Kubernetes' controllers scan a namespace for each of its Deployments, so past 1,000 there are more namespaces.
 * The first 1,000 and the last few, which the sections change, are in the default one.
 */
function keyAt(index: number, size: number) {
  const group = Math.floor(index / PER_NAMESPACE);
  return group === 0 || index >= size - 10 ? nameAt(index) : `more-${group}/${nameAt(index)}`;
}

/** The sandbox that most sections share. It grows from one size to the next. */
export class Cluster {
  readonly sandbox: Sandbox;
  /** Its Deployments are `nameAt(0)` to `nameAt(size - 1)`. */
  size = 1;
  namespaces = ["default"];
  isPrivate = false;
  /** The times of one change on a public host at this size, if those were measured. */
  publicChanges: number[] | undefined;

  readonly #firstStatus: string;
  #contenders: Record<"us" | "baseline" | "traefik", Contender> | undefined;
  #contendersSize = 0;

  private constructor(sandbox: Sandbox, firstStatus: object) {
    this.sandbox = sandbox;
    this.#firstStatus = JSON.stringify(firstStatus);
  }

  static async start() {
    const sandbox = await new Sandbox().install({ others: [PLATFORM], flags: WITH_PLATFORM });
    sandbox.activator.idleMs = 3_600_000;
    await startLogin(sandbox);
    // Giving thousands of Deployments an owner later would take minutes, so they have one while they are public.
    await sandbox.kube.create(policy("owners", { auth: PUBLIC }, PLATFORM));
    await populate(sandbox, [nameAt(0)], (name) => ({ owner: ownerOf(name) }));
    await sandbox.deploy(LAST, {
      annotations: { owner: ownerOf(LAST) },
      podAnnotations: { "sandbox/listen": "false" },
    });
    const backend = await bareServer((await sandbox.pod(LAST)).address, 8089);
    sandbox.own({ stop: () => backend.close() });
    await sandbox.quiet();
    return new Cluster(sandbox, await routedStatus(sandbox, nameAt(0)));
  }

  /** Adds Deployments while no function runs, then starts a new instance, which routes them. */
  async grow(size: number) {
    const { sandbox } = this;
    if (this.isPrivate) await this.#makePublic();
    // Each Deployment is born with the status that it would get, which saves that write and the controllers' answers.
    const annotationsOf = (key: string) => {
      const [namespace, name] = split(key);
      const status = this.#firstStatus.replaceAll(nameAt(0), name).replace("default", namespace.replace("-", "_"));
      return { ...JSON.parse(status), owner: ownerOf(name) };
    };
    const keys = range(size).map((index) => keyAt(index, size));
    const namespaces = [...new Set(keys.map((key) => split(key)[0]))];
    for (const namespace of namespaces) await sandbox.namespace(namespace);
    await sandbox.apply(["--namespaces", namespaces.join(), ...WITH_PLATFORM]);
    await withoutEvents(sandbox, async () => {
      await sandbox.quiet();
      await sandbox.activator.scaleToZero();
      await populate(sandbox, keys.slice(this.size), annotationsOf, MARKED);
      // The controllers work through their queue in order, so one rollout shows that their backlog is gone.
      await replacePod(sandbox, nameAt(0));
      await catchUp(sandbox);
      await sandbox.quiet();
    });
    Object.assign(this, { size, namespaces, publicChanges: undefined });
  }

  /** Adds namespaces, and grants the right to scale, until the cluster next grows. */
  async allowSleep(namespaces: string[], flags: string[] = []) {
    const { sandbox } = this;
    for (const namespace of namespaces) await sandbox.namespace(namespace);
    await sandbox.activator.scaleToZero();
    await sandbox.apply([
      "--namespaces",
      [...this.namespaces, ...namespaces].join(),
      ...WITH_PLATFORM,
      "--sleep",
      ...flags,
    ]);
    await catchUp(sandbox);
    await sandbox.quiet();
  }

  /**
   * Turns forward auth, ownership and sleep on for every host, until the cluster next grows. It resolves once the function
   * has also written the status that each Deployment then needs.
   */
  async makePrivate() {
    const { sandbox } = this;
    const auth = { none: null, ignoreOwner: null, forward: { ...LOGIN, ownership: {} } };
    await withoutEvents(sandbox, async () => {
      await sandbox.quiet();
      await sandbox.activator.scaleToZero();
      await sandbox.apply(["--namespaces", this.namespaces.join(), ...WITH_PLATFORM, "--sleep"]);
      await sandbox.kube.patch("RoutePolicy", PLATFORM, "owners", { spec: { auth, sleep: { after: "12h" } } });
      await catchUp(sandbox);
      // Only the ownership check refuses another origin, so this shows that the policy is in force.
      await until(
        async () => (await sandbox.request(hostOf(LAST), { method: "POST", headers: FOREIGN })).status === 403,
      );
      await sandbox.quiet();
    });
    this.isPrivate = true;
  }

  async #makePublic() {
    const { sandbox } = this;
    await withoutEvents(sandbox, async () => {
      await sandbox.activator.scaleToZero();
      const spec = { auth: { ...PUBLIC, forward: null }, sleep: null };
      await sandbox.kube.patch("RoutePolicy", PLATFORM, "owners", { spec });
      await syncFully(sandbox);
    });
    this.isPrivate = false;
  }

  /** Starts and fills the others only when a section asks, since Traefik needs two more objects per Deployment. */
  async contenders() {
    const { sandbox, size } = this;
    this.#contenders ??= {
      us: us(sandbox),
      baseline: await baseline(sandbox),
      traefik: await traefik(sandbox, PRIVATE_IN_TRAEFIK),
    };
    if (this.#contendersSize === size) return this.#contenders;
    const addresses = new Map(
      [...sandbox.kubelet.running.values()].map(({ pod, address }) => [pod.metadata.labels.app, address]),
    );
    for (const name of [FIRST_IN_TRAEFIK, PRIVATE_IN_TRAEFIK]) addresses.set(name, addresses.get(LAST));
    const names = [FIRST_IN_TRAEFIK, PRIVATE_IN_TRAEFIK, LAST, ...range(size).map(nameAt)];
    const backends = names.map((name): [string, string] => [name, addresses.get(name)]);
    for (const { fill } of Object.values(this.#contenders)) await fill?.(backends);
    this.#contendersSize = size;
    return this.#contenders;
  }

  async podBytes() {
    const { name } = await this.sandbox.pod(nameAt(0));
    return JSON.stringify(await this.sandbox.kube.get("Pod", "default", name)).length;
  }
}
