import { groupKeyOf } from "../plan/groups.ts";
import type { Result } from "../plan/result.ts";
import type { SleepRule } from "../plan/sleep.ts";
import { groupBy } from "../runtime/collections.ts";
import { memoizer } from "../runtime/memoize.ts";

/** Workloads that sleep and wake as one. Without `together`, each is a group by itself. */
export interface Group {
  /** Absent when no policy asks for sleep, and when that is not known. */
  rule: SleepRule | undefined;
  members: readonly Result[];
}

const ruleOf = ({ sleep }: Result): SleepRule | undefined => (sleep === "unknown" ? undefined : sleep);

const memoized = memoizer<Group>();

/** Groups the workloads that have a sleep policy or record. An unchanged group is the same object as last time. */
export function groupsOf(results: readonly Result[]): Group[] {
  const groups = groupBy(results, (result) => {
    const { workload, role, sleep } = result;
    if (role === "none" || workload.deleting || !(sleep ?? workload.sleep ?? workload.activity)) return [];
    return [groupKeyOf(result) ?? workload.uid];
  });
  return Array.from(groups.values(), (members) =>
    memoized(members[0], members, () => ({ rule: members.map(ruleOf).find(Boolean), members })),
  );
}

/** We have scaled it to zero, or have announced that we will. */
export const isAsleep = ({ workload }: Result): boolean => workload.sleep === "asleep";

/** Someone else has scaled it to zero, so its group ignores it. */
export const isStopped = (member: Result): boolean => member.workload.replicas === 0 && !isAsleep(member);

export const isReady = ({ pods }: Result): boolean => pods.some(({ ready }) => ready);

/** Whether Caddy records its activity, and would hold its requests and call the function to wake it. */
export const isWatched = ({ hosts }: Result): boolean => hosts.some(({ route }) => route?.config.sleep);
