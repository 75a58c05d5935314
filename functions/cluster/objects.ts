import type {
  V1Deployment,
  V1ObjectMeta,
  V1OwnerReference,
  V1Pod,
  V1PodSpec,
  V1Service,
} from "@kubernetes/client-node";
import { ANNOTATION_PREFIX } from "../plan/annotations.ts";
import type { Claimant, Labels, NamedPorts, Pod, Service, Stored, Workload } from "../plan/model.ts";

export interface HasMetadata {
  metadata?: V1ObjectMeta;
}

/** On everything that `caddy-router manifests` renders. */
export const PART_OF = { "app.kubernetes.io/part-of": "caddy-router" } as const;

export const toStored = ({ metadata = {} }: HasMetadata): Stored => ({
  namespace: metadata.namespace ?? "",
  name: metadata.name ?? "",
  uid: metadata.uid ?? "",
  version: metadata.resourceVersion ?? "",
  createdAt: new Date(metadata.creationTimestamp ?? 0).getTime(),
});

export const controllerOf = ({ metadata }: HasMetadata, kind: string): V1OwnerReference | undefined =>
  metadata?.ownerReferences?.find((owner) => owner.controller && owner.kind === kind);

const KNATIVE = /^(serving|eventing|sources|messaging)\.knative\.dev\//;

const isInfrastructure = ({ labels = {}, ownerReferences = [] }: V1ObjectMeta): boolean =>
  Object.keys(labels).some((key) => KNATIVE.test(key)) ||
  ownerReferences.some(({ apiVersion }) => KNATIVE.test(apiVersion)) ||
  /^knative-(serving|eventing)$/.test(labels["app.kubernetes.io/name"] ?? "") ||
  Object.entries(PART_OF).every(([key, value]) => labels[key] === value);

export function toClaimant(raw: HasMetadata): Claimant {
  const { metadata = {} } = raw;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith(ANNOTATION_PREFIX));
  return Object.assign(toStored(raw), {
    labels: metadata.labels ?? {},
    annotations: Object.fromEntries(annotations),
    deleting: Boolean(metadata.deletionTimestamp),
    infrastructure: isInfrastructure(metadata),
  });
}

const isTcp = ({ protocol = "TCP" }: { protocol?: string }): boolean => protocol === "TCP";

const namedPorts = (spec: V1PodSpec | undefined): NamedPorts =>
  [
    ...(spec?.containers ?? []),
    ...(spec?.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === "Always"),
  ]
    .flatMap(({ ports }) => ports ?? [])
    .filter(isTcp)
    .flatMap(({ name, containerPort }) => (name ? [{ name, port: containerPort }] : []));

export type SelectingWorkload = Workload & { matchLabels: Labels };

export const toWorkload = (raw: V1Deployment): SelectingWorkload =>
  Object.assign(toClaimant(raw), {
    replicas: raw.spec?.replicas ?? 1,
    matchLabels: raw.spec?.selector.matchLabels ?? {},
    template: {
      labels: raw.spec?.template.metadata?.labels ?? {},
      hostNetwork: Boolean(raw.spec?.template.spec?.hostNetwork),
      ports: namedPorts(raw.spec?.template.spec),
    },
    pods: [],
  });

export interface OwnedPod extends Pod {
  namespace: string;
  /** It has an address, and has not finished. */
  started: boolean;
  terminating: boolean;
  replicaSet: { name: string; uid: string } | undefined;
  /** See `presumedDeployment`. */
  deployment: string | undefined;
}

/** The Deployment that a Pod's ReplicaSet is named for. It says where to look, and proves nothing. */
export function presumedDeployment(pod: HasMetadata): string | undefined {
  const suffix = `-${pod.metadata?.labels?.["pod-template-hash"]}`;
  const name = controllerOf(pod, "ReplicaSet")?.name;
  return name?.endsWith(suffix) ? name.slice(0, -suffix.length) : undefined;
}

export function toPod(raw: V1Pod): OwnedPod {
  const { namespace, name, createdAt } = toStored(raw);
  const { podIP: address = "", phase = "", conditions = [] } = raw.status ?? {};
  const terminating = Boolean(raw.metadata?.deletionTimestamp);
  const isReady = conditions.some(({ type, status }) => type === "Ready" && status === "True");
  const owner = controllerOf(raw, "ReplicaSet");
  return {
    namespace,
    name,
    createdAt,
    address,
    terminating,
    started: address !== "" && !["Succeeded", "Failed"].includes(phase),
    ready: address !== "" && phase === "Running" && isReady && !terminating,
    hostNetwork: Boolean(raw.spec?.hostNetwork),
    ports: namedPorts(raw.spec),
    replicaSet: owner && { name: owner.name, uid: owner.uid },
    deployment: presumedDeployment(raw),
  };
}

export function toService(raw: V1Service): Service {
  const { namespace, name } = toStored(raw);
  const { type, clusterIP = "None", selector = {}, ports = [] } = raw.spec ?? {};
  return {
    namespace,
    name,
    selector,
    externalName: type === "ExternalName",
    address: clusterIP === "None" ? "" : clusterIP,
    ports: ports.filter(isTcp).map(({ name, port, targetPort }) => ({ name, port, target: targetPort ?? port })),
  };
}
