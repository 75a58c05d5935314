/** Works out from Caddy's activity when a group may sleep. */

import { type Activity, NO_TRAFFIC, type Traffic } from "../caddy/activity.ts";
import type { Coverage } from "../kube/lease.ts";
import type { StoredActivity } from "../model/objects.ts";
import { mayWrite } from "../plan/installations.ts";
import type { Result } from "../plan/result.ts";
import { keptAwakeUntil } from "../plan/sleep.ts";
import { cannotSleep } from "../plan/statefulsets.ts";
import { type Group, isReady, isStopped, isWatched } from "./group.ts";

/** Caddy forgets activity after an hour, so activity older than this is copied to the workload's status. */
const COPY_AFTER_MS = 25 * 60_000;

export function extendCoverage(last: Coverage | undefined, { readAt, replicas, since }: Activity): Coverage {
  const isUnbroken = last !== undefined && since <= last.checkedAt - COPY_AFTER_MS;
  const hasLost = last?.replicas.some((name) => !replicas.includes(name));
  return {
    checkedAt: readAt,
    replicas,
    since: isUnbroken ? Math.min(last.since, since) : since,
    lostAt: hasLost ? readAt : (last?.lostAt ?? 0),
  };
}

/** Why a group may not sleep any sooner. */
type Cause = "activity" | "keep-awake" | "cannot-sleep" | "reverted" | "selected-twice" | "together-not-set";

export interface Idleness {
  /** The last activity that is known of, or else when a Pod started or the policy began. */
  activeAt: number;
  /** When it may sleep, ignoring its awake hours. Infinity if it is kept awake indefinitely. */
  sleepsAt: number;
  keptAwakeBy: { member: Result; cause: Cause };
  /** The sleep cuts WebSockets or streams that were in use, because `maxAwake` has passed. */
  cutsSockets: boolean;
  /** The activity to write to the members' status, so that a later check comes to the same result. */
  records: Array<{ member: Result; record: StoredActivity }>;
}

/** Whether its status has a usable activity record. One made under another cluster IP is not, so its clock restarts. */
export const hasClock = (member: Result): boolean =>
  member.workload.activity !== undefined && (!isReady(member) || member.via === member.workload.activity.via);

function trafficAt(addresses: readonly string[], activity: Activity): Traffic {
  const all = addresses.map((address) => activity.traffic.get(address) ?? NO_TRAFFIC);
  return {
    requestAt: Math.max(...all.map(({ requestAt }) => requestAt)),
    streamBeganAt: Math.max(...all.map(({ streamBeganAt }) => streamBeganAt)),
    hasStream: all.some(({ hasStream }) => hasStream),
  };
}

interface Use {
  member: Result;
  requestAt: number;
  streamAt: number;
  record?: StoredActivity;
}

function useOf(member: Result, activity: Activity, last: Coverage | undefined): Use {
  const { workload, pods } = member;
  const now = activity.readAt;
  // A crashing worker turns Ready at each restart, so turning Ready counts as activity only for a member with a host.
  const starts = pods.map(({ createdAt, readyAt }) => (isWatched(member) && readyAt) || createdAt);
  const startedAt = Math.max(workload.createdAt, ...starts);
  const stored = hasClock(member) ? workload.activity : undefined;
  if (!stored) return { member, requestAt: isWatched(member) ? now : startedAt, streamAt: 0 };
  const traffic = trafficAt([...pods.map(({ address }) => address), stored.via ?? ""], activity);
  const unrecordedAt = last?.unrecorded?.includes(workload.uid) ? last.checkedAt : 0;

  // A stream counts until the check that finds it gone.
  const streamHasEnded = !traffic.hasStream && (stored.streaming || traffic.streamBeganAt > stored.streamAt);
  const seen: StoredActivity = {
    requestAt: Math.max(stored.requestAt, traffic.requestAt, unrecordedAt),
    streamAt: streamHasEnded ? now : stored.streamAt,
    streaming: traffic.hasStream,
    via: stored.via,
  };
  const isFading = seen.requestAt > stored.requestAt && seen.requestAt < now - COPY_AFTER_MS;
  const mustRecord =
    streamHasEnded || seen.streaming !== stored.streaming || isFading || unrecordedAt > stored.requestAt;
  return {
    member,
    requestAt: Math.max(seen.requestAt, startedAt),
    streamAt: traffic.hasStream ? now : seen.streamAt,
    record: mustRecord ? seen : undefined,
  };
}

const latest = <T>(items: readonly T[], timeOf: (item: T) => number): T =>
  items.reduce((best, item) => (timeOf(item) > timeOf(best) ? item : best));

/** When a group may sleep. Nothing for one that has no rule, no host that could wake it, or no Ready Pod. */
export function idlenessOf(group: Group, activity: Activity, last: Coverage | undefined): Idleness | undefined {
  const members = group.members.filter((member) => !isStopped(member));
  if (!group.rule || !members.some(isWatched) || !members.some(isReady)) return undefined;
  const { after, maxAwake = Number.POSITIVE_INFINITY } = group.rule.settings;
  const uses = members.map((member) => useOf(member, activity, last));
  const busiest = latest(uses, ({ requestAt, streamAt }) => Math.max(requestAt, streamAt));

  const { since, lostAt } = extendCoverage(last, activity);
  const quietFrom = Math.max(since, lostAt, ...uses.map(({ requestAt }) => requestAt));
  const closedLongEnoughAt = Math.max(...uses.map(({ streamAt }) => streamAt)) + after * 1000;
  const idleAt = Math.max(quietFrom + after * 1000, Math.min(closedLongEnoughAt, quietFrom + maxAwake * 1000));
  const { until, ...keptAwakeBy } = latest<Idleness["keptAwakeBy"] & { until: number }>(
    [
      { member: busiest.member, cause: "activity", until: idleAt },
      {
        member: busiest.member,
        cause: "together-not-set",
        until: group.rule.needsTogether ? Number.POSITIVE_INFINITY : 0,
      },
      ...members.flatMap((member) => [
        { member, cause: "keep-awake", until: keptAwakeUntil(member.workload) } as const,
        { member, cause: "cannot-sleep", until: cannotSleep(member.workload) ? Number.POSITIVE_INFINITY : 0 } as const,
        { member, cause: "reverted", until: member.workload.backOffUntil ?? 0 } as const,
        // The other installation's visitors are not in our Caddy's activity.
        { member, cause: "selected-twice", until: member.rivals.length > 0 ? Number.POSITIVE_INFINITY : 0 } as const,
      ]),
    ],
    (one) => one.until,
  );
  return {
    activeAt: Math.min(activity.readAt, Math.max(busiest.requestAt, busiest.streamAt)),
    sleepsAt: until,
    keptAwakeBy,
    cutsSockets: closedLongEnoughAt > Math.max(until, activity.readAt),
    records: uses.flatMap(({ member, record }) => (record && mayWrite(member.role) ? { member, record } : [])),
  };
}
