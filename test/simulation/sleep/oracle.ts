// What sleep promises, judged from what people and visitors did. Nothing here comes from the function's code.
import type { ScalingCluster } from "./cluster.ts";

export const AFTER_MS = 60_000;
/** Long enough for every watch to recover, for a group to turn idle, and for some pings to find it so. */
export const REST_MS = 240_000;
/** No write can be conditional on another object or on the time, so a sleep that is under way may miss what is this new. */
const NOTICE_MS = 30_000;

export interface Member {
  key: string;
  /** Absent if it opts out of routing. */
  host?: string;
  /** What a person last asked for. */
  replicas: number;
  /** When a person last added or scaled it. */
  changedAt: number;
  usedAt: number;
}

export interface Group {
  members: Member[];
  /** Each time in which hours or `keep-awake` keep it awake. */
  awake: Array<{ from: number; until: number; by?: Member }>;
}

export const running = ({ members }: Group) => members.filter(({ replicas }) => replicas > 0);

/** The times that keep it awake at some moment of the last `ms`. */
const keptWithin = ({ awake }: Group, ms: number) =>
  awake.filter(({ from, until }) => from < Date.now() && until > Date.now() - ms);

/** A member that a person has stopped counts for nothing. */
const mustBeAwake = (group: Group) =>
  keptWithin(group, 0).some(
    ({ from, by }) => by?.replicas !== 0 && Math.max(from, by?.changedAt ?? 0) < Date.now() - NOTICE_MS,
  );

/** Why the function must not give this member of the group so many replicas now. */
export function wrongScale(group: Group, { key, replicas: own }: Member, replicas: number) {
  const now = Date.now();
  if (replicas > 0) return replicas !== own && `${key} was woken to ${replicas}, though a person had asked for ${own}`;
  const used = running(group).find(({ usedAt, changedAt }) => usedAt > now - AFTER_MS && changedAt < now - NOTICE_MS);
  if (used) return `${key} was put to sleep ${Math.round(now - used.usedAt)} ms after ${used.key} was in use`;
  return mustBeAwake(group) && `${key} was put to sleep while its group was to be kept awake`;
}

/** What is amiss in a group that should be wholly awake. */
export function notAwake({ members }: Group, cluster: ScalingCluster) {
  const actual = ({ key }: Member) => cluster.workload(key).spec.replicas;
  const wrong = members.find((member) => actual(member) !== member.replicas);
  return wrong && `${wrong.key} is stranded at ${actual(wrong)} replicas, and should have ${wrong.replicas}`;
}

/** What is amiss at the moment when the request that woke a group reaches its Pod. */
export function notReady(group: Group, cluster: ScalingCluster) {
  const late = running(group).find(({ key }) => !key.endsWith("/broken") && cluster.readyPods(key).length === 0);
  // A group that has only just fallen asleep may be judged by its old Pods, which still seem Ready.
  return keptWithin(group, REST_MS).length === 0 && late && `a request was let through before ${late.key} was Ready`;
}

/** What is amiss in a group that has been left alone for `REST_MS`. */
export function notAtRest(group: Group, cluster: ScalingCluster) {
  if (mustBeAwake(group) || !running(group).some(({ host }) => host)) return notAwake(group, cluster);
  const up = group.members.find(({ key }) => cluster.workload(key).spec.replicas > 0);
  return keptWithin(group, REST_MS).length === 0 && up && `${up.key} never fell asleep`;
}
