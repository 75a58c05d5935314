import { WRITTEN } from "../plan/annotations.ts";
import type { Labels, Stored } from "../plan/model.ts";
import type { Verdict } from "../plan/plan.ts";
import { acceptanceOf, type JudgedPolicy } from "../plan/policy.ts";
import { REASONS, type Refusal } from "../plan/reasons.ts";
import { hasStatus, type KubeApi, pathOf, RESOURCES } from "./api.ts";
import type { HasMetadata } from "./objects.ts";

/** What a Deployment's annotations should say. */
export interface Status {
  url?: string;
  id?: string;
  refusal?: Refusal;
}

/** A Deployment that is not ours to route carries none of our annotations. */
export function statusOf({ live, refusals: [refusal] }: Verdict): Status {
  const foreign = refusal?.reason === "NotSelected" || refusal?.reason === "Infrastructure";
  return foreign ? {} : { url: live?.host, id: live?.id, refusal };
}

type Patch = Record<string, string | null>;

/** Nothing when the annotations already agree. */
export function annotationPatch(current: Labels, { url, id, refusal }: Status): Patch | undefined {
  const moved = current[WRITTEN.url] !== url || current[WRITTEN.id] !== id;
  const syncedAt = moved || (url && !current[WRITTEN.syncedAt]) ? new Date().toISOString() : current[WRITTEN.syncedAt];
  const wanted = {
    [WRITTEN.url]: url,
    [WRITTEN.id]: id,
    [WRITTEN.reason]: refusal?.reason,
    [WRITTEN.syncedAt]: url || refusal ? syncedAt : undefined,
  };
  const changed = Object.entries(wanted).filter(([key, value]) => current[key] !== value);
  return changed.length > 0 ? Object.fromEntries(changed.map(([key, value]) => [key, value ?? null])) : undefined;
}

const CONFLICT_ATTEMPTS = 5;

/**
 * Patches through `deployments/status`, which bumps no generation and needs no right to change the workload.
 * Resolves to the patch that was written, if any.
 */
export async function writeStatus(api: KubeApi, deployment: Stored, status: Status): Promise<Patch | undefined> {
  const path = pathOf(RESOURCES.deployments, deployment.namespace, deployment.name);
  for (let attempt = 1; ; attempt++) {
    // The Deployment controller has often written since the pass, and a conflict costs far more than this read.
    const { metadata } = (await api.get<HasMetadata>(path, { metadataOnly: true })) ?? {};
    if (metadata?.uid !== deployment.uid) return undefined;
    const annotations = annotationPatch(metadata.annotations ?? {}, status);
    if (!annotations) return undefined;
    try {
      await api.patch(`${path}/status`, { metadata: { resourceVersion: metadata.resourceVersion, annotations } });
      return annotations;
    } catch (error) {
      if (!hasStatus(error, 404, 409) || attempt === CONFLICT_ATTEMPTS) throw error;
    }
  }
}

export async function reportMistake(
  api: KubeApi,
  { namespace, name, uid }: Stored,
  { reason, message }: Refusal,
): Promise<void> {
  const now = new Date().toISOString();
  await api.create(pathOf(RESOURCES.events, namespace), {
    metadata: { generateName: "caddy-router-" },
    involvedObject: { apiVersion: "apps/v1", kind: "Deployment", namespace, name, uid },
    type: "Warning",
    reason,
    message: `${message} ${REASONS[reason].fix}`,
    source: { component: "caddy-router" },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  });
}

export function acceptanceIsCurrent(policy: JudgedPolicy): boolean {
  const stored: Record<string, unknown> = { ...policy.source.accepted };
  return Object.entries(acceptanceOf(policy)).every(([field, value]) => stored[field] === value);
}

export async function writeAcceptance(api: KubeApi, policy: JudgedPolicy): Promise<void> {
  const { namespace, name, version, accepted } = policy.source;
  const condition = acceptanceOf(policy);
  const lastTransitionTime =
    accepted?.status === condition.status ? accepted.lastTransitionTime : new Date().toISOString();
  try {
    await api.patch(`${pathOf(RESOURCES.policies, namespace, name)}/status`, {
      metadata: { resourceVersion: version },
      status: { conditions: [{ type: "Accepted", ...condition, lastTransitionTime }] },
    });
  } catch (error) {
    // The policy has changed or gone since it was read, and that has its own event.
    if (!hasStatus(error, 404, 409)) throw error;
  }
}
