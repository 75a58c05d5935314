import { unsafeAddress } from "../model/addresses.ts";
import { annotation, READ, tooLong } from "../model/annotations.ts";
import { isDnsLabel, type PortRef, parseBoolean, parsePort, splitList } from "../model/names.ts";
import {
  compare,
  type Key,
  keyOf,
  MAX_LABELS,
  type Pod,
  type Ports,
  type Rules,
  type Service,
  type Workload,
} from "../model/objects.ts";
import { isRefusal, quote, type Refusal, refuse } from "../model/reasons.ts";
import { selectsPodsOf, servicePort, usableService } from "./services.ts";

/** A workload, the Pods that it owns, and in service mode its Service, if that exists. */
export interface BackendInputs {
  workload: Workload;
  pods: readonly Pod[];
  service: Service | undefined;
  /** Another, private workload whose Pods the Service also selects. This one's visitors could reach those Pods. */
  exposed: Workload | undefined;
}

/** Where a workload's traffic goes. */
export interface Backend {
  /** Absent while no Pod is Ready. */
  address: string | undefined;
  mainPort: PortRef;
  /** Resolves a port's name or number to the port that Caddy dials, and the container port that it reaches. */
  resolve(ref: PortRef): { dial: number; reaches: PortRef } | undefined;
}

const modeOf = (workload: Workload): string => annotation(workload, "mode")?.toLowerCase() ?? "pod";

/** The Service that a workload in service mode names, if the name can be one. */
export function serviceKeyOf(workload: Workload): Key | undefined {
  if (modeOf(workload) !== "service") return undefined;
  const name = annotation(workload, "service")?.toLowerCase() ?? workload.name;
  return isDnsLabel(name) ? keyOf({ namespace: workload.namespace, name }) : undefined;
}

export function backendOf(inputs: BackendInputs, rules: Rules): Backend | Refusal {
  const { workload } = inputs;
  const refusal =
    tooLong(workload, "enabled", "mode", "service", "port", "protocol") ??
    invalidSwitch(workload) ??
    wrongReplicas(workload) ??
    hostNetwork(inputs);
  if (refusal) return refusal;

  const mainPort = mainPortOf(workload, rules);
  if (isRefusal(mainPort)) return mainPort;

  const target = modeOf(workload) === "service" ? viaService(inputs, rules) : viaPod(inputs, rules);
  return isRefusal(target) ? target : { ...target, mainPort };
}

/** The ports that a workload would have, were it not stopped or refused. They tell who could then enter each of its hosts. */
export function presumedBackend(inputs: BackendInputs, rules: Rules): Backend {
  const { workload } = inputs;
  const running = backendOf({ ...inputs, workload: { ...workload, replicas: 1, sleep: undefined }, pods: [] }, rules);
  if (!isRefusal(running)) return running;
  const mainPort = mainPortOf(workload, rules);
  return {
    address: undefined,
    mainPort: isRefusal(mainPort) ? rules.defaultPort : mainPort,
    resolve: among(workload.template.ports),
  };
}

export function mainPortOf(workload: Workload, { defaultPort }: Rules): PortRef | Refusal {
  const text = annotation(workload, "port");
  if (text === undefined) return defaultPort;
  return parsePort(text) ?? refuse("InvalidPort", `${quote(text)} in ${READ.port} is not a port.`);
}

function invalidSwitch(workload: Workload): Refusal | undefined {
  const enabled = annotation(workload, "enabled") ?? "true";
  if (parseBoolean(enabled) === undefined) {
    return refuse("InvalidAnnotation", `${READ.enabled} is ${quote(enabled)}, not true or false.`);
  }
  if (!["pod", "service"].includes(modeOf(workload))) {
    return refuse("InvalidAnnotation", `${READ.mode} is ${quote(modeOf(workload))}, not pod or service.`);
  }
  return undefined;
}

function wrongReplicas(workload: Workload): Refusal | undefined {
  const { replicas } = (workload.sleep === "asleep" && workload.slept) || workload;
  if (replicas === 0) return refuse("ScaledToZero", "The workload is scaled to zero.");
  return replicas > 1 && modeOf(workload) === "pod"
    ? refuse("MultipleReplicas", `The workload has ${replicas} replicas, and pod mode routes to one.`)
    : undefined;
}

function hostNetwork({ workload, pods }: BackendInputs): Refusal | undefined {
  return workload.template.hostNetwork || pods.some((pod) => pod.ready && pod.hostNetwork)
    ? refuse("HostNetwork", "The Pod uses hostNetwork, so it shares its address with everything on its node.")
    : undefined;
}

type Destination = Omit<Backend, "mainPort">;

export const containerPort = (ports: Ports, ref: PortRef): number | undefined =>
  typeof ref === "number" ? ref : ports.find(({ name }) => name === ref)?.port;

const among =
  (ports: Ports): Backend["resolve"] =>
  (ref) => {
    const port = containerPort(ports, ref);
    return port === undefined ? undefined : { dial: port, reaches: port };
  };

function viaPod({ workload, pods }: BackendInputs, rules: Rules): Destination | Refusal {
  const [newest] = pods.filter((pod) => pod.ready).sort((a, b) => b.createdAt - a.createdAt || compare(b.name, a.name));
  const { ports } = newest ?? workload.template;
  const refusal = newest && unsafeAddress(newest.address, rules);
  return refusal ?? { address: newest?.address, resolve: among(ports) };
}

function viaService({ workload, pods, service: named, exposed }: BackendInputs, rules: Rules): Destination | Refusal {
  const key = serviceKeyOf(workload);
  if (!key) {
    const name = annotation(workload, "service") ?? workload.name;
    return refuse("InvalidAnnotation", `${quote(name)} cannot name a Service; set ${READ.service}.`);
  }
  const service = usableService(key, named, rules);
  if (isRefusal(service)) return service;
  if (!selectsPodsOf(service, workload)) {
    const among = workload.template.hasMoreLabels
      ? ` by their first ${MAX_LABELS} labels, which are all that count`
      : "";
    return refuse("ServiceRefused", `Service ${key} does not select this workload's Pods${among}.`);
  }
  if (exposed) {
    const selects = selectsPodsOf(service, exposed) ? "also selects" : "may also select";
    return refuse("ServiceRefused", `Service ${key} ${selects} the Pods of ${exposed.name}, which is private.`);
  }
  const inContainer = (ref: PortRef): PortRef => containerPort(workload.template.ports, ref) ?? ref;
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
export function protocolsOf(workload: Workload, backend: Backend): Map<PortRef, Protocol | undefined> | Refusal {
  const protocols = new Map<PortRef, Protocol | undefined>();
  for (const entry of splitList((annotation(workload, "protocol") ?? "").replace(/\s*=\s*/g, "="))) {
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
