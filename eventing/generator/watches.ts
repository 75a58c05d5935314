import { RESOURCES, type Resource } from "../../functions/cluster/api.ts";
import { ALL } from "../../functions/plan/scope.ts";
import type { Selector } from "../../functions/plan/selector.ts";
import type { Settings } from "../../functions/settings/definitions.ts";
import { SERVING_LABEL } from "./names.ts";

/** One ApiServerSource. Sources, their RBAC, the Triggers and `doctor` all follow from this list. */
export interface Watch {
  name: string;
  /** Names, or just `ALL`. */
  namespaces: readonly string[];
  resources: Array<{ kind: string; resource: Resource; selector: Selector }>;
}

/** Or else the function's own scale-down would wake it. */
const NOT_KNATIVE: Selector = [{ key: SERVING_LABEL, operator: "DoesNotExist" }];

export function watchesFor(settings: Settings): Watch[] {
  const { namespaces, policyNamespace, labelSelector, caddyNamespace, caddyPodSelector } = settings;
  const services = { kind: "Service", resource: RESOURCES.services, selector: NOT_KNATIVE };
  const unlisted =
    policyNamespace && !namespaces.includes(ALL) && !namespaces.includes(policyNamespace) ? [policyNamespace] : [];
  const watches: Watch[] = [
    {
      name: "workloads",
      namespaces,
      resources: [
        { kind: "Deployment", resource: RESOURCES.deployments, selector: [...NOT_KNATIVE, ...labelSelector] },
        { kind: "Pod", resource: RESOURCES.pods, selector: NOT_KNATIVE },
        services,
      ],
    },
    // A missing API group stops a whole source, so policies have their own.
    {
      name: "policies",
      namespaces: [...namespaces, ...unlisted],
      resources: [{ kind: "RoutePolicy", resource: RESOURCES.policies, selector: [] }],
    },
    { name: "auth-services", namespaces: unlisted, resources: [services] },
    {
      name: "caddy",
      namespaces: caddyPodSelector && caddyNamespace ? [caddyNamespace] : [],
      resources: [{ kind: "Pod", resource: RESOURCES.pods, selector: caddyPodSelector ?? [] }],
    },
  ];
  return watches.filter((watch) => watch.namespaces.length > 0);
}

export function watchedNamespaces(settings: Settings): string[] {
  const namespaces = new Set(watchesFor(settings).flatMap((watch) => watch.namespaces));
  return namespaces.has(ALL) ? [ALL] : [...namespaces];
}

export const apiVersionOf = ({ group, version }: Resource): string => (group ? `${group}/${version}` : version);
