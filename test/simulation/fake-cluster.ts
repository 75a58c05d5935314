export const keyOf = ({ metadata: { namespace = "", name } }) => `${namespace}/${name}`;

export const versionIn = (resourceVersion: string) => Number(resourceVersion.slice(-6));

/** The objects of a Kubernetes cluster, and every state that each has had. A stored object is never changed. */
export class FakeCluster {
  /** The change that made version N is at index N - 1. */
  readonly history = [];
  /** Each is called with every change. */
  readonly listeners = new Set<(change) => void>();
  readonly #objects = new Map();

  /** As on GKE, resourceVersions have 19 digits, so neighbours are equal as JavaScript numbers. */
  resourceVersionOf(version: number) {
    return `1${String(version).padStart(18, "0")}`;
  }

  get version() {
    return this.history.length;
  }

  /** No two objects are of the same age. */
  timestamp() {
    return new Date(this.version * 1000).toISOString();
  }

  get(kind: string, key: string) {
    return this.#objects.get(`${kind} ${key}`);
  }

  all(kind: string) {
    return [...this.#objects.values()].filter((object) => object.kind === kind);
  }

  create(object) {
    const identity = { uid: `uid-${this.version}`, creationTimestamp: this.timestamp() };
    return this.#store("ADDED", { ...object, metadata: { ...object.metadata, ...identity, generation: 1 } });
  }

  edit(object, change: (copy) => unknown) {
    const copy = structuredClone(object);
    change(copy);
    return this.#store("MODIFIED", copy);
  }

  delete(object) {
    this.#store("DELETED", this.get(object.kind, keyOf(object)));
  }

  #store(type: string, state) {
    const version = this.version + 1;
    const object = { ...state, metadata: { ...state.metadata, resourceVersion: this.resourceVersionOf(version) } };
    if (type === "DELETED") this.#objects.delete(`${object.kind} ${keyOf(object)}`);
    else this.#objects.set(`${object.kind} ${keyOf(object)}`, object);
    const change = { type, object, version, time: performance.now() };
    this.history.push(change);
    for (const listener of this.listeners) listener(change);
    return object;
  }
}
