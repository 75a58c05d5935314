import { type HasMetadata, presumedDeployment } from "../cluster/objects.ts";
import type { Labels } from "../plan/model.ts";
import { type CloudEvent, isRecord } from "./cloudevent.ts";

/** What an ApiServerSource event says of its object. Nothing in an event is trusted to have the right shape. */
export interface Subject {
  kind: string;
  /** The API group, if the event tells. */
  group: string | undefined;
  namespace: string;
  name: string;
  /** Absent in Reference mode. */
  details?: {
    version: string;
    labels: Labels;
    address: string;
    /** `false` for a Pod that no ReplicaSet controls; absent when its ReplicaSet's name does not tell. */
    deployment: string | false | undefined;
  };
}

const record = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});
const text = (...values: unknown[]): string => values.find((value): value is string => typeof value === "string") ?? "";

/** The body alone is enough, since func invoke may set no extensions. */
export function subjectOf({ data, attributes }: CloudEvent): Subject {
  const body = record(data);
  const metadata = record(body.metadata);
  const apiVersion = text(body.apiVersion, attributes.apiversion);
  return {
    kind: text(body.kind, attributes.kind),
    group: apiVersion ? apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/"))) : undefined,
    namespace: text(metadata.namespace, body.namespace, attributes.namespace),
    name: text(metadata.name, body.name, attributes.name),
    details: metadata.uid || metadata.ownerReferences ? detailsOf(metadata, record(body.status)) : undefined,
  };
}

function detailsOf(metadata: Record<string, unknown>, status: Record<string, unknown>): Subject["details"] {
  const labels = Object.fromEntries(Object.entries(record(metadata.labels)).map(([key, value]) => [key, text(value)]));
  const ownerReferences = (Array.isArray(metadata.ownerReferences) ? metadata.ownerReferences : [])
    .map(record)
    .filter(({ kind }) => kind === "ReplicaSet")
    .map(({ name }) => ({ apiVersion: "apps/v1", kind: "ReplicaSet", name: text(name), uid: "", controller: true }));
  const pod: HasMetadata = { metadata: { labels, ownerReferences } };
  return {
    labels,
    version: text(metadata.resourceVersion),
    address: text(status.podIP),
    deployment: ownerReferences.length > 0 && presumedDeployment(pod),
  };
}
