import { unsafeAddress } from "../model/addresses.ts";
import type { PortRef } from "../model/names.ts";
import type { Deployment, Key, Labels, Rules, Service } from "../model/objects.ts";
import { type Refusal, refuse } from "../model/reasons.ts";

/** Refuses a Service without a selector or a cluster IP, with which a tenant could point Caddy at any address. */
export function usableService(key: Key, service: Service | undefined, rules: Rules): Service | Refusal {
  if (!service) return refuse("ServiceNotFound", `Service ${key} does not exist.`);
  if (service.externalName) return refuse("ServiceRefused", `Service ${key} is of type ExternalName.`);
  if (!service.address) return refuse("ServiceRefused", `Service ${key} is headless.`);
  if (Object.keys(service.selector).length === 0) return refuse("ServiceRefused", `Service ${key} has no selector.`);
  return unsafeAddress(service.address, rules) ?? service;
}

/** Finds a Service's port by its own number or name, else by the container port it targets. */
export const servicePort = (service: Service, ref: PortRef): Service["ports"][number] | undefined =>
  service.ports.find(({ name, port }) => port === ref || name === ref) ??
  service.ports.find(({ target }) => target === ref);

export const selectsPodsOf = (service: Service, { namespace, template }: Deployment): boolean =>
  service.namespace === namespace &&
  Object.entries(service.selector).every(([label, value]) => template.labels[label] === value);

export type SelectedBy = (service: Service) => Deployment[];

/** Returns a lookup of the Deployments whose Pods a Service selects. An index by label avoids testing every pair. */
export function selectedAmong(deployments: readonly Deployment[]): SelectedBy {
  const byNamespace = groupBy(deployments, ({ namespace }) => [namespace]);
  const indexes = new Map<string, Map<string, Deployment[]>>();
  const labelsOf = (labels: Labels): string[] => Object.entries(labels).map((label) => label.join("="));
  return (service) => {
    const { namespace, selector } = service;
    const byLabel =
      indexes.get(namespace) ?? groupBy(byNamespace.get(namespace) ?? [], ({ template }) => labelsOf(template.labels));
    indexes.set(namespace, byLabel);
    const [fewest = []] = labelsOf(selector)
      .map((label) => byLabel.get(label) ?? [])
      .sort((a, b) => a.length - b.length);
    return fewest.filter((deployment) => selectsPodsOf(service, deployment));
  };
}

/** An item is in the group of each of its keys. */
function groupBy<T>(items: readonly T[], keysOf: (item: T) => string[]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) for (const key of keysOf(item)) if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  return groups;
}
