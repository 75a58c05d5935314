import { type Activity, readActivity } from "../caddy/activity.ts";
import type { KubeClient } from "../kube/client.ts";
import { type Coverage, lastCoverage, recordCoverage } from "../kube/lease.ts";
import { keyOf } from "../model/objects.ts";
import type { Result } from "../plan/result.ts";
import type { RoutingLoop } from "../routing/loop.ts";
import { mapParallel } from "../runtime/concurrency.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import { decide, type Step } from "./decide.ts";
import { groupsOf } from "./group.ts";
import { extendCoverage, type Idleness, idlenessOf } from "./idleness.ts";
import type { Scaler } from "./scaler.ts";
import { recordActivity } from "./store.ts";

interface IdleCheckDependencies {
  kube: KubeClient;
  log: Log;
  scaler: Scaler;
  routing: Pick<RoutingLoop, "cache" | "syncAll">;
  /** The Lease's namespace. */
  home: string;
}

interface Reading {
  activity: Activity;
  groups: Array<{ idleness: Idleness | undefined; steps: Step[] }>;
}

const WORKERS = 8;
/** The Lease has room for this many. With more, it is not renewed, and every workload stays awake for longer. */
const MAX_UNRECORDED = 1_000;
/** How many go to sleep together. Each batch costs a write to Caddy, and its visitors are held until the batch is done. */
const BATCH_SIZE = 250;

/** Puts the idle groups to sleep. All that it knows comes from Caddy, the Lease and their status. */
export async function checkIdleness(dependencies: IdleCheckDependencies): Promise<void> {
  const { kube, home, scaler } = dependencies;
  const last = await lastCoverage(kube, home);
  const { activity, groups } = await look(last, dependencies);
  const unrecorded = await forEach(
    groups.flatMap(({ idleness }) => idleness?.records ?? []),
    dependencies,
    ({ member, record }) => recordActivity(kube, member.workload, record),
  );
  const coverage = { ...extendCoverage(last, activity), unrecorded };
  if (unrecorded.length <= MAX_UNRECORDED) await recordCoverage(kube, home, coverage);

  // An instance may have died between announcing a sleep and scaling down. We finish those sleeps, or call them off.
  const leftOver = groups.flatMap(({ steps }) => steps).filter(isSecondStep);
  await forEach(leftOver, dependencies, (step) => takeSecondStep(step, scaler));

  const batch: Step[] = [];
  for (const { steps } of groups) {
    batch.push(...steps.filter(({ action }) => action === "announce"));
    if (batch.length >= BATCH_SIZE) await putToSleep(batch.splice(0), coverage, dependencies);
  }
  if (batch.length > 0) await putToSleep(batch, coverage, dependencies);
}

/** Has every replica hold the current plan, and then reads their activity. Rejects when any is in doubt. */
async function look(last: Coverage | undefined, { routing }: IdleCheckDependencies): Promise<Reading> {
  const { results, replicas } = await routing.syncAll();
  const activity = await readActivity(replicas);
  const groups = groupsOf(results).map((group) => {
    const idleness = idlenessOf(group, activity, last);
    return { idleness, steps: decide(group, { on: "check", now: activity.readAt, idleness }) };
  });
  return { activity, groups };
}

/**
 * A request may arrive at any moment. So Caddy first holds new ones, which call the sleep off. Only what is still idle
 * after that is scaled down.
 */
async function putToSleep(due: Step[], coverage: Coverage, dependencies: IdleCheckDependencies): Promise<void> {
  const { routing, scaler } = dependencies;
  await forEach(due, dependencies, async (step) => {
    const { kind, namespace, name } = step.member.workload;
    const resourceVersion = await scaler.take(step);
    if (resourceVersion) await routing.cache.catchUp(kind, { namespace, name, resourceVersion });
  });
  const { groups } = await look(coverage, dependencies).catch(async (error) => {
    await forEach(due, dependencies, (step) => callOff(step, scaler));
    throw error;
  });
  const announced = new Set(due.map(({ member }) => member.workload.uid));
  const second = groups
    .flatMap(({ steps }) => steps)
    .filter((step) => isSecondStep(step) && announced.has(step.member.workload.uid));
  await forEach(second, dependencies, (step) => takeSecondStep(step, scaler));
}

const isSecondStep = ({ member: { workload } }: Step): boolean => workload.sleep === "asleep" && workload.replicas > 0;

const callOff = ({ member }: Step, scaler: Scaler): Promise<unknown> =>
  scaler.take({ member, action: "wake", why: "since its sleep was called off" });

const takeSecondStep = (step: Step, scaler: Scaler): Promise<unknown> =>
  scaler.take(step).catch((error) => callOff(step, scaler).then(() => Promise.reject(error)));

/** A workload that fails holds up no other. Resolves to the uids of those that failed. */
async function forEach<T extends { member: Result }>(
  items: readonly T[],
  { log }: IdleCheckDependencies,
  work: (item: T) => Promise<unknown>,
): Promise<string[]> {
  const failed: string[] = [];
  await mapParallel(items, WORKERS, (item) =>
    work(item).catch((error) => {
      log.warn({ deployment: keyOf(item.member.workload) }, messageOf(error));
      failed.push(item.member.workload.uid);
    }),
  );
  return failed;
}
