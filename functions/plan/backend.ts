import { unsafeAddress } from "./addresses.ts";
import { annotation, READ } from "./annotations.ts";
import { type Claimant, compare, type Key, keyOf, type NamedPorts, type Rules, type Workload } from "./model.ts";
import { isDnsLabel, type PortRef, parseBoolean, parsePort } from "./names.ts";
import { isRefusal, quote, type Refusal, refuse } from "./reasons.ts";
import { type Services, servicePort, usableService } from "./services.ts";

/** Where a Deployment's traffic goes. */
export interface Backend {
  /** Absent while no Pod is Ready. */
  address: string | undefined;
  mainPort: PortRef;
  /** For a port's name or number: the number to dial, and the container port at which that ends up. */
  resolve(ref: PortRef): { dial: number; reaches: PortRef } | undefined;
}

const modeOf = (deployment: Claimant): string => annotation(deployment, "mode")?.toLowerCase() ?? "pod";

/** The Service that a Deployment in service mode names, if the name can be one. */
export function serviceKeyOf(deployment: Claimant): Key | undefined {
  if (modeOf(deployment) !== "service") return undefined;
  const name = annotation(deployment, "service")?.toLowerCase() ?? deployment.name;
  return isDnsLabel(name) ? keyOf({ namespace: deployment.namespace, name }) : undefined;
}

export function backendOf(workload: Workload, services: Services, rules: Rules): Backend | Refusal {
  const refusal = invalidSwitch(workload) ?? wrongReplicas(workload) ?? hostNetwork(workload);
  if (refusal) return refusal;

  const text = annotation(workload, "port");
  const mainPort = text === undefined ? rules.defaultPort : parsePort(text);
  if (mainPort === undefined) return refuse("InvalidPort", `${quote(text ?? "")} in ${READ.port} is not a port.`);

  const target = modeOf(workload) === "service" ? viaService(workload, services, rules) : viaPod(workload, rules);
  return isRefusal(target) ? target : { ...target, mainPort };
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
  if (workload.replicas === 0) return refuse("ScaledToZero", "The Deployment is scaled to zero.");
  if (workload.replicas > 1 && modeOf(workload) === "pod") {
    return refuse("MultipleReplicas", `The Deployment has ${workload.replicas} replicas, and pod mode routes to one.`);
  }
  return undefined;
}

function hostNetwork({ template, pods }: Workload): Refusal | undefined {
  return template.hostNetwork || pods.some((pod) => pod.ready && pod.hostNetwork)
    ? refuse("HostNetwork", "The Pod uses hostNetwork, so it shares its address with everything on its node.")
    : undefined;
}

type Target = Omit<Backend, "mainPort">;

const containerPort = (ports: NamedPorts, ref: PortRef): number | undefined =>
  typeof ref === "number" ? ref : ports.find(({ name }) => name === ref)?.port;

function viaPod(workload: Workload, rules: Rules): Target | Refusal {
  const [newest] = workload.pods
    .filter((pod) => pod.ready)
    .sort((a, b) => b.createdAt - a.createdAt || compare(b.name, a.name));
  const { ports } = newest ?? workload.template;
  const refusal = newest && unsafeAddress(newest.address, rules);
  const resolve: Backend["resolve"] = (ref) => {
    const port = containerPort(ports, ref);
    return port === undefined ? undefined : { dial: port, reaches: port };
  };
  return refusal ?? { address: newest?.address, resolve };
}

function viaService(workload: Workload, services: Services, rules: Rules): Target | Refusal {
  const key = serviceKeyOf(workload);
  if (!key) {
    const name = annotation(workload, "service") ?? workload.name;
    return refuse("InvalidAnnotation", `${quote(name)} cannot name a Service; set ${READ.service}.`);
  }
  const service = usableService(key, services, rules);
  if (isRefusal(service)) return service;
  if (!Object.entries(service.selector).every(([label, value]) => workload.template.labels[label] === value)) {
    return refuse("ServiceRefused", `Service ${key} does not select this Deployment's Pods.`);
  }
  const inContainer = (ref: PortRef): PortRef => containerPort(workload.template.ports, ref) ?? ref;
  const resolve: Backend["resolve"] = (ref) => {
    const found =
      servicePort(service, ref) ?? service.ports.find(({ target }) => inContainer(target) === inContainer(ref));
    return found && { dial: found.port, reaches: inContainer(found.target) };
  };
  return { address: workload.pods.some((pod) => pod.ready) ? service.address : undefined, resolve };
}
