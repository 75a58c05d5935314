import type { Served } from "./caddy-state.ts";
import { type FakeCluster, keyOf } from "./fake-cluster.ts";
import { appliesTo, isReady, OWNER, PORT, podsOf } from "./workloads.ts";

export const idOf = (key: string) => `k8s-${key.replace("/", "-")}`;

/** What Caddy should serve. It is written from the docs, and shares no code with the planner. */
export function expectedRoutes(cluster: FakeCluster, hostLabel: string | undefined): Served[] {
  const oldestFirst = cluster
    .all("Deployment")
    .sort((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp));
  const nameOf = ({ metadata }) => metadata.labels[hostLabel] ?? metadata.name.replace(".", "-");
  const enabled = ({ metadata }) => metadata.annotations["gitspace.caddy.enabled"] !== "false";
  const hasPort = (one) => enabled(one) && one.metadata.annotations["gitspace.caddy.ports"] === "3000";
  const claims = [
    ...oldestFirst.map((one) => ({ one, name: nameOf(one) })),
    ...oldestFirst.filter(hasPort).map((one) => ({ one, name: `${nameOf(one)}-3000` })),
  ];
  const holds = (one, name: string) => name !== "status" && claims.find((claim) => claim.name === name).one === one;

  return oldestFirst.flatMap((one) => {
    const address = podsOf(cluster, one).findLast(isReady)?.status.podIP;
    const [name, id] = [nameOf(one), idOf(keyOf(one))];
    if (!address || !enabled(one) || one.spec.replicas !== 1 || !holds(one, name)) return [];
    const policies = cluster.all("RoutePolicy").filter((policy) => appliesTo(policy, one));
    const [guarded, checksOwner] = [policies.length > 0, policies.some(({ spec }) => spec.auth)];
    // An owner that nothing checks closes the hosts, and so does a check without an owner.
    if (checksOwner !== OWNER in one.metadata.annotations) return [];
    const port = Number(one.metadata.annotations[PORT]);
    const main = { id, host: `${name}.example.com`, address, port, guarded, checksOwner };
    const further = { ...main, id: `${id}:3000`, host: `${name}-3000.example.com`, port: 3000 };
    return hasPort(one) && holds(one, `${name}-3000`) ? [main, further] : [main];
  });
}
