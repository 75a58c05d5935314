import { unsafeAddress } from "../model/addresses.ts";
import type { PortRef } from "../model/names.ts";
import type { Key, Labels, Rules, Service, Workload } from "../model/objects.ts";
import { type Refusal, refuse } from "../model/reasons.ts";
import { labelValue } from "../model/selector.ts";
import { groupBy } from "../runtime/collections.ts";
import { memoizer } from "../runtime/memoize.ts";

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

export const selectsPodsOf = (service: Service, { namespace, template }: Workload): boolean =>
  service.namespace === namespace &&
  Object.entries(service.selector).every(([label, value]) => template.labels[label] === value);

/** If even a selector's rarest label is on more workloads than this, we do not test each against the rest of it. */
const MAX_TESTED = 100;

const narrowed = (some: readonly Workload[], test: (one: Workload) => boolean): readonly Workload[] =>
  some.length > MAX_TESTED ? some : some.filter(test);

/** Finds the workloads whose Pods a Service may select. In doubt it includes one, which is the safe mistake for both its uses. */
export interface Selections {
  /** Many Services may get the very same list. */
  of(service: Service): readonly Workload[];
  /** A private workload besides this one, whose Pods a visitor could reach through the Service. */
  exposedBy(service: Service, besides: Workload): Workload | undefined;
}

const labelsOf = (labels: Labels): string[] => Object.entries(labels).map((label) => label.join("="));

const memoizedIndex = memoizer<{ byLabel: Map<string, Workload[]>; withUnknownLabels: Workload[] }>();
const memoizedPrivate = memoizer<Workload[]>();

/** An index by label avoids testing every pair. Each namespace's is built when it is first needed, and kept until that changes. */
export function selectionsAmong(workloads: readonly Workload[]): Selections {
  let byNamespace: Map<string, [Workload, ...Workload[]]> | undefined;
  const indexes = new Map<string, ReturnType<typeof memoizedIndex>>();
  const indexOf = (namespace: string): ReturnType<typeof memoizedIndex> | undefined => {
    byNamespace ??= groupBy(workloads, (one) => [one.namespace]);
    const all = byNamespace.get(namespace);
    if (all && !indexes.has(namespace)) {
      const index = memoizedIndex(all[0], all, () => ({
        byLabel: groupBy(all, ({ template }) => labelsOf(template.labels)),
        withUnknownLabels: all.filter(({ template }) => template.hasMoreLabels),
      }));
      indexes.set(namespace, index);
    }
    return indexes.get(namespace);
  };
  const of = (service: Service): readonly Workload[] => {
    const [fewest = []] = labelsOf(service.selector)
      .map((label) => indexOf(service.namespace)?.byLabel.get(label) ?? [])
      .sort((a, b) => a.length - b.length);
    return narrowed(fewest, (workload) => selectsPodsOf(service, workload));
  };
  const byUnknownLabels = ({ namespace, selector }: Service): readonly Workload[] =>
    narrowed(indexOf(namespace)?.withUnknownLabels ?? [], ({ template }) =>
      Object.entries(selector).every(([label, value]) => (labelValue(template.labels, label) ?? value) === value),
    );
  const privateAmong = (some: readonly Workload[]): Workload[] =>
    memoizedPrivate(some, [], () => some.filter(({ isPrivate }) => isPrivate).slice(0, 2));
  return {
    of,
    exposedBy: (service, besides) =>
      [of(service), byUnknownLabels(service)].flatMap(privateAmong).find((one) => one !== besides),
  };
}
