import { once } from "node:events";
import { connect } from "node:net";
import type { V1Pod } from "@kubernetes/client-node";
import type { KubeClient } from "../../kube/client.ts";
import { toPod } from "../../kube/objects.ts";
import { pathOf, RESOURCES } from "../../kube/resources.ts";
import { addressOf, joinAddress } from "../../model/addresses.ts";
import { READ } from "../../model/annotations.ts";
import type { PortRef } from "../../model/names.ts";
import { keyOf, type Pod, type Service, type Workload } from "../../model/objects.ts";
import { formatLabels } from "../../model/selector.ts";
import { containerPort, serviceKeyOf } from "../../plan/backend.ts";
import type { Claim } from "../../plan/claims.ts";
import type { Route } from "../../plan/route.ts";
import type { ClusterState } from "../../plan/state.ts";
import { messageOf } from "../../runtime/errors.ts";
import { fail, notChecked, ok, type Verdict, warn } from "../output.ts";

export const CONNECT_TIMEOUT_MS = 2_000;

/** `unknown` proves nothing, since the machine that runs the CLI may be unable to reach the cluster's network. */
export type Connection = "accepted" | "refused" | "unknown";

export const portOf = (upstream: string): number => Number(upstream.slice(upstream.lastIndexOf(":") + 1));

/** A kubectl command on the workload, up to its further arguments. */
export const kubectl = (verb: string, { kind, namespace, name }: Workload): string =>
  `kubectl -n ${namespace} ${verb} ${kind.toLowerCase()}/${name}`;

export const annotateCommand = (workload: Workload, key: string, value: string | number): string =>
  `${kubectl("annotate", workload)} ${key}=${value} --overwrite`;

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

/** Finds the Pod and the port that a route reaches. In service mode, that is any one Ready Pod behind the Service. */
export function endOf({ workload }: Claim, { upstream }: Route, state: ClusterState) {
  const pod = state.podAt.get(addressOf(upstream)) ?? state.pods.get(workload.uid)?.find(({ ready }) => ready);
  const { ports } = pod ?? workload.template;
  const service = state.services.get(serviceKeyOf(workload) ?? "");
  const target = service?.ports.find(({ port }) => port === portOf(upstream))?.target ?? portOf(upstream);
  const wanted = containerPort(ports, target) ?? target;
  return {
    ports,
    service,
    wanted,
    upstream: pod && typeof wanted === "number" ? joinAddress(pod.address, wanted) : upstream,
  };
}

type End = Pick<ReturnType<typeof endOf>, "ports" | "service" | "wanted">;

/** The same for a host that has no Pod just now, such as a sleeper's. Only in pod mode does its template tell. */
export function endInTemplate({ workload, port }: Claim, mainPort: PortRef | undefined): End | undefined {
  const [{ ports }, ref] = [workload.template, port ?? mainPort];
  if (ref === undefined || serviceKeyOf(workload)) return undefined;
  return { ports, service: undefined, wanted: containerPort(ports, ref) ?? ref };
}

/** A Pod may listen on a port that it does not declare, so only a refused connection makes that a failure. */
export function checkPort(claim: Claim, { ports, service, wanted }: End, connection: Connection): Verdict {
  const { workload } = claim;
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
    : annotateCommand(workload, READ.port, first.port);
  const fix = service ? `Set targetPort of Service ${service.name} to ${first.port}` : forPod;
  return connection === "refused" ? fail(`${detail}, and refuses the connection`, fix) : warn(detail, fix);
}

export function checkConnection(claim: Claim, route: Route, state: ClusterState, connection: Connection): Verdict {
  const [{ workload, port }, { upstream }] = [claim, endOf(claim, route, state)];
  if (connection === "accepted") return ok(`${upstream} accepts a connection`);
  if (connection === "unknown") return notChecked(`${upstream} cannot be reached from here`);
  const otherwise = port ? `correct ${READ.ports}` : `run ${annotateCommand(workload, READ.port, "PORT")}`;
  return fail(
    `${upstream} refuses a connection. The app listens on 127.0.0.1 only, on another port, or not at all`,
    `Have the app listen on 0.0.0.0:${portOf(upstream)}, or ${otherwise}`,
  );
}

/** Checks that an auth Service has a Pod that listens. It lists the Pods itself, since the cache may lack them. */
export async function checkAuthService(
  kube: KubeClient,
  service: Service,
  port: number,
  connectTo: (upstream: string) => Promise<Connection>,
): Promise<Verdict> {
  const labelSelector = formatLabels(service.selector);
  const listed = await kube
    .list<V1Pod, Pod>(pathOf(RESOURCES.pods, service.namespace), toPod, { labelSelector })
    .catch(messageOf);
  if (typeof listed === "string") return notChecked(listed);

  const [name, showPods] = [
    `The auth Service ${keyOf(service)}`,
    `kubectl -n ${service.namespace} describe pods -l ${labelSelector}`,
  ];
  const ready = listed.items.find((pod) => pod.ready);
  const waitingReason = listed.items.find((pod) => pod.waitingReason)?.waitingReason;
  if (!ready)
    return fail(
      `${name} has no Ready Pod${waitingReason ? ` (${waitingReason})` : ""}, so every visitor gets 502`,
      listed.items.length > 0
        ? showPods
        : `Start its Deployment. No Pod in ${service.namespace} has the labels ${labelSelector}`,
    );

  const target = service.ports.find((one) => one.port === port)?.target ?? port;
  const number = containerPort(ready.ports, target);
  const connection = number === undefined ? "refused" : await connectTo(joinAddress(ready.address, number));
  if (connection === "refused") {
    return fail(
      `${name} leads to port ${target} of Pod ${ready.name}, where nothing listens`,
      `Correct its targetPort, or have it listen on 0.0.0.0:${target}`,
    );
  }
  return connection === "accepted"
    ? ok(`${name} has a Ready Pod, which accepts a connection`)
    : notChecked(`${name} has a Ready Pod, whose port ${target} cannot be reached from here`);
}
