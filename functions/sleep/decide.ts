/** Decides what to do with each member of a group, from one table. It reads and writes nothing itself. */

import { referenceOf } from "../model/objects.ts";
import { optOut } from "../plan/claims.ts";
import { isStarting } from "../plan/groups.ts";
import { mayWrite } from "../plan/installations.ts";
import { isWithin } from "../plan/policy/hours.ts";
import type { Result } from "../plan/result.ts";
import { keptAwakeUntil } from "../plan/sleep.ts";
import { cannotSleep } from "../plan/statefulsets.ts";
import { type Group, isAsleep, isReady, isStopped, isWatched } from "./group.ts";
import { hasClock, type Idleness } from "./idleness.ts";

/** Why a group is being looked at. */
type Occasion = { now: number } & (
  | { on: "sync" }
  | { on: "request"; member: Result; host: string }
  /** An idle check. Every Caddy held the plan before its activity was read. */
  | { on: "check"; idleness: Idleness | undefined }
);

type Action = "announce" | "scale-down" | "wake" | "settle" | "start-clock" | "stop-clock";

export interface Step {
  member: Result;
  action: Action;
  /** The reason that the Kubernetes Event gives, if the action records one. */
  why: string;
}

type Facts = ReturnType<typeof factsOf>;

/** Whether to take the action. A string means yes, and gives the reason. */
type Test = (group: Facts, member: Result) => string | boolean | undefined;

/** `announced`: Caddy holds its requests, but it still runs. `woken`: it runs again, and still has a sleep record. */
type State = "awake" | "announced" | "asleep" | "woken" | "stopped" | "restored";

const SLEEPING: State[] = ["announced", "asleep"];

/** A member gets the first row that fits it, or nothing. */
const TABLE: ReadonlyArray<[State[], Action, Test]> = [
  [["restored"], "wake", () => "since it was asleep in the backup that it was restored from"],
  [SLEEPING, "wake", ({ visit }) => visit && `for a request to ${visit.host}`],
  // A broken or unreadable policy gives `unknown`, which wakes nothing. Otherwise one fault could wake thousands.
  [SLEEPING, "wake", (_, { sleep }) => !sleep && "since it is no longer meant to sleep"],
  [SLEEPING, "wake", ({ rule, wantsHost }) => rule && !wantsHost && "since it has no host that could wake it"],
  [SLEEPING, "wake", ({ keptAwake }) => keptAwake && `because of keep-awake on ${keptAwake.workload.name}`],
  [SLEEPING, "wake", ({ barred }) => barred && `since ${referenceOf(barred.workload)} may not sleep`],
  [SLEEPING, "wake", ({ contested }) => contested && `since two installations select ${contested.workload.name}`],
  [
    SLEEPING,
    "wake",
    ({ rule }) => rule?.needsTogether && "since others may call it, and its policy does not set together",
  ],
  [SLEEPING, "wake", ({ inHours }) => inHours && "since its policy's awake hours have begun"],
  [SLEEPING, "wake", ({ running }) => running && `since ${running.workload.name} of its group is awake`],

  [["awake"], "announce", ({ idle, allAwake }) => allAwake && idle],
  [["announced"], "scale-down", ({ idle, allAsleep }) => allAsleep && idle],
  [["announced"], "wake", ({ on }) => on === "check" && "since it is in use"],

  [["woken"], "settle", ({ waking }) => !waking],
  [["stopped"], "settle", (_, { workload }) => workload.sleep === "superseded"],

  [["awake", ...SLEEPING], "start-clock", ({ on }, one) => on === "sync" && isWatched(one) && !hasClock(one)],
  [["awake", "woken"], "start-clock", isVisitUnrecorded],
  [["awake", "stopped"], "stop-clock", ({ on }, one) => on === "sync" && hasNeedlessClock(one)],
];

export function decide(group: Group, occasion: Occasion): Step[] {
  const facts = factsOf(group, occasion);
  return group.members.flatMap((member) => {
    if (!mayWrite(member.role)) return [];
    const state = stateOf(member);
    for (const [states, action, test] of TABLE) {
      const verdict = states.includes(state) && test(facts, member);
      if (verdict) return { member, action, why: verdict === true ? "" : verdict };
    }
    return [];
  });
}

function stateOf(member: Result): State {
  const { sleep, replicas } = member.workload;
  if (sleep === "restored") return "restored";
  if (sleep === "asleep") return replicas > 0 ? "announced" : "asleep";
  if (replicas === 0) return "stopped";
  return sleep === "superseded" ? "woken" : "awake";
}

/** A user chose these two reasons for no route, so the workload is woken. After any other its host may come back, so it sleeps on. */
const wantsHost = ({ workload, hosts: [main] }: Result): boolean =>
  !optOut(workload) && main?.refusal?.reason !== "MultipleReplicas";

function factsOf({ rule, members: everyone }: Group, occasion: Occasion) {
  const { on, now } = occasion;
  const members = everyone.filter((member) => !isStopped(member));
  const isDown = members.some((member) => stateOf(member) === "asleep");
  const inHours = isWithin(rule?.hours, now);
  return {
    on,
    now,
    rule,
    inHours,
    visit: occasion.on === "request" ? occasion : undefined,
    idle: occasion.on === "check" && !inHours && whyIdle(occasion.idleness, now),
    wantsHost: members.some(wantsHost),
    keptAwake: members.find(({ workload }) => keptAwakeUntil(workload) > now),
    barred: members.find(({ workload }) => cannotSleep(workload)),
    contested: members.find(({ rivals }) => rivals.length > 0),
    /** A member that runs while others are at zero: it is new, was scaled up, or its group's wake was interrupted. */
    running: isDown ? members.find((member) => !isAsleep(member)) : undefined,
    allAwake: members.every((member) => stateOf(member) === "awake"),
    allAsleep: members.every(isAsleep),
    waking: isWaking({ rule, members }, now),
  };
}

function whyIdle(idleness: Idleness | undefined, now: number): string | undefined {
  if (!idleness || idleness.sleepsAt > now) return undefined;
  return idleness.cutsSockets
    ? "since maxAwake has passed without a request, though a socket or a stream was in use"
    : `since it was idle. Its last activity was at ${new Date(idleness.activeAt).toISOString()}`;
}

/** Whether a group's visitors should go on waiting for some member. */
function isWaking({ rule, members }: Group, now: number): boolean {
  if (!rule?.settings.together) return false;
  const woken = members.filter((member) => stateOf(member) === "woken");
  const pods = woken.flatMap(({ pods }) => pods).filter(({ terminating }) => !terminating);
  const wokenAt = Math.min(now, ...pods.map(({ createdAt }) => createdAt));

  return (members.some(isAsleep) || woken.some(isStarting)) && now < wokenAt + (rule.settings.holdFor * 1000) / 2;
}

/** Caddy records activity by Pod address, so we must record a visit to an unready member, or its group seems idle. */
function isVisitUnrecorded({ visit, rule, now }: Facts, member: Result): boolean {
  if (visit?.member !== member || !rule?.settings.together || isReady(member)) return false;
  return (member.workload.activity?.requestAt ?? 0) < now - (rule.settings.after * 1000) / 3;
}

const hasNeedlessClock = (member: Result): boolean =>
  member.workload.activity !== undefined && member.sleep !== "unknown" && !isWatched(member);
