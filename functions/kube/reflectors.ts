import type { V1Deployment, V1Pod, V1Service } from "@kubernetes/client-node";
import {
  ALL,
  type Deployment,
  isListed,
  type Pod,
  type ReplicaSet,
  type Rules,
  type Service,
  type Stored,
} from "../plan/model.ts";
import type { RoutePolicy } from "../plan/policy/policy.ts";
import { selects } from "../plan/selector.ts";
import { type HasMetadata, toDeployment, toPod, toReplicaSet, toService, toStored } from "./objects.ts";
import { type RawPolicy, toPolicy } from "./policy.ts";
import { Reflector, type ReflectorDependencies, type ReflectorOptions } from "./reflector.ts";
import { RESOURCES } from "./resources.ts";

export type Reflectors = ReturnType<typeof createReflectors>;

/** One reflector for each kind that a plan depends on. */
export function createReflectors(rules: Rules, dependencies: ReflectorDependencies<Stored>) {
  const { policyNamespace, namespaceSelector } = rules;
  const inListedNamespaces = <Raw extends HasMetadata, T extends Stored>(
    options: Omit<ReflectorOptions<Raw, T>, "namespaces">,
    also?: string,
  ): Reflector<Raw, T> => {
    const isExtra = also && !rules.namespaces.includes(ALL) && !rules.namespaces.includes(also);
    const namespaces = isExtra ? [...rules.namespaces, also] : rules.namespaces;
    const isOurs = (namespace = ""): boolean => isListed(rules, namespace) || namespace === also;
    const shrink = (raw: Raw): T | undefined => (isOurs(raw.metadata?.namespace) ? options.shrink(raw) : undefined);
    return new Reflector<Raw, T>({ ...options, namespaces, shrink }, dependencies);
  };
  const [only, ...others] = rules.namespaces;
  const { deployments, replicaSets, pods, services, policies } = RESOURCES;
  return {
    Deployment: inListedNamespaces<V1Deployment, Deployment>({
      resource: deployments,
      shrink: (raw) => toDeployment(raw, rules),
    }),
    ReplicaSet: inListedNamespaces<HasMetadata, ReplicaSet>({
      resource: replicaSets,
      shrink: toReplicaSet,
      metadataOnly: true,
    }),
    Pod: inListedNamespaces<V1Pod, Pod>({ resource: pods, shrink: toPod }),
    Service: inListedNamespaces<V1Service, Service>({ resource: services, shrink: toService }, policyNamespace),
    RoutePolicy: inListedNamespaces<RawPolicy, RoutePolicy>(
      { resource: policies, shrink: toPolicy, optional: true },
      policyNamespace,
    ),
    /** It holds the namespaces that match NAMESPACE_SELECTOR, and lists nothing without that setting. */
    Namespace: new Reflector<HasMetadata, Stored>(
      {
        resource: RESOURCES.namespaces,
        namespaces: namespaceSelector ? [ALL] : [],
        labelSelector: only !== ALL && others.length === 0 ? `kubernetes.io/metadata.name=${only}` : undefined,
        shrink: (raw) => (selects(namespaceSelector ?? [], raw.metadata?.labels ?? {}) ? toStored(raw) : undefined),
      },
      dependencies,
    ),
  };
}
