/** The writes that put a workload to sleep and wake it. They read it afresh, and start over if it changes. */

import { hasStatus, type KubeClient } from "../kube/client.ts";
import {
  ACTIVITY,
  managersOfReplicas,
  SLEEPING,
  sleepRecordFor,
  sleepRecordIn,
  sleepStateOf,
} from "../kube/conditions.ts";
import { NAME } from "../kube/resources.ts";
import { type ConditionState, getWorkload, patchStatus, pathToWorkload, type RawWorkload } from "../kube/workloads.ts";
import { WRITTEN } from "../model/annotations.ts";
import type { Key, StoredActivity, Workload } from "../model/objects.ts";
import { delay, now } from "../runtime/time.ts";

const ATTEMPTS = 10;
const [OLD_POD_PATIENCE_MS, OLD_POD_POLL_MS] = [3_000, 250];

/** One scale-up may be a deploy, so we back off only after this many sleeps in a row were each undone this soon. */
const [TIMES_UNDONE, UNDONE_WITHIN_MS] = [3, 15 * 60_000];

/** Resolves to nothing when the workload is gone. */
async function withFresh<T>(
  kube: KubeClient,
  workload: Workload,
  act: (raw: RawWorkload, state: Pick<Workload, "sleep" | "slept">) => Promise<T | undefined>,
): Promise<T | undefined> {
  for (let attempt = 1; ; attempt++) {
    const raw = await getWorkload(kube, workload);
    if (!raw) return undefined;
    try {
      return await act(raw, sleepStateOf(raw));
    } catch (error) {
      if (!hasStatus(error, 409) || attempt === ATTEMPTS) throw error;
    }
  }
}

const precondition = ({ metadata }: RawWorkload): { resourceVersion?: string } => ({
  resourceVersion: metadata?.resourceVersion,
});

/** Uses a server-side apply, since only that records a field manager for a `replicas` of zero. */
const scale = (kube: KubeClient, workload: Workload, raw: RawWorkload, replicas: number): Promise<unknown> =>
  kube.apply(`${pathToWorkload(workload)}/scale`, {
    apiVersion: "autoscaling/v1",
    kind: "Scale",
    metadata: { name: workload.name, ...precondition(raw) },
    spec: { replicas },
  });

/** Also keeps the replicas in an annotation while it sleeps, since a backup keeps annotations but not conditions. */
function setSleeping(kube: KubeClient, workload: Workload, raw: RawWorkload, state?: ConditionState): Promise<bigint> {
  const annotations = { [WRITTEN.sleepingReplicas]: state?.status === "True" ? String(raw.spec?.replicas) : null };
  return patchStatus(kube, workload, { ...precondition(raw), annotations, conditions: { [SLEEPING]: state } });
}

/** Writes the activity record, or removes it if there is no `record`. */
export const recordActivity = (kube: KubeClient, workload: Workload, record?: StoredActivity): Promise<bigint> =>
  patchStatus(kube, workload, {
    conditions: { [ACTIVITY]: record && { status: "True", reason: "Watched", message: JSON.stringify(record) } },
  });

/** The first step of a sleep, which has Caddy hold new requests. Resolves to the version that has the record. */
export const announceSleep = (
  kube: KubeClient,
  workload: Workload,
  group: Key | undefined,
): Promise<bigint | undefined> =>
  withFresh(kube, workload, async (raw, { sleep }) => {
    if (sleep || raw.spec?.replicas === 0) return undefined;
    const message = JSON.stringify({ ...sleepRecordFor(raw), group });
    return setSleeping(kube, workload, raw, { status: "True", reason: "Idle", message });
  });

/** The second step of a sleep, skipped if a visitor has cancelled the announced one. Resolves to whether it scaled. */
export const scaleDown = (kube: KubeClient, workload: Workload): Promise<boolean | undefined> =>
  withFresh(kube, workload, async (raw, { sleep, slept }) => {
    if (sleep !== "asleep" || slept?.at !== workload.slept?.at || raw.spec?.replicas === 0) return false;
    if (sleepRecordIn(raw)?.availableSince === undefined) await scale(kube, workload, raw, 0);
    else await kube.patch(`${pathToWorkload(workload)}/scale`, { metadata: precondition(raw), spec: { replicas: 0 } });
    return true;
  });

/**
 * Ends a sleep of ours at whichever step it is. Resolves to the replicas that it restored, if it had to.
 *
 * Just after the scale-down, the old Pod is still Ready, and its controller may delete it even after a scale-up. A held request
 * would go to that Pod, or to whichever gets its address. So we first wait a little for it to go.
 */
export async function wake(kube: KubeClient, workload: Workload): Promise<number | undefined> {
  const deadline = now() + OLD_POD_PATIENCE_MS;
  for (;;) {
    const outcome = await withFresh(kube, workload, async (raw, { sleep, slept }) => {
      if (!slept || sleep === "superseded") return undefined;
      if (raw.spec?.replicas !== 0) return void (await setSleeping(kube, workload, raw));
      if (raw.status?.readyReplicas && now() < deadline) return "too soon";
      await scale(kube, workload, raw, slept.replicas);
      return slept.replicas;
    });
    if (outcome !== "too soon") return outcome;
    await delay(OLD_POD_POLL_MS);
  }
}

/** Removes the record of a finished sleep. If we now back off, resolves to the field manager that keeps undoing it. */
export const settle = (kube: KubeClient, workload: Workload): Promise<string | undefined> =>
  withFresh(kube, workload, async (raw, { sleep, slept }) => {
    if (sleep !== "superseded") return undefined;
    const undoer = Date.now() < Number(slept?.at) + UNDONE_WITHIN_MS ? undoerOf(raw) : undefined;
    if (!undoer) return void (await setSleeping(kube, workload, raw));
    const undone = (sleepRecordIn(raw)?.undone ?? 0) + 1;
    const state: ConditionState =
      undone < TIMES_UNDONE
        ? { status: "Unknown", reason: "Undone", message: JSON.stringify({ undone }) }
        : { status: "False", reason: "Reverted", message: `${undoer} put the replicas back.` };
    await setSleeping(kube, workload, raw, state);
    return state.status === "False" ? undoer : undefined;
  });

/** The field manager, other than us, that has scaled the workload up again since we scaled it to zero. */
function undoerOf(raw: RawWorkload): string | undefined {
  const { replicas, generation } = sleepRecordFor(raw);
  const managers = managersOfReplicas(raw);
  const wasDown = generation > Number(sleepRecordIn(raw)?.generation) + 1;
  return wasDown && replicas > 0 && !managers.includes(NAME) ? managers[0] : undefined;
}

export const forgetSleep = (kube: KubeClient, workload: Workload): Promise<unknown> =>
  withFresh(kube, workload, async (raw) => {
    await setSleeping(kube, workload, raw);
    return recordActivity(kube, workload);
  });
