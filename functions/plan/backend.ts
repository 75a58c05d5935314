import { unsafeAddress } from "../model/addresses.ts";
import { annotation, READ, tooLong } from "../model/annotations.ts";
import { isDnsLabel, type PortRef, parseBoolean, parsePort, splitList } from "../model/names.ts";
import {
  compare,
  type Deployment,
  type Key,
  keyOf,
  MAX_LABELS,
  type Pod,
  type Ports,
  type Rules,
  type Service,
} from "../model/objects.ts";
import { isRefusal, quote, type Refusal, refuse } from "../model/reasons.ts";
import { selectsPodsOf, servicePort, usableService } from "./services.ts";

/** A Deployment, the Pods that it owns, and in service mode its Service, if that exists. */
export interface Workload {
  deployment: Deployment;
  pods: readonly Pod[];
  service: Service | undefined;
  /** Another, private Deployment whose Pods the Service also selects. This one's visitors could reach those Pods. */
  exposed: Deployment | undefined;
}

/** Where a Deployment's traffic goes. */
export interface Backend {
  /** Absent while no Pod is Ready. */
  address: string | undefined;
  mainPort: PortRef;
  /** Resolves a port's name or number to the port that Caddy dials, and the container port that it reaches. */
  resolve(ref: PortRef): { dial: number; reaches: PortRef } | undefined;
}

const modeOf = (deployment: Deployment): string => annotation(deployment, "mode")?.toLowerCase() ?? "pod";

/** The Service that a Deployment in service mode names, if the name can be one. */
export function serviceKeyOf(deployment: Deployment): Key | undefined {
  if (modeOf(deployment) !== "service") return undefined;
  const name = annotation(deployment, "service")?.toLowerCase() ?? deployment.name;
  return isDnsLabel(name) ? keyOf({ namespace: deployment.namespace, name }) : undefined;
}

export function backendOf(workload: Workload, rules: Rules): Backend | Refusal {
  const { deployment } = workload;
  const refusal =
    tooLong(deployment, "enabled", "mode", "service", "port", "protocol") ??
    invalidSwitch(deployment) ??
    wrongReplicas(deployment) ??
    hostNetwork(workload);
  if (refusal) return refusal;

  const mainPort = mainPortOf(deployment, rules);
  if (isRefusal(mainPort)) return mainPort;

  const target = modeOf(deployment) === "service" ? viaService(workload, rules) : viaPod(workload, rules);
  return isRefusal(target) ? target : { ...target, mainPort };
}

export function mainPortOf(deployment: Deployment, { defaultPort }: Rules): PortRef | Refusal {
  const text = annotation(deployment, "port");
  if (text === undefined) return defaultPort;
  return parsePort(text) ?? refuse("InvalidPort", `${quote(text)} in ${READ.port} is not a port.`);
}

function invalidSwitch(deployment: Deployment): Refusal | undefined {
  const enabled = annotation(deployment, "enabled") ?? "true";
  if (parseBoolean(enabled) === undefined) {
    return refuse("InvalidAnnotation", `${READ.enabled} is ${quote(enabled)}, not true or false.`);
  }
  if (!["pod", "service"].includes(modeOf(deployment))) {
    return refuse("InvalidAnnotation", `${READ.mode} is ${quote(modeOf(deployment))}, not pod or service.`);
  }
  return undefined;
}

function wrongReplicas(deployment: Deployment): Refusal | undefined {
  const { replicas } = (deployment.sleep === "asleep" && deployment.slept) || deployment;
  if (replicas === 0) return refuse("ScaledToZero", "The Deployment is scaled to zero.");
  return replicas > 1 && modeOf(deployment) === "pod"
    ? refuse("MultipleReplicas", `The Deployment has ${replicas} replicas, and pod mode routes to one.`)
    : undefined;
}

function hostNetwork({ deployment, pods }: Workload): Refusal | undefined {
  return deployment.template.hostNetwork || pods.some((pod) => pod.ready && pod.hostNetwork)
    ? refuse("HostNetwork", "The Pod uses hostNetwork, so it shares its address with everything on its node.")
    : undefined;
}

type Destination = Omit<Backend, "mainPort">;

export const containerPort = (ports: Ports, ref: PortRef): number | undefined =>
  typeof ref === "number" ? ref : ports.find(({ name }) => name === ref)?.port;

function viaPod({ deployment, pods }: Workload, rules: Rules): Destination | Refusal {
  const [newest] = pods.filter((pod) => pod.ready).sort((a, b) => b.createdAt - a.createdAt || compare(b.name, a.name));
  const { ports } = newest ?? deployment.template;
  const refusal = newest && unsafeAddress(newest.address, rules);
  const resolve: Backend["resolve"] = (ref) => {
    const port = containerPort(ports, ref);
    return port === undefined ? undefined : { dial: port, reaches: port };
  };
  return refusal ?? { address: newest?.address, resolve };
}

function viaService({ deployment, pods, service: named, exposed }: Workload, rules: Rules): Destination | Refusal {
  const key = serviceKeyOf(deployment);
  if (!key) {
    const name = annotation(deployment, "service") ?? deployment.name;
    return refuse("InvalidAnnotation", `${quote(name)} cannot name a Service; set ${READ.service}.`);
  }
  const service = usableService(key, named, rules);
  if (isRefusal(service)) return service;
  if (!selectsPodsOf(service, deployment)) {
    const among = deployment.template.hasMoreLabels
      ? ` by their first ${MAX_LABELS} labels, which are all that count`
      : "";
    return refuse("ServiceRefused", `Service ${key} does not select this Deployment's Pods${among}.`);
  }
  if (exposed) {
    const selects = selectsPodsOf(service, exposed) ? "also selects" : "may also select";
    return refuse("ServiceRefused", `Service ${key} ${selects} the Pods of ${exposed.name}, which is private.`);
  }
  const inContainer = (ref: PortRef): PortRef => containerPort(deployment.template.ports, ref) ?? ref;
  const resolve: Backend["resolve"] = (ref) => {
    const found =
      servicePort(service, ref) ?? service.ports.find(({ target }) => inContainer(target) === inContainer(ref));
    return found && { dial: found.port, reaches: inContainer(found.target) };
  };
  return { address: pods.some((pod) => pod.ready) ? service.address : undefined, resolve };
}

/** What Caddy speaks to a Pod, if not plain HTTP/1.1. */
export const PROTOCOLS = ["https", "h2c"] as const;
export type Protocol = (typeof PROTOCOLS)[number];

/** Parses the protocol annotation, such as `https, 3000=h2c`, into a map by container port. */
export function protocolsOf(deployment: Deployment, backend: Backend): Map<PortRef, Protocol | undefined> | Refusal {
  const protocols = new Map<PortRef, Protocol | undefined>();
  for (const entry of splitList((annotation(deployment, "protocol") ?? "").replace(/\s*=\s*/g, "="))) {
    const [, portText, name] = /^(?:(.+)=)?(https?|h2c)$/.exec(entry.toLowerCase()) ?? [];
    const ref = portText === undefined ? backend.mainPort : parsePort(portText);
    if (!name || ref === undefined) {
      return refuse(
        "InvalidAnnotation",
        `${quote(entry)} in ${READ.protocol} is not [PORT=] followed by http, https or h2c.`,
      );
    }
    const port = backend.resolve(ref)?.reaches;
    if (port === undefined)
      return refuse("InvalidPort", `No port ${quote(String(ref))} in ${READ.protocol} is declared.`);
    protocols.set(port, name === "http" ? undefined : (name as Protocol));
  }
  return protocols;
}
