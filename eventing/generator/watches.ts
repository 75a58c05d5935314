import { RESOURCES, type Resource, SOURCE_LABEL } from "../../functions/kube/resources.ts";
import { RESOURCE_OF } from "../../functions/kube/workloads.ts";
import { ALL, kindsIn } from "../../functions/model/objects.ts";
import type { Selector } from "../../functions/model/selector.ts";
import type { Settings } from "../../functions/settings/definitions.ts";
import { SERVING_LABEL, sourceName } from "./names.ts";

/** One ApiServerSource. Sources, their RBAC, the Triggers and `doctor` all follow from this list. */
export interface Watch {
  name: string;
  /** Names, or just `ALL`. */
  namespaces: readonly string[];
  /** Selects namespaces by label when `namespaces` is `ALL`. */
  namespaceSelector?: Selector;
  resources: Array<{ kind: string; resource: Resource; selector: Selector }>;
}

/** Leaves out Knative's own workloads. Otherwise the function's scale-down would send an event that wakes it. */
const NOT_KNATIVE: Selector = [{ key: SERVING_LABEL, operator: "DoesNotExist" }];

const pods = (selector: Selector): Watch["resources"][number] => ({ kind: "Pod", resource: RESOURCES.pods, selector });

export function watchesFor(settings: Settings, home: string): Watch[] {
  const watches = tenantWatches(settings).filter(({ namespaces }) => namespaces.length > 0);
  const { caddyNamespace, caddyPodSelector } = settings;
  const caddy = caddyPodSelector && caddyNamespace ? [pods(caddyPodSelector)] : [];
  // An adapter that restarts has missed changes, so its own Pod's events cause a resync.
  const adapters = pods([{ key: SOURCE_LABEL, operator: "In", values: watches.map(({ name }) => sourceName(name)) }]);
  // Each source costs a Pod that runs all day, so Caddy's Pods and the adapters share a source where they can.
  if (caddy.length > 0 && caddyNamespace === home) {
    return [...watches, { name: "caddy", namespaces: [home], resources: [...caddy, adapters] }];
  }
  return [
    ...watches,
    ...caddy.map((resource) => ({ name: "caddy", namespaces: [caddyNamespace ?? ""], resources: [resource] })),
    { name: "adapters", namespaces: [home], resources: [adapters] },
  ];
}

function tenantWatches(settings: Settings): Watch[] {
  const { namespaces, namespaceSelector, policyNamespace, labelSelector } = settings;
  const services = { kind: "Service", resource: RESOURCES.services, selector: NOT_KNATIVE };
  const policies = { kind: "RoutePolicy", resource: RESOURCES.policies, selector: [] };
  const workloads = kindsIn(settings).map((kind) => ({
    kind,
    resource: RESOURCE_OF[kind],
    selector: [...NOT_KNATIVE, ...labelSelector],
  }));
  // A policy in POLICY_NAMESPACE may select namespaces by their labels. The adapter watches this kind once, across the cluster.
  const labels = policyNamespace ? [{ kind: "Namespace", resource: RESOURCES.namespaces, selector: [] }] : [];
  const isCovered = !namespaceSelector && (namespaces.includes(ALL) || namespaces.includes(policyNamespace ?? ""));
  const uncovered = policyNamespace && !isCovered ? [policyNamespace] : [];
  // A source has one namespace selector, so with NAMESPACE_SELECTOR, POLICY_NAMESPACE needs a source of its own.
  const [alongside, apart] = namespaceSelector ? [[], uncovered] : [uncovered, []];
  return [
    { name: "workloads", namespaces, namespaceSelector, resources: [...workloads, pods(NOT_KNATIVE), services] },
    // Policies get their own source, so that a missing RoutePolicy CRD does not stop the events of workloads.
    {
      name: "policies",
      namespaces: [...namespaces, ...alongside],
      namespaceSelector,
      resources: [policies, ...labels],
    },
    { name: "auth-services", namespaces: uncovered, resources: [services] },
    { name: "cluster-policies", namespaces: apart, resources: [policies] },
  ];
}

export function watchedNamespaces(settings: Settings, home: string): string[] {
  const namespaces = new Set(watchesFor(settings, home).flatMap((watch) => watch.namespaces));
  return namespaces.has(ALL) ? [ALL] : [...namespaces];
}

/** An event about a Namespace is in no namespace itself, so a Trigger for listed namespaces does not pass it. */
export const needsTriggerForNamespaces = (settings: Settings, home: string): boolean =>
  settings.policyNamespace !== undefined && !watchedNamespaces(settings, home).includes(ALL);

export const apiVersionOf = ({ group, version }: Resource): string => (group ? `${group}/${version}` : version);
