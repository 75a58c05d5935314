import type { V1Pod, V1Service } from "@kubernetes/client-node";
import {
  ALL,
  isListed,
  kindsIn,
  type Named,
  type Namespace,
  type OwnerReference,
  type Pod,
  type ReplicaSet,
  type Rules,
  type Service,
  type Stored,
  type Workload,
  type WorkloadKind,
} from "../model/objects.ts";
import type { RoutePolicy } from "../plan/policy/policy.ts";
import type { KubeClient } from "./client.ts";
import {
  type HasMetadata,
  type RawPolicy,
  toNamespace,
  toPod,
  toPolicy,
  toReplicaSet,
  toService,
  toWorkload,
} from "./objects.ts";
import { Reflector, type ReflectorDependencies, type ReflectorOptions } from "./reflector.ts";
import { MANY_NAMESPACES, RESOURCES } from "./resources.ts";
import { type RawWorkload, RESOURCE_OF } from "./workloads.ts";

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
  const { replicaSets, pods, services, policies } = RESOURCES;
  /** Without STATEFULSETS, their reflector lists nothing. */
  const ofWorkloads = (kind: WorkloadKind): Reflector<RawWorkload, Workload> => {
    const options = { resource: RESOURCE_OF[kind], shrink: (raw: RawWorkload) => toWorkload(raw, rules, kind) };
    return kindsIn(rules).includes(kind)
      ? inListedNamespaces(options)
      : new Reflector<RawWorkload, Workload>({ ...options, namespaces: [] }, dependencies);
  };
  return {
    Deployment: ofWorkloads("Deployment"),
    StatefulSet: ofWorkloads("StatefulSet"),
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
    /** It lists nothing unless NAMESPACE_SELECTOR or a policy in POLICY_NAMESPACE could select by a namespace's labels. */
    Namespace: new Reflector<HasMetadata, Namespace>(
      {
        resource: RESOURCES.namespaces,
        namespaces: namespaceSelector || policyNamespace ? [ALL] : [],
        labelSelector: only !== ALL && others.length === 0 ? `kubernetes.io/metadata.name=${only}` : undefined,
        shrink: (raw) => (isListed(rules, raw.metadata?.name ?? "") ? toNamespace(raw) : undefined),
      },
      dependencies,
    ),
  };
}

interface Lookup<T> {
  get(named: Named): T | undefined;
}

/** If two Pods have one address, the watch has not yet reported the older one's end, so the later version wins. */
export function podsByAddress(pods: readonly Pod[]): Map<string, Pod> {
  const podAt = new Map<string, Pod>();
  for (const pod of pods) {
    if (!pod.address || pod.terminating || pod.hostNetwork) continue;
    if (pod.resourceVersion >= (podAt.get(pod.address)?.resourceVersion ?? 0n)) podAt.set(pod.address, pod);
  }
  return podAt;
}

/**
 * Groups Pods by their workload's uid. An owner reference counts only if its uid matches, so a workload that was
 * deleted and created again does not inherit the old one's Pods.
 */
export function podsByWorkload(
  pods: readonly Pod[],
  podAt: ReadonlyMap<string, Pod>,
  { ReplicaSet, Deployment, StatefulSet }: Reflectors,
): Map<string, Pod[]> {
  const owned = new Map<string, Pod[]>();
  const ownerOf = <T extends { uid: string }>(
    { namespace }: Pod,
    among: Lookup<T>,
    reference: OwnerReference | undefined,
  ): T | undefined => {
    const owner = reference && among.get({ namespace, name: reference.name });
    return owner?.uid === reference?.uid ? owner : undefined;
  };
  for (const pod of pods) {
    const workload =
      pod.controller?.kind === "StatefulSet"
        ? ownerOf(pod, StatefulSet, pod.controller)
        : ownerOf(pod, Deployment, ownerOf(pod, ReplicaSet, pod.controller)?.deployment);
    const lostAddress = pod.ready && !pod.hostNetwork && podAt.get(pod.address) !== pod;
    if (workload && !lostAddress && !owned.get(workload.uid)?.push(pod)) owned.set(workload.uid, [pod]);
  }
  return owned;
}

/** The manifests grant the right in all namespaces or in none, so the first that has it speaks for the rest. */
export async function mayScale(kube: KubeClient, namespaces: readonly string[]): Promise<boolean> {
  for (const name of namespaces.slice(0, MANY_NAMESPACES)) {
    const namespace = name === ALL ? undefined : name;
    const resourceAttributes = {
      namespace,
      group: "apps",
      resource: "deployments",
      subresource: "scale",
      verb: "patch",
    };
    const { status } = await kube.create<{ status: { allowed: boolean } }>(
      "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
      { spec: { resourceAttributes } },
    );
    if (status.allowed) return true;
  }
  return false;
}
