import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { WRITTEN } from "../plan/annotations.ts";
import type { Deployment, Stored } from "../plan/model.ts";
import type { PolicyStatus } from "../plan/policy/status.ts";
import { REASONS, type Refusal } from "../plan/reasons.ts";
import { liveRoute, type Result, refusalsOf } from "../plan/result.ts";
import { hasStatus, type KubeClient } from "./client.ts";
import { NAME, pathOf, RESOURCES } from "./resources.ts";

/** What a Deployment's annotations should say. */
export interface Status {
  url?: string;
  id?: string;
  refusal?: Refusal;
}

/** A Deployment that is not ours to route carries none of our annotations. */
export function statusOf(result: Result): Status {
  const [refusal] = refusalsOf(result);
  if (refusal?.reason === "NotSelected" || refusal?.reason === "Infrastructure") return {};
  // A URL that has worked goes on working while its requests are held.
  const main = result.hosts[0]?.route;
  const { sleep, annotations } = result.deployment;
  const isHeld = main?.config.answer === "hold" && (sleep === "asleep" || main.host === annotations[WRITTEN.url]);
  const live = isHeld ? main : liveRoute(result);
  return { url: live?.host, id: live?.id, refusal };
}

function annotationsFor({ annotations }: Deployment, { url, id, refusal }: Status): Record<string, string | null> {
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

export const statusIsCurrent = (deployment: Deployment, status: Status): boolean =>
  Object.entries(annotationsFor(deployment, status)).every(
    ([key, value]) => (deployment.annotations[key] ?? null) === value,
  );

/**
 * Patches through `deployments/status`, which bumps no generation and needs no right to change the workload.
 * The uid keeps the patch off a later Deployment of the same name.
 */
export async function writeStatus(kube: KubeClient, deployment: Deployment, status: Status): Promise<void> {
  const { namespace, name, uid } = deployment;
  const metadata = { uid, annotations: annotationsFor(deployment, status) };
  await kube.patch(`${pathOf(RESOURCES.deployments, namespace, name)}/status`, { metadata });
}

export interface KubeEvent {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

/** The Event's name follows from its text, so that a retry or a second instance does not repeat it. */
export async function recordEvent(kube: KubeClient, { namespace, name, uid }: Stored, event: KubeEvent): Promise<void> {
  const digest = createHash("sha256").update(`${uid} ${event.reason} ${event.message}`).digest("hex");
  const timestamp = new Date().toISOString();
  try {
    await kube.create(pathOf(RESOURCES.events, namespace), {
      metadata: { name: `${NAME}-${digest.slice(0, 20)}` },
      involvedObject: { apiVersion: "apps/v1", kind: "Deployment", namespace, name, uid },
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

export const policyStatusIsCurrent = ({ source, conditions }: PolicyStatus): boolean =>
  isDeepStrictEqual(
    conditions,
    source.conditions.map(({ lastTransitionTime: _, ...condition }) => condition),
  );

export async function writePolicyStatus(kube: KubeClient, { source, conditions }: PolicyStatus): Promise<void> {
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
