/** Writes what users see in Kubernetes: status annotations, conditions and Events. */

import { isDeepStrictEqual } from "node:util";
import { WRITTEN } from "../model/annotations.ts";
import type { Mark, Workload } from "../model/objects.ts";
import { REASONS, type Refusal } from "../model/reasons.ts";
import { markOf } from "../plan/installations.ts";
import type { PolicyCondition, RoutePolicy } from "../plan/policy/policy.ts";
import type { PolicyStatus } from "../plan/policy/status.ts";
import { liveRoute, type Result, refusalsOf, uncheckedHostsOf } from "../plan/result.ts";
import { sha256 } from "../runtime/hash.ts";
import { hasStatus, type KubeClient } from "./client.ts";
import { markState, markType } from "./conditions.ts";
import { OWNER_NOT_CHECKED } from "./objects.ts";
import { NAME, pathOf, RESOURCES } from "./resources.ts";
import { type ConditionState, patchStatus } from "./workloads.ts";

/** What a workload's annotations should say. */
interface RouteStatus {
  url?: string;
  id?: string;
  refusal?: Refusal;
  /** Some host is closed because no policy checks the owner. */
  isUnchecked?: boolean;
}

/** All that one installation wants on a workload. */
export interface Status {
  installation: string;
  /** Whether our mark should say that we manage the workload. Absent if it should have no mark of ours. */
  manages?: boolean;
  /** Absent when the annotations are not ours to write. */
  route?: RouteStatus;
}

export interface Writer {
  installation: string;
  addsMarks: boolean;
}

const mayMark = ({ installation, addsMarks }: Writer, marks: readonly Mark[]): boolean =>
  addsMarks || markOf(installation, marks) !== undefined;

export function statusOf(result: Result, writer: Writer): Status {
  const { role, workload } = result;
  // A former manager keeps its mark until its sleep records are removed, or nobody would wake the workload.
  const manages = {
    manager: true,
    second: false,
    former: (workload.sleep ?? workload.activity) && true,
    none: undefined,
  };
  return {
    installation: writer.installation,
    manages: mayMark(writer, workload.marks) ? manages[role] : undefined,
    route: role === "manager" ? routeStatusOf(result) : role === "former" ? {} : undefined,
  };
}

function routeStatusOf(result: Result): RouteStatus {
  const [refusal] = refusalsOf(result);
  // Keep a published URL in the annotations while Caddy holds its requests, since it still works for visitors.
  const main = result.hosts[0]?.route;
  const { sleep, annotations } = result.workload;
  const isHeld = main?.config.answer === "hold" && (sleep === "asleep" || main.host === annotations[WRITTEN.url]);
  const live = isHeld ? main : liveRoute(result);
  return { url: live?.host, id: live?.id, refusal, isUnchecked: uncheckedHostsOf(result).length > 0 };
}

function annotationsFor({ annotations }: Workload, { url, id, refusal }: RouteStatus): Record<string, string | null> {
  const moved = annotations[WRITTEN.url] !== url || annotations[WRITTEN.id] !== id;
  const kept = annotations[WRITTEN.syncedAt];
  const syncedAt = moved || (url && !kept) ? new Date().toISOString() : kept;
  return {
    [WRITTEN.url]: url ?? null,
    [WRITTEN.id]: id ?? null,
    [WRITTEN.reason]: refusal?.reason ?? null,
    [WRITTEN.syncedAt]: ((url || refusal) && syncedAt) || null,
  };
}

export const annotationsAreCurrent = (workload: Workload, { route }: Status): boolean =>
  Object.entries(route ? annotationsFor(workload, route) : {}).every(
    ([key, value]) => (workload.annotations[key] ?? null) === value,
  );

const UNCHECKED = {
  status: "True",
  reason: "OwnerNotChecked",
  message: "It has an owner or a share that no RoutePolicy checks, so it answers 503.",
};

/** Those of our conditions that must change, by type. */
function conditionChanges(
  workload: Workload,
  { installation, manages, route }: Status,
): Record<string, ConditionState | undefined> {
  const changes: Record<string, ConditionState | undefined> = {};
  if (markOf(installation, workload.marks)?.manages !== manages)
    changes[markType(installation)] = manages === undefined ? undefined : markState(manages);
  if (route && Boolean(route.isUnchecked) !== workload.reportedUnchecked)
    changes[OWNER_NOT_CHECKED] = route.isUnchecked ? UNCHECKED : undefined;
  return changes;
}

export const statusIsCurrent = (workload: Workload, status: Status): boolean =>
  annotationsAreCurrent(workload, status) && Object.keys(conditionChanges(workload, status)).length === 0;

export async function writeStatus(kube: KubeClient, workload: Workload, status: Status): Promise<void> {
  const annotations = status.route && annotationsFor(workload, status.route);
  await patchStatus(kube, workload, { annotations, conditions: conditionChanges(workload, status) });
}

export interface KubeEvent {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

/** The Event's name follows from its text, so that a retry or a second instance does not repeat it. */
export async function recordEvent(
  kube: KubeClient,
  { kind, namespace, name, uid }: Workload,
  event: KubeEvent,
): Promise<void> {
  const digest = sha256(`${uid} ${event.reason} ${event.message}`, "hex");
  const timestamp = new Date().toISOString();
  try {
    await kube.create(pathOf(RESOURCES.events, namespace), {
      metadata: { name: `${NAME}-${digest.slice(0, 20)}` },
      involvedObject: { apiVersion: "apps/v1", kind, namespace, name, uid },
      ...event,
      source: { component: NAME },
      firstTimestamp: timestamp,
      lastTimestamp: timestamp,
      count: 1,
    });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
  }
}

export const warningFor = ({ reason, message }: Refusal): KubeEvent => ({
  type: "Warning",
  reason,
  message: `${message} ${REASONS[reason].fix}`,
});

/** A policy's conditions are replaced as one list, so if two installations mark it at once, the later one wins. */
export function policyConditionsOf({ source, role, conditions }: PolicyStatus, writer: Writer): PolicyCondition[] {
  if (role !== "manager") return [];
  const mark = { type: markType(writer.installation), ...markState(true) };
  return mayMark(writer, source.marks)
    ? [...conditions, { ...mark, observedGeneration: source.generation }]
    : conditions;
}

export const policyStatusIsCurrent = (source: RoutePolicy, conditions: readonly PolicyCondition[]): boolean =>
  isDeepStrictEqual(
    conditions,
    source.conditions.map(({ lastTransitionTime: _, ...condition }) => condition),
  );

export async function writePolicyStatus(
  kube: KubeClient,
  source: RoutePolicy,
  conditions: readonly PolicyCondition[],
): Promise<void> {
  const { namespace, name, uid } = source;
  const dated = conditions.map((condition) => {
    const stored = source.conditions.find(({ type, status }) => type === condition.type && status === condition.status);
    return { ...condition, lastTransitionTime: stored?.lastTransitionTime ?? new Date().toISOString() };
  });
  await kube.patch(`${pathOf(RESOURCES.policies, namespace, name)}/status`, {
    metadata: { uid },
    status: { conditions: dated },
  });
}
