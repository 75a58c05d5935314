import { isDeepStrictEqual } from "node:util";
import {
  ALL,
  isListed,
  type Key,
  keyOf,
  type Pod,
  type Rules,
  type Stored,
  type Workload,
  type WorkloadKind,
} from "../model/objects.ts";
import { pingsOf } from "../model/ping.ts";
import type { ClusterState, ReadFailure } from "../plan/state.ts";
import { sharedCall } from "../runtime/concurrency.ts";
import { messageOf } from "../runtime/errors.ts";
import { delay, now } from "../runtime/time.ts";
import type { KubeClient } from "./client.ts";
import { perhapsOutdated, terminatingAmong } from "./deletions.ts";
import { differOnlyInStatus } from "./objects.ts";
import type { ObjectVersion } from "./reflector.ts";
import { createReflectors, mayScale, podsByAddress, podsByWorkload, type Reflectors } from "./reflectors.ts";
import { MANY_NAMESPACES } from "./resources.ts";

export type Kind = WorkloadKind | "Pod" | "Service" | "RoutePolicy" | "Namespace";

interface CacheDependencies {
  kube: KubeClient;
  /** Ends every watch. Without it, the cache only lists when asked. */
  signal?: AbortSignal;
  /** Called once when the cache moves on from the last `state()`. */
  onChange?(): void;
  /** Called when a Pod vanishes while Ready, so that another Pod may get its address at any moment. */
  onAddressFreed?(): void;
}

/** An event that no watch delivers causes a list. Anyone can forge such an event, so those lists are this far apart. */
const RELIST_INTERVAL_MS = 2_000;

/**
 * A first start or a new policy has us write the status of thousands of workloads, and each write comes back as a change.
 * A plan for each would leave no time for routes. So past this many in this long, the rest share one plan at its end.
 */
const STATUS_FLOOD = { changes: 20, ms: 2_000 };

const namespacesOf = (objects: readonly Stored[]): string[] => [...new Set(objects.map(({ namespace }) => namespace))];

/** Our copy of the cluster. */
export class ClusterCache {
  /** When the last finished list of everything began. */
  listedAt = Number.NEGATIVE_INFINITY;
  /** The first ping of the schedule after that, in seconds since 1970. */
  nextPingAt = 0;
  /** Whether `state()` would differ from the last. */
  changed = true;

  readonly #rules: Rules;
  readonly #dependencies: CacheDependencies;
  readonly #reflectors: Reflectors;
  readonly #changedKeys = new Set<Key>();
  readonly #overdue = new Set<string>();
  /** The namespaces that answer 403 because they are being deleted, our Role with them. They count as empty. */
  readonly #gone = new Set<string>();
  /** The workloads whose namespace we saw terminating. They get no route, though no watch has reported their end yet. */
  readonly #doomed = new WeakSet<Workload>();
  #mayScale = true;
  #statusChanges = 0;
  #overdueListedAt = Number.NEGATIVE_INFINITY;
  #last: ClusterState | undefined;

  constructor(rules: Rules, dependencies: CacheDependencies) {
    this.#rules = rules;
    this.#dependencies = dependencies;
    this.#reflectors = createReflectors(rules, {
      ...dependencies,
      onChange: (before, after) => this.#noteChange(before, after),
    });
  }

  /** Lists everything, and starts the watches that are not running. It never rejects. */
  async listAll(): Promise<void> {
    const [startedAt, date] = [now(), new Date(Date.now())];
    await Promise.all([this.list([ALL]), this.#askWhetherWeMayScale()]);
    if (startedAt > this.listedAt) {
      this.listedAt = startedAt;
      this.nextPingAt = Number(pingsOf(this.#rules.pingSchedule).nextRun(date)) / 1000;
    }
    this.#noteChange();
  }

  async list(namespaces: readonly string[]): Promise<void> {
    const { Namespace, ...namespaced } = this.#reflectors;
    const lists = Object.values(namespaced).map((reflector) => reflector.list(namespaces));
    await Promise.all([...lists, Namespace.list()]);

    const forbidden = this.#forbidden();
    const asked = (namespace: string): boolean => namespaces.includes(ALL) || namespaces.includes(namespace);
    const gone = await terminatingAmong(this.#dependencies.kube, forbidden.filter(asked)).catch(() => []);
    for (const namespace of this.#gone) if (asked(namespace)) this.#gone.delete(namespace);
    for (const namespace of gone) this.#gone.add(namespace);
    if (forbidden.length > 0) this.#noteChange();
  }

  /** Lists the namespaces that answered 403, in case a RoleBinding was late, unless the last list is younger than this. */
  async retryForbidden(intervalMs: number): Promise<void> {
    if (now() < Math.max(this.listedAt, this.#overdueListedAt) + intervalMs) return;
    await Promise.all(this.#forbidden().map((namespace) => this.#relistOverdue(namespace)));
  }

  /**
   * Brings the cache up to an event's object, by watch if that is quick and else by a list.
   * Resolves to whether the last `state()` already had all that the event tells of.
   */
  async catchUp(kind: Kind, object: ObjectVersion): Promise<boolean> {
    const { namespace } = object;
    // An event gives a Namespace its own name for a namespace, and the API gives it none.
    const wanted = { ...object, kind, namespace: kind === "Namespace" ? "" : namespace };
    if (kind === "Namespace" && !this.#needsNamespaces()) return true;
    let caughtUp = await this.#reflectors[kind].catchUp(wanted);
    const keys = [keyOf(wanted)];

    // A route also needs the Pod's controller and its Namespace, whose events come by themselves or not at all.
    const pod = kind === "Pod" ? this.#reflectors.Pod.get(object) : undefined;
    const needs = [
      ...(pod?.ready && pod.controller && this.#isWorkloadPod(pod)
        ? [{ namespace, kind: pod.controller.kind, name: pod.controller.name }]
        : []),
      ...(kind !== "Namespace" && this.#needsNamespaces() && isListed(this.#rules, namespace)
        ? [{ namespace: "", kind: "Namespace", name: namespace }]
        : []),
    ];
    for (const needed of needs) {
      const reflector = this.#reflectors[needed.kind as keyof Reflectors];
      caughtUp &&= reflector.get(needed) !== undefined || (await reflector.catchUp(needed));
      keys.push(keyOf(needed));
    }

    // A failure in POLICY_NAMESPACE would fail this event too, and no reflector retries a 403 by itself.
    const { policyNamespace = namespace } = this.#rules;
    const lacksPolicies = policyNamespace !== namespace && this.#hasFailed(policyNamespace);
    if (lacksPolicies) await this.#relistOverdue(policyNamespace);
    if (caughtUp && !this.#hasFailed(namespace))
      return !lacksPolicies && !keys.some((key) => this.#changedKeys.has(key));
    await this.#relistOverdue(namespace);
    return false;
  }

  state(): ClusterState {
    const { Deployment, StatefulSet, ReplicaSet, Pod, Service, RoutePolicy } = this.#reflectors;
    this.changed = false;
    this.#changedKeys.clear();
    const pods = Pod.all();
    const podAt = podsByAddress(pods);
    this.#last = {
      workloads: Deployment.all()
        .concat(StatefulSet.all())
        .filter((one) => !this.#gone.has(one.namespace) && !this.#doomed.has(one)),
      replicaSets: ReplicaSet.all(),
      pods: podsByWorkload(pods, podAt, this.#reflectors),
      podAt,
      services: new Map(Service.all().map((service) => [keyOf(service), service])),
      policies: RoutePolicy.all(),
      namespaces: this.#labelsByNamespace(),
      mayScale: this.#mayScale,
      now: Date.now(),
      failures: this.#failures(),
    };
    return this.#last;
  }

  /**
   * Returns the state with these workloads' policies read afresh, since the watch of policies may lag behind that of Pods.
   * A policy may be gone only because its namespace or its workload is being deleted, and that must not open a route. So
   * we read those after the policies, and leave out the workloads that are going. Policies select by labels, so those are read afresh too.
   */
  async withFreshPolicies(state: ClusterState, workloads: readonly Workload[]): Promise<ClusterState> {
    const { Deployment, StatefulSet, RoutePolicy } = this.#reflectors;
    const { policyNamespace } = this.#rules;
    const { kube } = this.#dependencies;
    const namespaces = namespacesOf(workloads);
    await RoutePolicy.list(policyNamespace ? [...new Set([...namespaces, policyNamespace])] : namespaces);
    const [policies, failures] = [RoutePolicy.all(), [...state.failures, ...this.#failures()]];

    let terminating = new Set<string>();
    try {
      const [found, doubtful] = await Promise.all([
        terminatingAmong(kube, namespaces),
        perhapsOutdated(kube, workloads, this.#rules),
        this.#catchUpLabelsOf(namespaces),
      ]);
      terminating = found;
      const outdated = namespacesOf(doubtful).filter((namespace) => !found.has(namespace));
      await Promise.all([Deployment.list(outdated), StatefulSet.list(outdated)]);
    } catch (error) {
      failures.push(...this.#unconfirmed(namespaces, messageOf(error)));
    }
    const replaced = new Map(
      workloads.map((one) => [one, this.#confirmed(one, terminating)] as const).filter(([one, now]) => one !== now),
    );
    const fresh = {
      ...state,
      workloads:
        replaced.size > 0
          ? state.workloads.flatMap((one) => (replaced.has(one) ? (replaced.get(one) ?? []) : one))
          : state.workloads,
      namespaces: this.#labelsByNamespace(),
      policies,
      failures: [...new Map([...failures, ...this.#failures()].map((one) => [JSON.stringify(one), one])).values()],
    };
    const isSame =
      fresh.workloads === state.workloads &&
      namespaces.every((name) => fresh.namespaces.get(name) === state.namespaces.get(name)) &&
      fresh.failures.length === state.failures.length &&
      fresh.policies.length === state.policies.length &&
      fresh.policies.every((policy, index) => policy === state.policies[index]);
    return isSame ? state : fresh;
  }

  /** The same workload if a plan may rely on it, its later state if it has other labels now, and nothing if it is going. */
  #confirmed(workload: Workload, terminating: ReadonlySet<string>): Workload | undefined {
    if (terminating.has(workload.namespace)) return void this.#doomed.add(workload);
    const current = this.#reflectors[workload.kind].get(workload);
    if (current?.uid !== workload.uid || current.deleting !== workload.deleting) return undefined;
    return isDeepStrictEqual(current.labels, workload.labels) ? workload : current;
  }

  /** Whether anything selects namespaces by their labels. Otherwise it does no harm that those cannot be read. */
  #needsNamespaces(): boolean {
    const { namespaceSelector, policyNamespace = "" } = this.#rules;
    return (
      Boolean(namespaceSelector) ||
      this.#reflectors.RoutePolicy.in(policyNamespace).some((one) => one.namespaceSelector)
    );
  }

  #labelsByNamespace(): ClusterState["namespaces"] {
    return new Map(
      this.#needsNamespaces() ? this.#reflectors.Namespace.all().map(({ name, labels }) => [name, labels]) : [],
    );
  }

  async #catchUpLabelsOf(names: readonly string[]): Promise<void> {
    if (!this.#needsNamespaces()) return;
    const { Namespace } = this.#reflectors;
    const catchUp = (name: string): Promise<boolean> => Namespace.catchUp({ namespace: "", name });
    if (names.length > MANY_NAMESPACES || (await Promise.all(names.map(catchUp))).includes(false))
      await Namespace.list();
  }

  /** The reflectors whose failures affect the plan. */
  #needed(): Array<[kind: string, reflector: Reflectors[keyof Reflectors]]> {
    return Object.entries(this.#reflectors).filter(([kind]) => kind !== "Namespace" || this.#needsNamespaces());
  }

  /** Only the function asks. A command, which has no `signal`, runs with a person's rights, and those say nothing of ours. */
  async #askWhetherWeMayScale(): Promise<void> {
    const { kube, signal } = this.#dependencies;
    if (this.#rules.sleep && signal)
      this.#mayScale = await mayScale(kube, this.#rules.namespaces).catch(() => this.#mayScale);
  }

  /** Returns failures that keep new routes in these namespaces out of this plan, and has another plan made soon. */
  #unconfirmed(namespaces: readonly string[], message: string): ReadFailure[] {
    const { signal } = this.#dependencies;
    if (signal)
      delay(RELIST_INTERVAL_MS, signal).then(
        () => this.#noteChange(),
        () => {},
      );
    return namespaces.map((namespace) => ({ namespace, part: "policies", forbidden: false, message }));
  }

  #hasFailed(namespace: string): boolean {
    return this.#needed().some(([, reflector]) => reflector.hasFailed(namespace));
  }

  #forbidden(): string[] {
    const failures = this.#needed().flatMap(([, { failures }]) => [...failures]);
    return [...new Set(failures.flatMap(([namespace, { forbidden }]) => (forbidden ? [namespace] : [])))];
  }

  #failures(): ReadFailure[] {
    const { policyNamespace, namespaceSelector } = this.#rules;
    return this.#needed().flatMap(([kind, { failures }]) =>
      [...failures].flatMap(([namespace, { forbidden, message }]): ReadFailure[] => {
        const forPolicies = kind === "RoutePolicy" || kind === "Service";
        const failure = {
          namespace,
          part: kind === "RoutePolicy" || (kind === "Namespace" && !namespaceSelector) ? "policies" : "workloads",
          forbidden,
          message,
        } as const;
        if (forPolicies && namespace === policyNamespace)
          return [failure, { ...failure, namespace: ALL, part: "policies" }];
        return this.#gone.has(namespace) ? [] : [failure];
      }),
    );
  }

  #noteChange(before?: Stored, after?: Stored): void {
    const object = after ?? before;
    if (object && !this.#matters(before) && !this.#matters(after)) return;
    if (differOnlyInStatus(before, after) && this.#isStatusFlood()) return;
    if (object) this.#changedKeys.add(keyOf(object));
    if (!after && before && "ready" in before && before.ready) this.#dependencies.onAddressFreed?.();
    if (this.changed) return;
    this.changed = true;
    this.#dependencies.onChange?.();
  }

  /** Counts one more change of status. */
  #isStatusFlood(): boolean {
    const { signal } = this.#dependencies;
    if (!signal) return false;
    const endCount = (): void => {
      const isFlood = this.#statusChanges > STATUS_FLOOD.changes;
      // A flood is taken to go on, until an interval passes without any such change.
      this.#statusChanges = isFlood ? STATUS_FLOOD.changes : 0;
      if (!isFlood) return;
      this.#noteChange();
      startCount();
    };
    const startCount = (): void => void delay(STATUS_FLOOD.ms, signal).then(endCount, () => {});
    if (this.#statusChanges++ === 0) startCount();
    return this.#statusChanges > STATUS_FLOOD.changes;
  }

  #isWorkloadPod({ controller }: Partial<Pod> = {}): boolean {
    return controller?.kind === "ReplicaSet" || (controller !== undefined && this.#rules.statefulsets);
  }

  /** A Pod of no workload, such as a Job's, affects the plan only if a route may still point at its address. */
  #matters(object: Stored | Pod | undefined): boolean {
    if (!object || !("controller" in object) || this.#isWorkloadPod(object)) return object !== undefined;
    return !this.#last || this.#last.failures.length > 0 || this.#isWorkloadPod(this.#last.podAt.get(object.address));
  }

  #relistOverdue(namespace: string): Promise<void> {
    this.#overdue.add(namespace);
    return this.#listOverdue();
  }

  readonly #listOverdue = sharedCall(
    async () => {
      const namespaces = [...this.#overdue];
      this.#overdue.clear();
      await this.list(namespaces);
      for (const reflector of Object.values(this.#reflectors)) reflector.reconnect(namespaces);
      this.#overdueListedAt = now();
    },
    () => delay(Math.max(0, this.#overdueListedAt + RELIST_INTERVAL_MS - now()), this.#dependencies.signal),
  );
}
