import { type Activity, readActivity } from "../../caddy/activity.ts";
import { type Coverage, lastCoverage } from "../../kube/lease.ts";
import { READ } from "../../model/annotations.ts";
import { referenceOf } from "../../model/objects.ts";
import { firstOutside } from "../../plan/policy/hours.ts";
import { ADD_TOGETHER } from "../../plan/policy/status.ts";
import type { Result } from "../../plan/result.ts";
import type { SleepRule } from "../../plan/sleep.ts";
import { messageOf } from "../../runtime/errors.ts";
import { type Group, groupsOf, isAsleep, isStopped, isWatched } from "../../sleep/group.ts";
import { type Idleness, idlenessOf } from "../../sleep/idleness.ts";
import type { Context } from "../context.ts";
import type { ReplicaView, Snapshot } from "../snapshot.ts";

export interface SleepReport {
  state: "Asleep" | "Awake" | "KeptAwake" | "Reverted" | "NotChecked";
  detail: string;
  lastActivity?: string;
  /** It sleeps at the first ping after this time, unless there is more activity. */
  sleepsAt?: string;
  /** With `together`, the names of all that sleep with it, its own included. */
  group?: string[];
  awake?: string[];
  timeZone?: string;
  keptAwakeBy?: { cause: Idleness["keptAwakeBy"]["cause"] | "hours"; deployment?: string };
  warning?: string;
}

const timeOf = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+/, "");

export const activityOf = (replicas: readonly ReplicaView[]): ReturnType<typeof readActivity> =>
  replicas.length > 0 ? readActivity(replicas) : Promise.reject(new Error("There is no Caddy"));

/** Reports on each workload that has a sleep policy, judging it as the next idle check would. */
export async function sleepReports(
  { kube, home, settings }: Context,
  { replicas, results }: Snapshot,
): Promise<Map<Result, SleepReport>> {
  if (!settings.sleep) return new Map();
  const known = await Promise.all([activityOf(replicas), lastCoverage(kube, home)]).catch(messageOf);
  const reportsOn = (group: Group): Array<[Result, SleepReport]> => {
    const { rule, members } = group;
    if (!rule || !(rule.settings.together || members.some((one) => isWatched(one) || isAsleep(one)))) return [];
    const awake = typeof known === "string" ? notChecked(known) : awakeReport(group, rule, ...known);
    const about = {
      group: rule.settings.together ? members.map(({ workload }) => referenceOf(workload)).sort() : undefined,
      awake: rule.hours?.entries,
      timeZone: rule.hours?.clock.resolvedOptions().timeZone,
      warning: rule.needsTogether
        ? `RoutePolicy ${rule.policy} leaves awake what may be called through a Service. ${ADD_TOGETHER}.`
        : undefined,
    };
    return members
      .filter((member) => !isStopped(member))
      .map((member) => [member, { ...(isAsleep(member) ? ASLEEP : awake), ...about }]);
  };
  return new Map(groupsOf(results).flatMap(reportsOn));
}

const ASLEEP: SleepReport = { state: "Asleep", detail: "Asleep until its next request" };

const notChecked = (cause: string): SleepReport => ({ state: "NotChecked", detail: `Not checked: ${cause}` });

const BECAUSE = {
  activity: ["Awake", "if it stays idle"],
  "keep-awake": ["KeptAwake", `because of ${READ.keepAwake}`],
  "cannot-sleep": ["KeptAwake", "because a StatefulSet with a host may not sleep"],
  "selected-twice": ["KeptAwake", "because two installations select it"],
  "together-not-set": ["KeptAwake", "because others may call it through a Service"],
  hours: ["KeptAwake", "because of its awake hours"],
  reverted: ["Reverted", "because a controller keeps undoing its sleep"],
} as const;

function awakeReport(group: Group, { hours }: SleepRule, activity: Activity, last: Coverage | undefined): SleepReport {
  // Ignore the last check's replicas. Through a port-forward their names differ, so they would seem to be gone.
  const idleness = idlenessOf(group, activity, last && { ...last, replicas: [] });
  if (!idleness) {
    const hasHost = group.members.some(isWatched);
    return {
      state: "Awake",
      detail: hasHost
        ? "Its clock starts when a Pod is Ready"
        : "It stays awake, since its group has no host that could wake it",
    };
  }
  const due = Math.max(idleness.sleepsAt, activity.readAt);
  const outside = firstOutside(hours, due);
  const { member, cause } = idleness.keptAwakeBy;
  const keptAwakeBy: SleepReport["keptAwakeBy"] =
    outside > due ? { cause: "hours" } : { cause, deployment: referenceOf(member.workload) };
  const at = outside > due ? outside : idleness.sleepsAt;
  const [state, because] = BECAUSE[keptAwakeBy.cause];
  const [lastActivity, sleepsAt] = [timeOf(idleness.activeAt), Number.isFinite(at) ? timeOf(at) : undefined];
  const outlook = sleepsAt ? `It sleeps at the first ping after ${sleepsAt}` : "It stays awake";
  return {
    state,
    detail: `Last active at ${lastActivity}. ${outlook}, ${because}`,
    lastActivity,
    sleepsAt,
    keptAwakeBy,
  };
}
