import { setTimeout as sleep } from "node:timers/promises";
import { answer, targetOf } from "../fake-api.ts";
import { FakeCluster, keyOf } from "../fake-cluster.ts";
import type { Random } from "../random.ts";
import { json } from "../response.ts";
import { createPod, isReady, podsOf } from "../workloads.ts";

export const WORKLOADS = ["Deployment", "StatefulSet"];

/** Kubernetes keeps whole seconds. */
const inSeconds = (time: string | number) => new Date(time).toISOString().replace(/\.\d+/, "");

/** A strategic merge of one condition. */
function setCondition(object, { type, $patch = undefined, lastTransitionTime = Date.now(), ...rest }) {
  const others = (object.status?.conditions ?? []).filter((one) => one.type !== type);
  const condition = { type, ...rest, lastTransitionTime: inSeconds(lastTransitionTime) };
  object.status = { ...object.status, conditions: $patch ? others : [...others, condition] };
}

/** A cluster whose Deployments can be scaled, and whose Pods follow. Those of one named `broken` never turn Ready. */
export class ScalingCluster extends FakeCluster {
  /** Called before the function changes a Deployment's replicas. */
  onScale = (_key: string, _replicas: number) => {};
  readonly #random: Random;
  readonly #lease = { metadata: { annotations: {} }, spec: {} };
  #addresses = 0;

  constructor(random: Random) {
    super();
    this.#random = random;
    this.listeners.add(({ object }) => {
      if (WORKLOADS.includes(object.kind)) void sleep(random.next() * 200).then(() => this.#runPods(keyOf(object)));
    });
  }

  override timestamp() {
    return inSeconds(Date.now());
  }

  /** No two workloads here have the same name. */
  workload(key: string) {
    return this.get("Deployment", key) ?? this.get("StatefulSet", key);
  }

  /** Through the subresource, only an apply leaves a zero with an owner. */
  scale(key: string, replicas: number, manager: string, operation = "Update") {
    const deployment = this.workload(key);
    if (deployment.spec.replicas === replicas) return;
    const owner = { manager, operation, subresource: "scale", fieldsV1: { "f:spec": { "f:replicas": {} } } };
    this.edit(deployment, ({ metadata, spec }) => {
      const others = (metadata.managedFields ?? []).filter(({ subresource }) => !subresource);
      metadata.managedFields = replicas > 0 || operation === "Apply" ? [...others, owner] : others;
      metadata.generation++;
      spec.replicas = replicas;
    });
  }

  readyPods(key: string) {
    return this.#livePods(key).filter(isReady);
  }

  /** The calls that only sleep makes. */
  answer(request) {
    const { method, path, headers, body = "{}" } = request;
    const patch = JSON.parse(body);
    if (path.includes("selfsubjectaccessreviews")) return json(201, { status: { allowed: true } });
    if (path.includes("/leases/")) {
      Object.assign(this.#lease.metadata.annotations, patch.metadata?.annotations);
      Object.assign(this.#lease.spec, patch.spec);
      return json(200, this.#lease);
    }
    const { kind, namespace, name } = targetOf(path);
    if (method !== "PATCH" || !WORKLOADS.includes(kind)) return answer(this, request);

    const key = `${namespace}/${name}`;
    const deployment = this.get(kind, key);
    const { resourceVersion = deployment.metadata.resourceVersion, annotations } = patch.metadata;
    if (resourceVersion !== deployment.metadata.resourceVersion) return json(409, {});
    if (path.includes("/scale?")) {
      this.onScale(key, patch.spec.replicas);
      const operation = headers["content-type"].includes("apply") ? "Apply" : "Update";
      this.scale(key, patch.spec.replicas, "caddy-router", operation);
    } else {
      const { status } = deployment;
      const merged = { status };
      for (const condition of patch.status?.conditions ?? []) setCondition(merged, condition);
      answer(this, { ...request, body: JSON.stringify({ metadata: { annotations }, ...merged }) });
    }
    return json(200, this.get(kind, key));
  }

  #livePods(key: string) {
    return podsOf(this, this.workload(key)).filter(({ metadata }) => !metadata.deletionTimestamp);
  }

  /** What the workload's controller does. */
  #runPods(key: string) {
    const deployment = this.workload(key);
    const { replicas } = deployment.spec;
    for (const pod of this.#livePods(key).slice(replicas)) {
      this.edit(pod, ({ metadata }) => Object.assign(metadata, { deletionTimestamp: this.timestamp() }));
      void sleep(this.#random.next() * 5_000).then(() => this.delete(pod));
    }
    while (this.#livePods(key).length < replicas) {
      const pod = createPod(this, deployment, `10.1.${++this.#addresses >> 8}.${this.#addresses & 255}`, "False");
      if (deployment.metadata.name !== "broken") void this.#start(pod, key);
    }
    // The StatefulSet controller has no conditions, and erases those of others.
    if (deployment.kind === "StatefulSet") {
      if (deployment.status?.conditions) this.edit(deployment, (copy) => Object.assign(copy, { status: {} }));
      return;
    }
    const available = { type: "Available", status: this.readyPods(key).length < replicas ? "False" : "True" };
    if (!deployment.status?.conditions.some(({ type, status }) => type === "Available" && status === available.status))
      this.edit(deployment, (copy) => setCondition(copy, available));
  }

  async #start(pod, key: string) {
    await sleep(this.#random.next() * 8_000);
    if (this.get("Pod", keyOf(pod)) !== pod) return;
    this.edit(pod, (copy) => setCondition(copy, { type: "Ready", status: "True" }));
    this.#runPods(key);
  }
}
