import { parseSelector, selects } from "../../functions/plan/selector.ts";
import { deployment } from "../sandbox/objects.ts";

const json = (status: number, value: unknown) => ({ status, headers: {}, text: JSON.stringify(value) });
const keyOf = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;
const ownedBy = ({ kind, metadata: { name, uid } }) => [{ kind, name, uid, controller: true, apiVersion: "apps/v1" }];

/** Kubernetes in memory, so that a test decides the order of everything. */
export class FakeCluster {
  version = 0;
  readonly deployments = new Map();
  readonly replicasets = new Map();
  readonly pods = new Map();
  /** The version of the last change to each Deployment or its Pods, status annotations aside. */
  readonly changedAt = new Map<string, number>();
  onEvent = (_verb: string, _object) => {};

  create(key: string) {
    const [namespace, name] = key.split("/");
    const made = this.#add(this.deployments, key, deployment(name, { namespace, labels: {} }));
    this.#add(this.replicasets, key, {
      kind: "ReplicaSet",
      metadata: { namespace, name: `${name}-h`, ownerReferences: ownedBy(made) },
    });
  }

  delete(key: string) {
    this.#store(this.deployments, key, "delete", this.deployments.get(key));
    this.replicasets.delete(`${key}-h`);
    for (const pod of this.podsOf(key)) this.deletePod(key, pod);
  }

  edit(key: string, change: (deployment) => void) {
    change(this.deployments.get(key));
    this.#store(this.deployments, key, "update", this.deployments.get(key));
  }

  podsOf(key: string) {
    return [...this.pods.values()].filter(({ metadata }) => `${metadata.namespace}/${metadata.labels.app}` === key);
  }

  addPod(key: string, podIP: string) {
    const [namespace, app] = key.split("/");
    const ownerReferences = ownedBy(this.replicasets.get(`${key}-h`));
    const metadata = {
      namespace,
      name: `${app}-h-${this.version}`,
      labels: { app, "pod-template-hash": "h" },
      ownerReferences,
    };
    const status = { phase: "Running", podIP, conditions: [{ type: "Ready", status: "True" }] };
    this.#add(this.pods, key, { apiVersion: "v1", kind: "Pod", metadata, status });
  }

  toggleReady(key: string, pod) {
    const [condition] = pod.status.conditions;
    condition.status = condition.status === "True" ? "False" : "True";
    this.#store(this.pods, key, "update", pod);
  }

  deletePod(key: string, pod) {
    this.#store(this.pods, key, "delete", pod);
  }

  answer({ method, path, body = undefined }) {
    const { pathname, searchParams } = new URL(path, "http://fake");
    const [, namespace, plural, name] = /namespaces\/([^/]+)\/([^/]+)(?:\/([^/]+))?/.exec(pathname);
    if (plural === "events") return json(201, {});
    if (!this[plural]) return json(404, {});
    if (!name) {
      const selector = parseSelector(searchParams.get("labelSelector") ?? "");
      const items = [...this[plural].values()].filter(
        ({ metadata }) => metadata.namespace === namespace && selects(selector, metadata.labels ?? {}),
      );
      return json(200, { items, metadata: { resourceVersion: String(this.version) } });
    }
    const object = this[plural].get(`${namespace}/${name}`);
    if (!object) return json(404, {});
    return method === "PATCH" ? this.#patchStatus(object, JSON.parse(body).metadata) : json(200, object);
  }

  #patchStatus(object, { resourceVersion, annotations }) {
    if (resourceVersion !== object.metadata.resourceVersion) return json(409, {});
    const merged = Object.entries({ ...object.metadata.annotations, ...annotations });
    object.metadata.annotations = Object.fromEntries(merged.filter(([, value]) => value !== null));
    this.#store(this.deployments, undefined, "update", object);
    return json(200, {});
  }

  #add(objects, key: string, object) {
    Object.assign(object.metadata, {
      uid: `uid-${this.version}`,
      creationTimestamp: new Date(this.version * 1000).toISOString(),
    });
    this.#store(objects, key, "add", object);
    return object;
  }

  #store(objects, key: string | undefined, verb: string, object) {
    object.metadata.resourceVersion = String(++this.version);
    if (key) this.changedAt.set(key, this.version);
    if (verb === "delete") objects.delete(keyOf(object));
    else objects.set(keyOf(object), object);
    if (objects !== this.replicasets) this.onEvent(verb, object);
  }
}
