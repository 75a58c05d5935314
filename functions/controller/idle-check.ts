import type { ClusterCache } from "../kube/cache.ts";
import type { KubeClient } from "../kube/client.ts";
import { lastCoverage, recordCoverage } from "../kube/lease.ts";
import { announceSleep, recordActivity } from "../kube/sleep.ts";
import { type Activity, type Coverage, extendCoverage, idlenessOf } from "../plan/idleness.ts";
import { type Deployment, keyOf } from "../plan/model.ts";
import type { Result } from "../plan/result.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import { mapParallel } from "../runtime/parallel.ts";
import type { Scaler } from "./scaler.ts";

export interface IdleCheckDependencies {
  kube: KubeClient;
  log: Log;
  cache: ClusterCache;
  scaler: Scaler;
  /** The Lease's namespace. */
  home: string;
  /** Has every replica hold the current plan, and then reads their activity. Rejects when any is in doubt. */
  look(): Promise<{ results: readonly Result[]; activity: Activity }>;
}

const WORKERS = 8;
/** Each batch costs a reload, and its visitors wait while it lasts. */
const BATCH_SIZE = 250;

/** Puts the idle Deployments to sleep. All that it knows comes from Caddy, the Lease and their status. */
export async function checkIdleness(dependencies: IdleCheckDependencies): Promise<void> {
  const { kube, home, look } = dependencies;
  const last = await lastCoverage(kube, home);
  const { results, activity } = await look();
  const judged = results.map((result) => ({ ...result, ...idlenessOf(result, activity, last) }));

  const unrecorded = judged.filter(({ record }) => record);
  const allRecorded = await forEach(unrecorded, dependencies, ({ deployment, record }) =>
    recordActivity(kube, deployment, record),
  );
  const coverage = extendCoverage(last, activity);
  if (allRecorded) await recordCoverage(kube, home, coverage);

  // One that is still running though asleep was left so by an instance that died between the two steps.
  const due = judged.filter(
    ({ deployment, sleepsAt = Number.POSITIVE_INFINITY }) =>
      deployment.replicas > 0 && (sleepsAt <= activity.readAt || deployment.sleep === "asleep"),
  );
  for (let start = 0; start < due.length; start += BATCH_SIZE) {
    await putToSleep(due.slice(start, start + BATCH_SIZE), coverage, dependencies);
  }
}

/**
 * A request may arrive at any moment. So Caddy first holds new ones, which call the sleep off. Only what is still idle
 * after that is scaled down.
 */
async function putToSleep(
  due: readonly Result[],
  coverage: Coverage,
  dependencies: IdleCheckDependencies,
): Promise<void> {
  const { kube, cache, scaler, look } = dependencies;
  const announced = new Set(due.map(({ deployment }) => deployment.uid));
  await forEach(due, dependencies, async ({ deployment }) => {
    const { namespace, name } = deployment;
    const resourceVersion = await announceSleep(kube, deployment);
    if (resourceVersion) await cache.catchUp("Deployment", { namespace, name, resourceVersion });
  });

  const callOff = ({ deployment }: { deployment: Deployment }): Promise<void> =>
    scaler.wake(deployment, "since it is in use");
  const { results, activity } = await look().catch(async (error) => {
    await forEach(due, dependencies, callOff);
    throw error;
  });
  const held = results.filter(({ deployment }) => announced.has(deployment.uid) && deployment.replicas > 0);
  await forEach(held, dependencies, (result) => {
    const idleness = idlenessOf(result, activity, coverage);
    const isIdle = idleness && idleness.sleepsAt <= activity.readAt && result.deployment.sleep === "asleep";
    return isIdle
      ? scaler
          .sleep(result.deployment, idleness.activeAt)
          .catch((error) => callOff(result).then(() => Promise.reject(error)))
      : callOff(result);
  });
}

/** A Deployment that fails holds up no other. Resolves to whether none did. */
async function forEach<T extends { deployment: Deployment }>(
  items: readonly T[],
  { log }: IdleCheckDependencies,
  work: (item: T) => Promise<unknown>,
): Promise<boolean> {
  const done = await mapParallel(items, WORKERS, (item) =>
    work(item).then(
      () => true,
      (error) => void log.warn({ deployment: keyOf(item.deployment) }, messageOf(error)),
    ),
  );
  return done.every(Boolean);
}
