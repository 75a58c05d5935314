import type { FakeCluster } from "./fake-cluster.ts";

/** What Caddy should hold, as `host id upstream` lines. It is written from the docs, and shares no code with the planner. */
export function expectedRoutes(cluster: FakeCluster, hostLabel: string | undefined) {
  const oldestFirst = [...cluster.deployments].sort(([, a], [, b]) =>
    a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp),
  );
  const nameOf = ({ metadata }) => metadata.labels[hostLabel] ?? metadata.name.replace(".", "-");
  const enabled = ({ metadata }) => metadata.annotations["gitspace.caddy.enabled"] !== "false";
  const hasPort = (one) => enabled(one) && one.metadata.annotations["gitspace.caddy.ports"] === "3000";
  const claims = [
    ...oldestFirst.map(([key, one]) => ({ key, name: nameOf(one) })),
    ...oldestFirst.filter(([, one]) => hasPort(one)).map(([key, one]) => ({ key, name: `${nameOf(one)}-3000` })),
  ];
  const holds = (key: string, name: string) =>
    name !== "status" && claims.find((claim) => claim.name === name).key === key;

  return oldestFirst
    .flatMap(([key, one]) => {
      const address = cluster.podsOf(key).findLast(({ status }) => status.conditions[0].status === "True")
        ?.status.podIP;
      const [name, id] = [nameOf(one), `k8s-${key.replace("/", "-")}`];
      if (!address || !enabled(one) || one.spec.replicas !== 1 || !holds(key, name)) return [];
      const further =
        hasPort(one) && holds(key, `${name}-3000`) ? [`${name}-3000.example.com ${id}:3000 ${address}:3000`] : [];
      return [`${name}.example.com ${id} ${address}:8089`, ...further];
    })
    .sort();
}
