// Each check returns what is wrong, or nothing. They see only the cluster's history and what Caddy serves.
import { isDeepStrictEqual } from "node:util";
import type { Served } from "./caddy-state.ts";
import { BYSTANDERS } from "./changes.ts";
import { OPERATOR_ROUTES } from "./fake-caddy.ts";
import { type FakeCluster, keyOf } from "./fake-cluster.ts";
import { expectedRoutes, idOf } from "./oracle.ts";
import { appliesTo, isPodOf, isReady, OWNER, PORT } from "./workloads.ts";

const textOf = ({ id, host, address, port, guarded, checksOwner }: Served) =>
  `${id} ${host} ${address}:${port} ${guarded ? "guarded" : "open"}${checksOwner ? " for its owner" : ""}`;

const statesOf = (cluster: FakeCluster, kind: string) =>
  cluster.history.filter(({ type, object }) => object.kind === kind && type !== "DELETED");

const deletedAt = (cluster: FakeCluster, { metadata: { uid } }) =>
  cluster.history.find(({ type, object }) => type === "DELETED" && object.metadata.uid === uid)?.version ??
  Number.POSITIVE_INFINITY;

/** The states of a Deployment that this main route can have been made from. */
const sourcesOf = (cluster: FakeCluster, { id, port }: Served) =>
  statesOf(cluster, "Deployment").filter(
    ({ object }) => idOf(keyOf(object)) === id && Number(object.metadata.annotations[PORT]) === port,
  );

/** The states in which a Deployment's Pod was Ready at this address. */
const readyAt = (cluster: FakeCluster, deployment, address: string) =>
  statesOf(cluster, "Pod").filter(
    ({ object }) => isPodOf(object, deployment) && object.status.podIP === address && isReady(object),
  );

const mainRoutes = (served: Served[]) => served.filter(({ id }) => !id.includes(":"));

export function differenceFromOracle(cluster: FakeCluster, served: Served[], hostLabel: string | undefined) {
  const [actual, expected] = [served.map(textOf), expectedRoutes(cluster, hostLabel).map(textOf)];
  const differences = [
    ...actual.filter((route) => !expected.includes(route)).map((route) => `has ${route}`),
    ...expected.filter((route) => !actual.includes(route)).map((route) => `lacks ${route}`),
  ];
  return differences.length > 0 ? `Caddy differs from what Kubernetes calls for: ${differences.join(", ")}` : undefined;
}

/** `highestPorts` has the highest that each route has had since Caddy was last empty, and is brought up to date. */
export function olderState(served: Served[], highestPorts: Map<string, number>) {
  for (const { id, port } of served) {
    const highest = highestPorts.get(id) ?? port;
    if (port < highest) return `a write restored an older state: ${id} went from port ${highest} to ${port}`;
    highestPorts.set(id, port);
  }
}

/** Finds a route whose Deployment had already changed its port, or been deleted, at this version of the cluster. */
export function staleRow(cluster: FakeCluster, served: Served[], version: number) {
  const isStale = (route: Served) => {
    const last = sourcesOf(cluster, route).at(-1);
    const next = cluster.history.find(
      (one) => one.version > last.version && one.object.metadata.uid === last.object.metadata.uid,
    );
    return next && next.version <= version;
  };
  const stale = mainRoutes(served).find(isStale);
  return stale && `a restarted proxy served a stale row of its table: ${textOf(stale)}`;
}

export function lostBystander(before: Served[], after: Served[]) {
  const lost = before.find(
    (route) => BYSTANDERS.map(idOf).includes(route.id) && !after.some((other) => isDeepStrictEqual(route, other)),
  );
  return lost && `a write took away a route that nothing had happened to: ${textOf(lost)}`;
}

export function changedOperatorRoutes(routes) {
  const others = routes.filter((route) => !route["@id"]);
  return isDeepStrictEqual(others, OPERATOR_ROUTES) ? undefined : "the operator's routes changed";
}

/** A policy binds a Pod if it existed before the Pod was Ready, and still exists or outlived the Deployment. */
export function missingPolicy(cluster: FakeCluster, before: Served[], after: Served[]) {
  const isBound = (route: Served) => {
    const [{ object: deployment, version: createdAt }] = sourcesOf(cluster, route);
    const terminatedAt = statesOf(cluster, "Namespace").find(
      ({ object: { metadata }, version }) =>
        metadata.name === deployment.metadata.namespace && metadata.deletionTimestamp && version > createdAt,
    )?.version;
    const endedAt = Math.min(deletedAt(cluster, deployment), terminatedAt ?? cluster.version);
    const readySince = readyAt(cluster, deployment, route.address)[0].version;
    return statesOf(cluster, "RoutePolicy").some(
      ({ object, version }) =>
        appliesTo(object, deployment) && version < readySince && deletedAt(cluster, object) > endedAt,
    );
  };
  const written = mainRoutes(after).filter((route) => !before.some((other) => isDeepStrictEqual(route, other)));
  const open = written.find((route) => !route.guarded && isBound(route));
  return open && `a Pod is reachable without its policy: ${textOf(open)}`;
}

/** A further port is judged by the state that its Deployment's main route was made from. */
export function uncheckedOwner(cluster: FakeCluster, served: Served[]) {
  const owned = mainRoutes(served).filter((route) => OWNER in sourcesOf(cluster, route)[0].object.metadata.annotations);
  const open = served.find(({ id, checksOwner }) => !checksOwner && owned.some((main) => main.id === id.split(":")[0]));
  return open && `a Deployment with an owner is served unchecked: ${textOf(open)}`;
}

/** Finds a route that can only have been made from a state before this change of a Deployment, Pod or policy. */
export function routeBehind(cluster: FakeCluster, served: Served[], { object, version }) {
  const isSince = (state) => state.version >= version;
  const isBehind = (route: Served) => {
    const sources = sourcesOf(cluster, route);
    const deployment = sources[0].object;
    if (object.kind === "Deployment") return keyOf(object) === keyOf(deployment) && !sources.some(isSince);
    if (object.kind === "Pod") {
      const isDialled = isPodOf(object, deployment) && object.status.podIP === route.address;
      return isDialled && !readyAt(cluster, deployment, route.address).some(isSince);
    }
    if (object.kind === "Service") return false;
    return !route.guarded && appliesTo(object, deployment) && deletedAt(cluster, object) > cluster.version;
  };
  const behind = mainRoutes(served).find(isBehind);
  return behind && `${object.kind} ${keyOf(object)} at version ${version} was answered too soon: ${textOf(behind)}`;
}
