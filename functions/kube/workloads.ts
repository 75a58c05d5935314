/**
 * Reads and writes both kinds of workload. What we store is in a Deployment's status conditions. The StatefulSet controller
 * erases conditions that are not its own, so there each is an annotation, which this file turns back into a condition.
 */
import type { V1Deployment, V1DeploymentCondition, V1StatefulSet } from "@kubernetes/client-node";
import * as v from "valibot";
import type { Workload, WorkloadKind } from "../model/objects.ts";
import type { KubeClient } from "./client.ts";
import { pathOf, RESOURCES } from "./resources.ts";

export type RawWorkload = V1Deployment | V1StatefulSet;
type Identity = Pick<Workload, "kind" | "namespace" | "name" | "uid">;

export const RESOURCE_OF = { Deployment: RESOURCES.deployments, StatefulSet: RESOURCES.statefulSets } as const;

export const pathToWorkload = ({ kind, namespace, name }: Identity): string =>
  pathOf(RESOURCE_OF[kind], namespace, name);

const OUR_CONDITION = /^(gitspace\.caddy\/(Sleeping|Activity|OwnerNotChecked)|[a-z0-9-]+\.gitspace\.caddy\/Managed)$/;
/** A tenant can write these annotations too, so their number and their length are limited. */
const MAX_CONDITIONS = 16;

const STORED_CONDITION = v.pipe(
  v.string(),
  v.maxLength(1_024),
  v.parseJson(),
  v.object({
    /** A copy of the object, or one restored from a backup, has another uid. It starts without conditions, as a Deployment does. */
    uid: v.string(),
    status: v.string(),
    message: v.string(),
    lastTransitionTime: v.pipe(v.string(), v.isoTimestamp(), v.toDate()),
  }),
);

/**
 * `isAsleep` in conditions.ts tells from changes of `Available` that someone has scaled a sleeper up and down again. A StatefulSet
 * has no such condition. With one that never changes, its zero replicas count as ours until we have seen it scaled up.
 */
const ALWAYS_AVAILABLE = { type: "Available", status: "True" };

/** The workload with our conditions in its status, and without the annotations that hold them. */
export function withConditions(kind: WorkloadKind, raw: RawWorkload): RawWorkload {
  if (kind === "Deployment") return raw;
  const { uid, annotations = {} } = raw.metadata ?? {};
  const entries = Object.entries(annotations);
  const conditions = entries.flatMap(([type, text]): V1DeploymentCondition[] => {
    const parsed = OUR_CONDITION.test(type) ? v.safeParse(STORED_CONDITION, text) : undefined;
    return parsed?.success && parsed.output.uid === uid ? [{ type, ...parsed.output }] : [];
  });
  const others = Object.fromEntries(entries.filter(([key]) => !OUR_CONDITION.test(key)));
  const status = { replicas: 0, conditions: [ALWAYS_AVAILABLE, ...conditions.slice(0, MAX_CONDITIONS)] };
  return { ...raw, metadata: { ...raw.metadata, annotations: others }, status } as RawWorkload;
}

/** Resolves to nothing when the workload is gone, also if another has its name now. */
export async function getWorkload(kube: KubeClient, workload: Identity): Promise<RawWorkload | undefined> {
  const raw = await kube.get<RawWorkload>(pathToWorkload(workload));
  return raw?.metadata?.uid === workload.uid ? withConditions(workload.kind, raw) : undefined;
}

export interface ConditionState {
  status: string;
  reason: string;
  message: string;
}

interface StatusPatch {
  /** By type. A condition without a state is removed. */
  conditions: Record<string, ConditionState | undefined>;
  annotations?: Record<string, string | null>;
  /** The patch fails unless the workload still has this version. */
  resourceVersion?: string;
}

/**
 * Patches through the `status` subresource, which bumps no generation and needs no right to change the workload. The uid keeps
 * the patch off a later workload of the same name. Resolves to the new resourceVersion.
 */
export function patchStatus(kube: KubeClient, workload: Identity, patch: StatusPatch): Promise<bigint> {
  const { kind, uid } = workload;
  const { annotations, resourceVersion } = patch;
  const lastTransitionTime = new Date().toISOString();
  const changes = Object.entries(patch.conditions);
  const send = (body: object): Promise<bigint> =>
    kube.patch(`${pathToWorkload(workload)}/status`, body, "strategic-merge-patch+json");

  if (kind === "StatefulSet") {
    const stored = changes.map(([type, state]) => [
      type,
      state ? JSON.stringify({ uid, ...state, lastTransitionTime }) : null,
    ]);
    return send({ metadata: { uid, resourceVersion, annotations: { ...annotations, ...Object.fromEntries(stored) } } });
  }
  const conditions = changes.map(([type, state]) =>
    state ? { type, ...state, lastTransitionTime } : { type, $patch: "delete" },
  );
  return send({
    metadata: { uid, resourceVersion, annotations },
    status: conditions.length > 0 ? { conditions } : undefined,
  });
}
