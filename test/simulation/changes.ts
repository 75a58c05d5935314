import { range } from "../sandbox/waiting.ts";
import type { FakeCluster } from "./fake-cluster.ts";
import type { Random } from "./random.ts";

/** Few names and few addresses, so that hosts are contested and addresses reused. */
export const KEYS = ["one/a", "two/a", "two/a-3000", "one/a.3000", "one/b"];
const ADDRESSES = range(8).map((index) => `127.0.1.${index + 1}`);

const toggle = (map: object, key: string, value: string) => {
  if (map[key]) delete map[key];
  else map[key] = value;
};

/** One Pod going ready and unready brings Caddy back to the same content, which is what tests an ETag. */
export function flap(cluster: FakeCluster, key: string) {
  if (!cluster.deployments.has(key)) cluster.create(key);
  const [pod] = cluster.podsOf(key);
  if (pod) cluster.toggleReady(key, pod);
  else cluster.addPod(key, ADDRESSES[0]);
}

export function changeSomething(cluster: FakeCluster, key: string, random: Random) {
  if (!cluster.deployments.has(key)) return cluster.create(key);
  const pod = random.pick(cluster.podsOf(key));
  const free = ADDRESSES.find((address) => ![...cluster.pods.values()].some(({ status }) => status.podIP === address));
  const addPod = () => free && cluster.addPod(key, free);
  const toggleReady = () => (pod ? cluster.toggleReady(key, pod) : addPod());
  const deletePod = () => (pod ? cluster.deletePod(key, pod) : addPod());
  const edit = (change: (deployment) => void) => () => cluster.edit(key, change);
  random.pick([
    addPod,
    ...range(4).map(() => toggleReady),
    ...range(4).map(() => deletePod),
    () => cluster.delete(key),
    edit(({ spec }) => Object.assign(spec, { replicas: random.pick([0, 1, 1, 1, 2]) })),
    edit(({ metadata }) => toggle(metadata.labels, "host", random.pick(["a", "b", "status"]))),
    edit(({ metadata }) => toggle(metadata.annotations, "gitspace.caddy.ports", "3000")),
    edit(({ metadata }) =>
      Object.assign(metadata.annotations, { "gitspace.caddy.enabled": String(random.chance(0.7)) }),
    ),
  ])();
}
