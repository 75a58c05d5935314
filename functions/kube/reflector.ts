import { isDeepStrictEqual } from "node:util";
import { ALL, type Named, type Stored } from "../model/objects.ts";
import { mapParallel, sharedCalls } from "../runtime/concurrency.ts";
import { messageOf } from "../runtime/errors.ts";
import { CALLS_PER_KIND } from "../runtime/limits.ts";
import { backoff, Condition, delay, now, Retries } from "../runtime/time.ts";
import { hasStatus, type KubeClient, type ReadOptions } from "./client.ts";
import { type HasMetadata, versionOf } from "./objects.ts";
import { MANY_NAMESPACES, pathOf, type Resource } from "./resources.ts";

export interface ReflectorOptions<Raw, T> extends ReadOptions {
  resource: Resource;
  /** Names, or just `ALL`. */
  namespaces: readonly string[];
  /** Returns nothing for an object that is of no interest. */
  shrink(raw: Raw): T | undefined;
  /** A 404 for the whole kind means that there are none. */
  optional?: boolean;
}

export interface ReflectorDependencies<T> {
  kube: KubeClient;
  /** Ends every watch and retry. Without it, the reflector only lists when asked. */
  signal?: AbortSignal;
  /** Called with the object before and after a change, or with neither when a failure begins or ends. */
  onChange(before?: T, after?: T): void;
}

interface ListFailure {
  forbidden: boolean;
  message: string;
  startedAt: number;
}

/** One object as an event tells of it. An event in Reference mode has only the names. */
export interface ObjectVersion extends Named {
  uid?: string;
  resourceVersion?: bigint;
  deleted?: boolean;
}

const CATCH_UP_MS = 2_000;
/** An API server that has just started answers 403 until it has read its Roles. So for this long, we retry a 403 too. */
const STARTING_MS = 30_000;

/**
 * Keeps the objects of one kind, by list and watch. It knows up to which resourceVersion it has each namespace, so
 * lists and watches may overlap in any order and an object never goes back to an older state.
 */
export class Reflector<Raw extends HasMetadata, T extends Stored> {
  /** By namespace, or `ALL`. A namespace's objects stay as they were while it cannot be listed. */
  readonly failures = new Map<string, ListFailure>();

  readonly #options: ReflectorOptions<Raw, T>;
  readonly #dependencies: ReflectorDependencies<T>;
  readonly #objects = new Map<string, Map<string, T>>();
  readonly #versions = new Map<string, bigint>();
  readonly #watches = new Map<string, AbortController>();
  readonly #retries: Retries;
  readonly #progress = new Condition();
  /** What is listed and watched as one: `ALL`, or each namespace by itself. */
  #scopes: readonly string[];
  /** When a watch last ended, or a call last failed with anything but a 403. */
  #interruptedAt = Number.NEGATIVE_INFINITY;

  constructor(options: ReflectorOptions<Raw, T>, dependencies: ReflectorDependencies<T>) {
    this.#options = options;
    this.#dependencies = dependencies;
    this.#retries = new Retries(250, 5_000, dependencies.signal);
    this.#scopes = options.namespaces.length > MANY_NAMESPACES ? [ALL] : options.namespaces;
    dependencies.signal?.addEventListener("abort", () => {
      for (const watch of this.#watches.values()) watch.abort();
    });
  }

  get({ namespace, name }: Named): T | undefined {
    return this.#objects.get(namespace)?.get(name);
  }

  in(namespace: string): T[] {
    return [...(this.#objects.get(namespace)?.values() ?? [])];
  }

  all(): T[] {
    const all: T[] = [];
    for (const objects of this.#objects.values()) for (const object of objects.values()) all.push(object);
    return all;
  }

  /** Whether changes in this namespace arrive by themselves. */
  isWatching(namespace: string): boolean {
    return this.#watches.has(this.#scopeOf(namespace)) && !this.hasFailed(namespace);
  }

  hasFailed(namespace: string): boolean {
    return this.failures.has(namespace) || this.failures.has(ALL);
  }

  /** Lists these namespaces afresh, or all of them. It never rejects: see `failures`. */
  async list(namespaces: readonly string[] = [ALL]): Promise<void> {
    const mine = namespaces.filter((name) => [ALL, name].some((listed) => this.#options.namespaces.includes(listed)));
    const wide =
      this.#scopes[0] === ALL && mine.length > 0 && (mine.length > MANY_NAMESPACES || this.failures.has(ALL));
    await mapParallel(wide || namespaces.includes(ALL) ? this.#scopes : mine, CALLS_PER_KIND, this.#list);
  }

  /** Resolves to whether the watch has brought this version of the object, or brings it in good time. */
  async catchUp(wanted: ObjectVersion): Promise<boolean> {
    const { namespace, name, uid, resourceVersion, deleted } = wanted;
    const has = (version = 0n): boolean => this.#versionOf(namespace) >= version && !this.hasFailed(namespace);
    let done = (): boolean => has(resourceVersion);
    if (resourceVersion && done() && !(deleted && this.get(wanted)?.uid === uid)) return true;
    if (!this.isWatching(namespace)) return false;

    // A delete event may carry the last version before the deletion, or tell of a lost label, so its object is read.
    if (!resourceVersion || deleted) {
      const cached = this.get(wanted)?.uid ?? uid;
      const path = pathOf(this.#options.resource, namespace || ALL, name);
      const live = await this.#dependencies.kube.get<Raw>(path, { metadataOnly: true }).catch(() => null);
      if (live === null) return false;
      done = live
        ? () => has(versionOf(live))
        : () => has(resourceVersion) && (!cached || this.get(wanted)?.uid !== cached);
    }
    await this.#progress.wait(() => done() || !this.isWatching(namespace), CATCH_UP_MS);
    return done();
  }

  /** Replaces the connections of watches that seem stuck. */
  reconnect(namespaces: readonly string[]): void {
    for (const scope of new Set(namespaces.map((namespace) => this.#scopeOf(namespace)))) {
      if (this.#watches.has(scope)) void this.#watch(scope);
    }
  }

  readonly #list = sharedCalls(async (scope) => {
    const { resource, shrink, optional } = this.#options;
    const [startedAt, known] = [now(), this.#versionOf(scope)];
    try {
      const list = await this.#dependencies.kube.list(pathOf(resource, scope), shrink, this.#options).catch((error) => {
        if (optional && hasStatus(error, 404)) return { items: [], resourceVersion: this.#versionOf(scope) };
        throw error;
      });
      // Restoring etcd from a backup turns resourceVersions back.
      if (list.resourceVersion < known) this.#forgetVersions();
      this.#replace(scope, list.items, list.resourceVersion);
      this.#clearFailures(scope, startedAt);
      if (!this.#scopes.includes(scope)) this.#retries.forget(scope);
      else if (!this.#watches.has(scope)) void this.#watch(scope);
    } catch (error) {
      if (hasStatus(error, 403) && scope === ALL && !this.#options.namespaces.includes(ALL))
        return this.#listByNamespace();
      this.#fail(scope, error, startedAt);
      if (!this.#isDenied(error)) this.#retry(scope);
    } finally {
      this.#progress.notify();
    }
  });

  async #listByNamespace(): Promise<void> {
    this.#stopWatch(ALL);
    this.#scopes = this.#options.namespaces;
    await this.list();
    if (this.failures.delete(ALL)) this.#dependencies.onChange();
  }

  #replace(scope: string, items: ReadonlyArray<T | undefined>, version: bigint): void {
    const listed = new Set<T | undefined>();
    for (const item of items) {
      if (item && version >= this.#versionOf(item.namespace)) listed.add(this.#put(item, item));
    }
    for (const namespace of scope === ALL ? [...this.#objects.keys()] : [scope]) {
      if (version < this.#versionOf(namespace)) continue;
      for (const object of this.#objects.get(namespace)?.values() ?? []) if (!listed.has(object)) this.#put(object);
    }
    this.#advance(scope, version);
  }

  #fail(scope: string, error: unknown, startedAt: number): void {
    const forbidden = hasStatus(error, 403);
    const isNew = this.failures.get(scope)?.forbidden !== forbidden;
    this.failures.set(scope, { forbidden, message: messageOf(error), startedAt });
    if (isNew) this.#dependencies.onChange();
  }

  #clearFailures(scope: string, startedAt: number): void {
    for (const [namespace, failure] of this.failures) {
      if ((scope !== ALL && namespace !== scope) || failure.startedAt > startedAt) continue;
      this.failures.delete(namespace);
      this.#dependencies.onChange();
    }
  }

  async #watch(scope: string): Promise<void> {
    const { kube, signal } = this.#dependencies;
    if (!signal || signal.aborted) return;
    this.#stopWatch(scope);
    const watch = new AbortController();
    this.#watches.set(scope, watch);
    try {
      const path = pathOf(this.#options.resource, scope);
      for (;;) {
        const notBefore = now() + backoff(0, 200, 200);
        for await (const event of kube.until(watch.signal).watch<Raw>(path, this.#versionOf(scope), this.#options)) {
          watch.signal.throwIfAborted();
          this.#apply(scope, event.type, event.object);
        }
        this.#interruptedAt = now();
        await delay(Math.max(0, notBefore - now()), watch.signal);
      }
    } catch (error) {
      if (watch.signal.aborted) return;
      this.#stopWatch(scope);
      // A kind whose CRD is not installed has nothing to watch.
      if (hasStatus(error, 404) && this.#objects.size === 0) return;
      // What we may not watch would go stale unnoticed, so it counts as unreadable.
      if (this.#isDenied(error)) this.#fail(scope, error, now());
      else this.#retry(scope);
    }
  }

  #apply(scope: string, type: string, raw: Raw): void {
    const { namespace = "", name = "" } = raw.metadata ?? {};
    if (type !== "BOOKMARK" && versionOf(raw) > this.#versionOf(namespace)) {
      this.#put({ namespace, name }, type === "DELETED" ? undefined : this.#options.shrink(raw));
    }
    this.#advance(scope, versionOf(raw));
    this.#retries.forget(scope);
    this.#progress.notify();
  }

  /** Stores or removes an object. One that differs in no field that we read leaves the old one in place. */
  #put({ namespace, name }: Named, after?: T): T | undefined {
    const objects = this.#objects.get(namespace) ?? new Map<string, T>();
    const before = objects.get(name);
    if (before && after ? isSame(before, after) : before === after) return before;
    if (after) this.#objects.set(namespace, objects.set(name, after));
    else if (objects.delete(name) && objects.size === 0) this.#objects.delete(namespace);
    this.#dependencies.onChange(before, after);
    return after;
  }

  /** Whether the error is a 403 that trying again will not cure. */
  #isDenied(error: unknown): boolean {
    if (!hasStatus(error, 403)) this.#interruptedAt = now();
    return now() - this.#interruptedAt > STARTING_MS;
  }

  #retry(scope: string): void {
    this.#retries.schedule(scope, () => this.#list(scope));
  }

  #stopWatch(scope: string): void {
    this.#watches.get(scope)?.abort();
    this.#watches.delete(scope);
    this.#progress.notify();
  }

  #forgetVersions(): void {
    this.#versions.clear();
    for (const scope of [...this.#watches.keys()]) {
      this.#stopWatch(scope);
      this.#retry(scope);
    }
  }

  #advance(scope: string, version: bigint): void {
    if (version > this.#versionOf(scope)) this.#versions.set(scope, version);
  }

  #versionOf(namespace: string): bigint {
    const [own = 0n, all = 0n] = [this.#versions.get(namespace), this.#versions.get(ALL)];
    // biome-ignore lint/complexity/useMathMinMax: Math.max takes no bigint
    return own > all ? own : all;
  }

  #scopeOf(namespace: string): string {
    return this.#scopes[0] === ALL ? ALL : namespace;
  }
}

/** The fields are compared even at an equal version, since `awaitsNode` changes with the time alone. */
const isSame = <T extends Stored>(before: T, after: T): boolean =>
  isDeepStrictEqual(before, { ...after, resourceVersion: before.resourceVersion });
