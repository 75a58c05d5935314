import { once } from "node:events";
import { connect } from "node:net";
import { addressOf, joinAddress } from "../../plan/addresses.ts";
import { READ } from "../../plan/annotations.ts";
import { containerPort, serviceKeyOf } from "../../plan/backend.ts";
import type { Claim } from "../../plan/claims.ts";
import type { Deployment } from "../../plan/model.ts";
import type { Route } from "../../plan/route.ts";
import type { ClusterState } from "../../plan/state.ts";
import { fail, notChecked, type Outcome, ok, warn } from "../check.ts";

export const CONNECT_TIMEOUT_MS = 2_000;

/** `unknown`: this machine may well be unable to reach the cluster's network. */
export type Connection = "accepted" | "refused" | "unknown";

export const portOf = (upstream: string): number => Number(upstream.slice(upstream.lastIndexOf(":") + 1));

export const annotateCommand = ({ namespace, name }: Deployment, key: string, value: string | number): string =>
  `kubectl -n ${namespace} annotate deployment/${name} ${key}=${value} --overwrite`;

/** Opens a connection, and sends nothing. */
export async function tryConnecting(upstream: string): Promise<Connection> {
  const socket = connect({
    host: addressOf(upstream),
    port: portOf(upstream),
    signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS),
  });
  return once(socket, "connect")
    .then(
      (): Connection => "accepted",
      ({ code }): Connection => (code === "ECONNREFUSED" ? "refused" : "unknown"),
    )
    .finally(() => socket.destroy());
}

/** Where a route ends up. In service mode that is behind the Service, at any one Ready Pod. */
export function endOf({ deployment }: Claim, { upstream }: Route, state: ClusterState) {
  const pod = state.podAt.get(addressOf(upstream)) ?? state.pods.get(deployment.uid)?.find(({ ready }) => ready);
  const { ports } = pod ?? deployment.template;
  const service = state.services.get(serviceKeyOf(deployment) ?? "");
  const target = service?.ports.find(({ port }) => port === portOf(upstream))?.target ?? portOf(upstream);
  const wanted = containerPort(ports, target) ?? target;
  return {
    ports,
    service,
    wanted,
    upstream: pod && typeof wanted === "number" ? joinAddress(pod.address, wanted) : upstream,
  };
}

/** A Pod may listen on a port that it does not declare, so only a refused connection makes that a failure. */
export function checkPort(claim: Claim, route: Route, state: ClusterState, connection: Connection): Outcome {
  const { deployment } = claim;
  const { ports, service, wanted } = endOf(claim, route, state);
  const [first] = ports;
  if (!first)
    return connection === "accepted"
      ? ok(`The Pod listens on port ${wanted}`)
      : notChecked(`The Pod declares no port to compare ${wanted} with`);
  if (ports.some(({ port }) => port === wanted)) return ok(`The Pod declares port ${wanted}`);
  if (connection === "accepted") return ok(`The Pod listens on port ${wanted}, though it does not declare it`);

  const declared = ports.map(({ name, port }) => (name ? `${port} (${name})` : port)).join(", ");
  const detail = `The route goes to port ${wanted}, but the Pod declares ${declared}`;
  const forPod = claim.port
    ? `Have the app listen on 0.0.0.0:${wanted}, or correct ${READ.ports}`
    : annotateCommand(deployment, READ.port, first.port);
  const fix = service ? `Set targetPort of Service ${service.name} to ${first.port}` : forPod;
  return connection === "refused" ? fail(`${detail}, and refuses the connection`, fix) : warn(detail, fix);
}

export function checkConnection(claim: Claim, route: Route, state: ClusterState, connection: Connection): Outcome {
  const [{ deployment, port }, { upstream }] = [claim, endOf(claim, route, state)];
  if (connection === "accepted") return ok(`${upstream} accepts a connection`);
  if (connection === "unknown") return notChecked(`${upstream} cannot be reached from here`);
  const otherwise = port ? `correct ${READ.ports}` : `run ${annotateCommand(deployment, READ.port, "PORT")}`;
  return fail(
    `${upstream} refuses a connection. The app listens on 127.0.0.1 only, on another port, or not at all`,
    `Have the app listen on 0.0.0.0:${portOf(upstream)}, or ${otherwise}`,
  );
}
