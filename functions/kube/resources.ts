import { ALL } from "../model/objects.ts";

export interface Resource {
  group: string;
  version: string;
  plural: string;
}

export const RESOURCES = {
  namespaces: { group: "", version: "v1", plural: "namespaces" },
  pods: { group: "", version: "v1", plural: "pods" },
  services: { group: "", version: "v1", plural: "services" },
  events: { group: "", version: "v1", plural: "events" },
  deployments: { group: "apps", version: "v1", plural: "deployments" },
  statefulSets: { group: "apps", version: "v1", plural: "statefulsets" },
  replicaSets: { group: "apps", version: "v1", plural: "replicasets" },
  leases: { group: "coordination.k8s.io", version: "v1", plural: "leases" },
  policies: { group: "gitspace.caddy", version: "v1alpha1", plural: "routepolicies" },
} as const satisfies Record<string, Resource>;

export function pathOf({ group, version, plural }: Resource, namespace: string, name?: string): string {
  const root = group ? `/apis/${group}/${version}` : `/api/${version}`;
  const within = namespace === ALL ? "" : `/namespaces/${encodeURIComponent(namespace)}`;
  return `${root}${within}/${plural}${name ? `/${encodeURIComponent(name)}` : ""}`;
}

/** The name of the function, and of the objects that it reads and writes in its own namespace. */
export const NAME = "caddy-router";

/** Past this many listed namespaces, one watch across the cluster and one Trigger serve them all. */
export const MANY_NAMESPACES = 20;

/** Knative puts this label on a source's adapter Pod, with the source's name as its value. */
export const SOURCE_LABEL = "eventing.knative.dev/sourceName";

/** The function answers here with the name of its installation, which shows where FUNCTION_URL leads. */
export const NAME_PATH = "/installation";
