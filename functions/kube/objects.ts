/** Shrinks Kubernetes objects to the fields that we read. A tenant can make an object 1.5 MB, so each field that one writes has a limit. */

import { isDeepStrictEqual } from "node:util";
import type { V1ObjectMeta, V1Pod, V1PodSpec, V1Service, V1StatefulSet } from "@kubernetes/client-node";
import * as v from "valibot";
import { isOwnerOrShare, keptAnnotations, READ, seemsOurs, unknownAmong } from "../model/annotations.ts";
import {
  type Labels,
  MAX_LABELS,
  type Namespace,
  type OwnerReference,
  type Pod,
  type Ports,
  type ReplicaSet,
  type Rules,
  referenceOf,
  type Service,
  type Stored,
  type UnknownAnnotation,
  type Workload,
  type WorkloadKind,
} from "../model/objects.ts";
import { quote } from "../model/reasons.ts";
import { formatLabels, type Selector } from "../model/selector.ts";
import { LABEL_SELECTOR, type PolicySpec, SPEC, TARGET_REFS } from "../plan/policy/fields.ts";
import type { PolicyCondition, RoutePolicy } from "../plan/policy/policy.ts";
import { ACCESS_ANNOTATIONS } from "../plan/rollback.ts";
import { marksIn, sleepStateOf } from "./conditions.ts";
import { awaitsNode, waitingReasonOfDeployment, waitingReasonOfPod } from "./waiting-reasons.ts";
import { type RawWorkload, withConditions } from "./workloads.ts";

export interface HasMetadata {
  metadata?: V1ObjectMeta;
}

/** The label on everything that `caddy-router manifests` renders. */
export const PART_OF = { "app.kubernetes.io/part-of": "caddy-router" } as const;

export const PART_OF_SELECTOR = formatLabels(PART_OF);

/** The condition on a workload that is closed because no policy checks its owner annotation. An alert reads it. */
export const OWNER_NOT_CHECKED = "gitspace.caddy/OwnerNotChecked";

export const versionOf = ({ metadata }: HasMetadata): bigint => BigInt(metadata?.resourceVersion ?? 0);

export function toStored(raw: HasMetadata): Stored {
  const { namespace = "", name = "", uid = "", creationTimestamp = 0 } = raw.metadata ?? {};
  return { namespace, name, uid, resourceVersion: versionOf(raw), createdAt: new Date(creationTimestamp).getTime() };
}

function controllerOf({ metadata }: HasMetadata, kinds: readonly string[]): OwnerReference | undefined {
  const owner = metadata?.ownerReferences?.find(
    ({ controller, kind, apiVersion }) => controller && kinds.includes(kind) && apiVersion.startsWith("apps/"),
  );
  // Kubernetes does not check that a reference could name anything.
  return owner && owner.name.length + owner.uid.length <= 512
    ? { kind: owner.kind, name: owner.name, uid: owner.uid }
    : undefined;
}

const KNATIVE = /^(serving|eventing|sources|messaging)\.knative\.dev\//;

const isInfrastructure = ({ labels = {}, ownerReferences = [] }: V1ObjectMeta): boolean =>
  Object.keys(labels).some((key) => KNATIVE.test(key)) ||
  ownerReferences.some(({ apiVersion }) => KNATIVE.test(apiVersion)) ||
  /^knative-(serving|eventing)$/.test(labels["app.kubernetes.io/name"] ?? "") ||
  Object.entries(PART_OF).every(([key, value]) => labels[key] === value);

const MAX_PORTS = 256;

const isTcp = ({ protocol = "TCP" }: { protocol?: string }): boolean => protocol === "TCP";

const portsOf = (spec: V1PodSpec | undefined): Ports =>
  [
    ...(spec?.containers ?? []),
    ...(spec?.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === "Always"),
  ]
    .flatMap(({ ports }) => ports ?? [])
    .filter(isTcp)
    .slice(0, MAX_PORTS)
    .map(({ name, containerPort }) => ({ name, port: containerPort }));

const only = (labels: Labels, keys: readonly string[]): Labels =>
  Object.fromEntries(keys.map((key) => [key, String(labels[key])]));

type LabelRules = Pick<Rules, "hostLabel" | "labelSelector">;

const isSettingsLabel = (label: string, { hostLabel, labelSelector }: LabelRules): boolean =>
  label === hostLabel || labelSelector.some(({ key }) => key === label);

export function keptLabels({ metadata: { labels = {} } = {} }: HasMetadata, rules: LabelRules): Labels {
  const keys = Object.keys(labels);
  const isKept = (key: string, index: number): boolean => index < MAX_LABELS || isSettingsLabel(key, rules);
  return keys.length > MAX_LABELS ? only(labels, keys.filter(isKept)) : labels;
}

function traitsOf(raw: V1StatefulSet): Workload["statefulSet"] {
  const { volumeClaimTemplates = [], persistentVolumeClaimRetentionPolicy, template } = raw.spec ?? {};
  // Not every operator marks its reference as the controller's.
  const [operator] = raw.metadata?.ownerReferences ?? [];
  return {
    operator: operator && quote(`${operator.kind}/${operator.name}`),
    deletesVolumes: volumeClaimTemplates.length > 0 && persistentVolumeClaimRetentionPolicy?.whenScaled === "Delete",
    hasVolume:
      volumeClaimTemplates.length > 0 || Boolean(template?.spec?.volumes?.some((one) => one.persistentVolumeClaim)),
  };
}

export function toWorkload(stored: RawWorkload, rules: LabelRules, kind: WorkloadKind = "Deployment"): Workload {
  const raw = withConditions(kind, stored);
  const { metadata = {}, spec } = raw;
  const isRead = (label: string): boolean => isSettingsLabel(label, rules);
  const { annotations, labels = {} } = spec?.template.metadata ?? {};
  const oursIn = (place: UnknownAnnotation["place"], map: Labels = {}): UnknownAnnotation[] =>
    Object.keys(map)
      .filter(seemsOurs)
      .map((key) => ({ key, place }));
  const ours = [
    ...oursIn("metadata.annotations", metadata.annotations),
    ...oursIn("metadata.labels", metadata.labels),
    ...oursIn("spec.template.metadata.annotations", annotations),
    ...oursIn("spec.template.metadata.labels", labels),
  ];
  const podLabels = Object.keys(labels);
  return Object.assign(toStored(raw), sleepStateOf(raw), {
    kind,
    statefulSet: kind === "StatefulSet" ? traitsOf(raw as V1StatefulSet) : undefined,
    isPrivate: ours.some(({ key }) => isOwnerOrShare(key)),
    reportedUnchecked: Boolean(raw.status?.conditions?.some(({ type }) => type === OWNER_NOT_CHECKED)),
    marks: marksIn(raw.status?.conditions),
    labels: keptLabels(raw, rules),
    annotations: keptAnnotations(metadata.annotations),
    unknownAnnotations: unknownAmong(ours.filter(({ key, place }) => !(place.endsWith("labels") && isRead(key)))),
    waitingReason: waitingReasonOfDeployment(raw),
    deleting: Boolean(metadata.deletionTimestamp),
    infrastructure: isInfrastructure(metadata),
    replicas: spec?.replicas ?? 1,
    template: {
      labels: podLabels.length > MAX_LABELS ? only(labels, podLabels.slice(0, MAX_LABELS)) : labels,
      hasMoreLabels: podLabels.length > MAX_LABELS,
      hostNetwork: Boolean(spec?.template.spec?.hostNetwork),
      ports: portsOf(spec?.template.spec),
    },
  });
}

const isWorkload = (object: Stored | undefined): object is Workload => object !== undefined && "template" in object;

const withoutStatus = (workload: Workload): object => ({
  ...workload,
  annotations: keptAnnotations(workload.annotations, Object.values(READ)),
  ...{ resourceVersion: 0n, marks: [], reportedUnchecked: false, activity: undefined },
});

/** Whether two states of a workload differ only in what we report on it. Routes depend on that only while a read fails. */
export const differOnlyInStatus = (before: Stored | undefined, after: Stored | undefined): boolean =>
  isWorkload(before) && isWorkload(after) && isDeepStrictEqual(withoutStatus(before), withoutStatus(after));

export const toReplicaSet = (raw: HasMetadata): ReplicaSet =>
  Object.assign(toStored(raw), {
    deployment: controllerOf(raw, ["Deployment"]),
    annotations: keptAnnotations(raw.metadata?.annotations, ACCESS_ANNOTATIONS),
  });

export function toPod(raw: V1Pod): Pod {
  const { podIP = "", phase = "", conditions = [] } = raw.status ?? {};
  const address = ["Succeeded", "Failed"].includes(phase) ? "" : podIP;
  const terminating = Boolean(raw.metadata?.deletionTimestamp);
  const condition = conditions.find(({ type, status }) => type === "Ready" && status === "True");
  const ready = address !== "" && phase === "Running" && condition !== undefined && !terminating;
  return Object.assign(toStored(raw), {
    address,
    terminating,
    ready,
    waitingReason: ready ? undefined : waitingReasonOfPod(raw),
    awaitsNode: awaitsNode(raw),
    // Kubernetes rounds the time down to a second, so add one to be sure that it is not too early.
    readyAt: ready ? new Date(condition.lastTransitionTime ?? 0).getTime() + 1_000 : 0,
    hostNetwork: Boolean(raw.spec?.hostNetwork),
    ports: portsOf(raw.spec),
    controller: controllerOf(raw, ["ReplicaSet", "StatefulSet"]),
  });
}

export const toNamespace = (raw: HasMetadata): Namespace =>
  Object.assign(toStored(raw), { labels: raw.metadata?.labels ?? {} });

export function toService(raw: V1Service): Service {
  const { type, clusterIP = "None", selector = {}, ports = [] } = raw.spec ?? {};
  return {
    ...toStored(raw),
    // With one label more than we keep of any Pod template, it selects none of them.
    selector: only(selector, Object.keys(selector).slice(0, MAX_LABELS + 1)),
    externalName: type === "ExternalName",
    address: clusterIP === "None" ? "" : clusterIP,
    ports: ports
      .filter(isTcp)
      .slice(0, MAX_PORTS)
      .map(({ name, port, targetPort }) => ({ name, port, target: targetPort ?? port })),
  };
}

export interface RawPolicy extends HasMetadata {
  spec?: { targetRefs?: unknown; selector?: unknown; namespaceSelector?: unknown };
  status?: { conditions?: PolicyCondition[] };
}

const MAX_BYTES = 8192;

function parseSpec(raw: unknown): PolicySpec | string {
  const { success, output, issues } = v.safeParse(SPEC.schema, raw ?? {}, { abortEarly: true });
  if (!success) return `${["spec", v.getDotPath(issues[0])].filter(Boolean).join(".")}: ${issues[0].message}.`;
  const { targetRefs: _, selector: __, namespaceSelector: ___, ...spec } = output;
  return JSON.stringify(spec).length > MAX_BYTES ? `The settings are over ${MAX_BYTES} bytes of JSON.` : spec;
}

function selectorIn(raw: unknown): Selector | undefined {
  const parsed = v.safeParse(LABEL_SELECTOR.schema, raw);
  return parsed.success ? parsed.output : undefined;
}

/** If a policy's `targetRefs` or selectors cannot be parsed, they do not narrow it, so that it fails closed. */
export function toPolicy(raw: RawPolicy): RoutePolicy {
  const refs = v.safeParse(TARGET_REFS.schema, raw.spec?.targetRefs);
  return {
    ...toStored(raw),
    generation: raw.metadata?.generation ?? 0,
    targets: refs.success
      ? refs.output?.map((ref) => ({ namespace: ref.namespace, name: referenceOf(ref), port: ref.sectionName }))
      : undefined,
    selector: raw.spec?.targetRefs ? undefined : selectorIn(raw.spec?.selector),
    namespaceSelector: selectorIn(raw.spec?.namespaceSelector),
    spec: parseSpec(raw.spec),
    conditions: raw.status?.conditions ?? [],
    marks: marksIn(raw.status?.conditions),
  };
}
