import * as v from "valibot";
import { VERSION, VERSION_KEY } from "../runtime/version.ts";
import { hasStatus, type KubeClient } from "./client.ts";
import { type HasMetadata, PART_OF } from "./objects.ts";
import { NAME, pathOf, RESOURCES } from "./resources.ts";

/** Creates the Lease if it is missing, as under Argo CD. Unlike a POST, an apply works with RBAC for one name. */
async function patchLease(kube: KubeClient, namespace: string, patch: object): Promise<void> {
  const path = pathOf(RESOURCES.leases, namespace, NAME);
  await kube.patch(path, patch).catch(async (error) => {
    if (!hasStatus(error, 404)) throw error;
    await kube.apply(path, {
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      metadata: { name: NAME, labels: PART_OF },
    });
    await kube.patch(path, patch);
  });
}

const WITH_VERSION = { metadata: { annotations: { [VERSION_KEY]: VERSION } } };

/** The function records its version when it starts and with each resync, so that `doctor` knows it at zero too. */
export async function recordVersion(kube: KubeClient, namespace: string): Promise<void> {
  if ((await lastVersion(kube, namespace)) !== VERSION) await patchLease(kube, namespace, WITH_VERSION);
}

export async function lastVersion(kube: KubeClient, namespace: string): Promise<string | undefined> {
  const lease = await kube.get<HasMetadata>(pathOf(RESOURCES.leases, namespace, NAME));
  return lease?.metadata?.annotations?.[VERSION_KEY];
}

/** A function at zero cannot be scraped, so a Lease keeps the time of the last successful full resync. */
export async function lastResync(kube: KubeClient, namespace: string): Promise<Date | undefined> {
  const lease = await kube.get<{ spec?: { renewTime?: string } }>(pathOf(RESOURCES.leases, namespace, NAME));
  return lease?.spec?.renewTime ? new Date(lease.spec.renewTime) : undefined;
}

/** Records a resync, unless the ping was sent before the last one on record and so is a replay. */
export async function recordResync(kube: KubeClient, namespace: string, sentAt: number | undefined): Promise<void> {
  const last = await lastResync(kube, namespace);
  if (last && sentAt !== undefined && last.getTime() >= sentAt) return;
  const renewTime = new Date().toISOString().replace("Z", "000Z");
  await patchLease(kube, namespace, { ...WITH_VERSION, spec: { renewTime } });
}

const COVERAGE = "gitspace.caddy/idle-check";
const coverageSchema = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    checkedAt: v.number(),
    replicas: v.array(v.string()),
    since: v.number(),
    lostAt: v.number(),
    unrecorded: v.optional(v.array(v.string())),
  }),
);

export async function lastCoverage(kube: KubeClient, namespace: string): Promise<Coverage | undefined> {
  const lease = await kube.get<HasMetadata>(pathOf(RESOURCES.leases, namespace, NAME));
  const parsed = v.safeParse(coverageSchema, lease?.metadata?.annotations?.[COVERAGE]);
  return parsed.success ? parsed.output : undefined;
}

export async function recordCoverage(kube: KubeClient, namespace: string, coverage: Coverage): Promise<void> {
  const annotations = { [COVERAGE]: JSON.stringify(coverage) };
  await patchLease(kube, namespace, { metadata: { annotations } });
}

/** What one idle check leaves in the Lease for the next. */
export interface Coverage {
  checkedAt: number;
  replicas: string[];
  /** All activity after this time is on record, in Caddy or in its workload's status. */
  since: number;
  /** When a check last found that a Caddy replica was gone, along with the activity that it had recorded. */
  lostAt: number;
  /** The uids of the workloads whose activity could not be copied to their status. They count as active at `checkedAt`. */
  unrecorded?: string[];
}
