// What tenants do to the cluster.
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "../sandbox/waiting.ts";
import { type FakeCluster, keyOf } from "./fake-cluster.ts";
import type { Random } from "./random.ts";
import {
  appliesTo,
  CHECKS_OWNERS,
  collectGarbage,
  createAuthService,
  createDeployment,
  createNamespace,
  createPod,
  createPolicy,
  deleteDeployment,
  editPolicy,
  nextPort,
  OWNER,
  POLICY_NAMESPACE,
  PORT,
  podsOf,
  toggleReady,
} from "./workloads.ts";

export const NAMESPACES = ["one", "two", "brief"];
/** Few names and few addresses, so that hosts conflict and addresses are reused. */
const KEYS = ["one/a", "two/a", "brief/c", "two/a-3000", "one/a.3000", "one/b"];
const ADDRESSES = range(8).map((index) => `127.0.1.${index + 1}`);
/** Nothing ever happens to these, and nobody else wants their hosts or addresses. */
export const BYSTANDERS = ["one/still", "two/quiet"];

export function populate(cluster: FakeCluster) {
  for (const name of [...NAMESPACES, POLICY_NAMESPACE]) createNamespace(cluster, name);
  createPolicy(cluster, "one", "still");
  for (const [index, key] of BYSTANDERS.entries())
    createPod(cluster, createDeployment(cluster, key), `127.0.2.${index + 1}`);
}

/**
 * `flapping`: one Pod goes ready and unready. `policies`: they change more often than a proxy has room for.
 * `owners`: owners come and go, and so do the policies that check them.
 */
export type Theme = "flapping" | "policies" | "owners";

/** Picks the kind of history, and returns a function that makes its next change. */
export function tenants(cluster: FakeCluster, random: Random, theme?: Theme): () => unknown {
  if (theme === "flapping") return () => flap(cluster, KEYS[0]);
  if (theme === "policies") return () => editPolicies(cluster, random);
  if (theme === "owners") {
    for (const namespace of [...NAMESPACES, POLICY_NAMESPACE]) createAuthService(cluster, namespace);
    return () => changeOwnership(cluster, random.pick(["one/a", "one/b", "brief/c"]), random);
  }
  const keys = KEYS.slice(0, 2 + random.below(KEYS.length - 1));
  const anything = () => changeSomething(cluster, random.pick(keys), random);
  return random.pick([
    anything,
    anything,
    () => flap(cluster, KEYS[0]),
    () => comeOrGo(cluster, random.pick(["one/b", "brief/c"]), random),
  ]);
}

/** One Pod going ready and unready brings Caddy back to the same routes, which is what tests an ETag. */
function flap(cluster: FakeCluster, key: string) {
  const deployment = cluster.get("Deployment", key) ?? createDeployment(cluster, key);
  const [pod] = podsOf(cluster, deployment);
  if (pod) toggleReady(cluster, pod);
  else addPod(cluster, deployment);
}

/** A workspace starts with its policy, or ends with it. */
function comeOrGo(cluster: FakeCluster, key: string, random: Random) {
  const deployment = cluster.get("Deployment", key);
  if (deployment) return remove(cluster, deployment, random);
  const made = createDeployment(cluster, key);
  addPolicy(cluster, made, random);
  return addPod(cluster, made);
}

async function editPolicies(cluster: FakeCluster, random: Random) {
  for (const key of ["one/a", "one/b", "brief/c", "two/d", "two/e"]) {
    const deployment = cluster.get("Deployment", key);
    if (deployment) editPolicy(cluster, policiesOf(cluster, deployment)[0]);
    else await comeOrGo(cluster, key, random);
  }
}

function changeOwnership(cluster: FakeCluster, key: string, random: Random) {
  const [namespace, name] = key.split("/");
  const check = () => createPolicy(cluster, random.pick([namespace, POLICY_NAMESPACE]), name, CHECKS_OWNERS);
  const deployment = cluster.get("Deployment", key);
  if (!deployment) {
    const annotations = { "default.port": nextPort(cluster), owner: "dev", ports: "3000" };
    if (random.chance(0.5)) check();
    return addPod(cluster, createDeployment(cluster, key, { annotations }));
  }
  const checking = policiesOf(cluster, deployment).find(({ spec }) => spec.auth);
  return random.pick([
    () => (checking ? cluster.delete(checking) : check()),
    () =>
      cluster.edit(deployment, ({ metadata: { annotations } }) => {
        annotations[PORT] = nextPort(cluster);
        toggle(annotations, OWNER, "dev");
      }),
    () => changeSomething(cluster, key, random),
  ])();
}

function changeSomething(cluster: FakeCluster, key: string, random: Random) {
  if (random.chance(0.5)) collectGarbage(cluster);
  const deployment = cluster.get("Deployment", key);
  if (!deployment) return random.chance(0.5) ? createDeployment(cluster, key) : comeOrGo(cluster, key, random);
  const pod = random.pick(podsOf(cluster, deployment));
  const policy = random.pick(policiesOf(cluster, deployment));
  const edit = (change: (copy) => unknown) => () =>
    cluster.edit(deployment, (copy) => {
      copy.metadata.annotations[PORT] = nextPort(cluster);
      change(copy);
    });
  return random.pick([
    () => addPod(cluster, deployment),
    ...range(3).map(() => () => (pod ? toggleReady(cluster, pod) : addPod(cluster, deployment))),
    ...range(3).map(() => () => (pod ? cluster.delete(pod) : addPod(cluster, deployment))),
    () => (policy ? cluster.delete(policy) : addPolicy(cluster, deployment, random)),
    () => (policy ? editPolicy(cluster, policy) : addPolicy(cluster, deployment, random)),
    () => remove(cluster, deployment, random),
    ...range(4).map(() => edit(() => {})),
    edit(({ spec }) => Object.assign(spec, { replicas: random.pick([0, 1, 1, 1, 2]) })),
    edit(({ metadata }) => toggle(metadata.labels, "host", random.pick(["a", "b", "status"]))),
    edit(({ metadata }) => toggle(metadata.annotations, "gitspace.caddy.ports", "3000")),
    edit(({ metadata }) =>
      Object.assign(metadata.annotations, { "gitspace.caddy.enabled": String(random.chance(0.7)) }),
    ),
  ])();
}

function toggle(map: object, key: string, value: string) {
  if (map[key]) delete map[key];
  else map[key] = value;
}

function addPod(cluster: FakeCluster, deployment) {
  const free = ADDRESSES.find((address) => !cluster.all("Pod").some(({ status }) => status.podIP === address));
  if (free) createPod(cluster, deployment, free);
}

const policiesOf = (cluster: FakeCluster, deployment) =>
  cluster.all("RoutePolicy").filter((policy) => appliesTo(policy, deployment));

const addPolicy = (cluster: FakeCluster, { metadata: { namespace, name } }, random: Random) =>
  createPolicy(cluster, random.chance(0.25) ? POLICY_NAMESPACE : namespace, name);

/** The policies go after the Deployment, or with its namespace. */
async function remove(cluster: FakeCluster, deployment, random: Random) {
  const pause = () => sleep(random.pick([0, 30, 1_000]) * random.next());
  if (deployment.metadata.namespace === "brief") return replaceNamespace(cluster, "brief", pause);
  deleteDeployment(cluster, deployment);
  await pause();
  for (const policy of policiesOf(cluster, deployment)) cluster.delete(policy);
}

/** Kubernetes empties a terminating namespace in no set order. This takes the worst: policies first. */
async function replaceNamespace(cluster: FakeCluster, name: string, pause: () => Promise<void>) {
  const inside = (kind: string) => cluster.all(kind).filter((object) => keyOf(object).startsWith(`${name}/`));
  const namespace = cluster.edit(cluster.get("Namespace", `/${name}`), ({ metadata }) =>
    Object.assign(metadata, { deletionTimestamp: new Date().toISOString() }),
  );
  await pause();
  for (const policy of inside("RoutePolicy")) cluster.delete(policy);
  await pause();
  for (const deployment of inside("Deployment")) deleteDeployment(cluster, deployment);
  collectGarbage(cluster);
  // The namespace controller takes at least this long.
  await sleep(5_000);
  cluster.delete(namespace);
  createNamespace(cluster, name);
}
