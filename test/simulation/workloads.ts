import { type DeploymentOptions, deployment, policy, service } from "../sandbox/objects.ts";
import { type FakeCluster, keyOf } from "./fake-cluster.ts";

export const PORT = "gitspace.caddy.default.port";
export const OWNER = "gitspace.caddy.owner";
export const AUTH_SERVICE_ADDRESS = "127.0.3.1";
export const POLICY_NAMESPACE = "policies";
/** Every policy admits this range. */
export const ALLOWED_RANGE = "192.0.2.0/24";

/** A later state of a Deployment never has a lower port, so a route tells which state it was made from. */
export const nextPort = (cluster: FakeCluster) => String(10_000 + cluster.version);

export const isReady = (pod) => pod.status.conditions[0].status === "True";

/** The ReplicaSet between the two has no other job here, so a Pod also carries its Deployment's uid as a label. */
export const isPodOf = (pod, { metadata }) => pod.metadata.labels?.deployment === metadata.uid;

export const podsOf = (cluster: FakeCluster, owner) => cluster.all("Pod").filter((pod) => isPodOf(pod, owner));

export const appliesTo = ({ metadata, spec }, target) =>
  spec.targetRefs[0].name === target.metadata.name &&
  [POLICY_NAMESPACE, target.metadata.namespace].includes(metadata.namespace);

const ownedBy = ({ kind, metadata: { name, uid } }) => [{ kind, name, uid, controller: true, apiVersion: "apps/v1" }];

export const createNamespace = (cluster: FakeCluster, name: string) =>
  cluster.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });

export function createDeployment(cluster: FakeCluster, key: string, options: DeploymentOptions = {}) {
  const [namespace, name] = key.split("/");
  const annotations = { "default.port": nextPort(cluster) };
  const made = cluster.create(deployment(name, { namespace, labels: {}, annotations, ...options }));
  cluster.create({ kind: "ReplicaSet", metadata: { namespace, name: `${name}-h`, ownerReferences: ownedBy(made) } });
  return made;
}

/** Its Pods stay until `collectGarbage`. */
export function deleteDeployment(cluster: FakeCluster, doomed) {
  cluster.delete(doomed);
  cluster.delete(cluster.get("ReplicaSet", `${keyOf(doomed)}-h`));
}

export function collectGarbage(cluster: FakeCluster) {
  const owners = cluster.all("Deployment");
  for (const pod of cluster.all("Pod")) if (!owners.some((owner) => isPodOf(pod, owner))) cluster.delete(pod);
}

export function createPod(cluster: FakeCluster, owner, podIP: string, ready = "True") {
  const { namespace, name: app, uid } = owner.metadata;
  const metadata = {
    namespace,
    name: `${app}-h-${cluster.version}`,
    labels: { app, "pod-template-hash": "h", deployment: uid },
    ownerReferences: ownedBy(owner.kind === "StatefulSet" ? owner : cluster.get("ReplicaSet", `${keyOf(owner)}-h`)),
  };
  const status = { phase: "Running", podIP, conditions: [{ type: "Ready", status: ready }] };
  return cluster.create({ apiVersion: "v1", kind: "Pod", metadata, status });
}

export function toggleReady(cluster: FakeCluster, pod) {
  cluster.edit(pod, ({ status }) => Object.assign(status.conditions[0], { status: isReady(pod) ? "False" : "True" }));
}

/** No two are equal, so each state of a policy has a config id of its own. */
const nextRanges = ({ version }: FakeCluster) => [ALLOWED_RANGE, `10.${version >> 8}.${version & 255}.0/24`];

export function editPolicy(cluster: FakeCluster, edited) {
  cluster.edit(edited, ({ metadata, spec }) => {
    metadata.generation++;
    spec.allowCIDRs = nextRanges(cluster);
  });
}

export const CHECKS_OWNERS = { auth: { forward: { service: "login", port: 8089, ownership: {} } } };

export const createAuthService = (cluster: FakeCluster, namespace: string) =>
  cluster.create({ apiVersion: "v1", ...service("login", { clusterIP: AUTH_SERVICE_ADDRESS }, namespace) });

export function createPolicy(cluster: FakeCluster, namespace: string, target: string, more = {}) {
  const spec = { targetRefs: [{ name: target }], allowCIDRs: nextRanges(cluster), ...more };
  cluster.create({ apiVersion: "gitspace.caddy/v1alpha1", ...policy(`p-${cluster.version}`, spec, namespace) });
}
