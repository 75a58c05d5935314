import { readActivity } from "../caddy/admin/activity.ts";
import { lastCoverage } from "../kube/lease.ts";
import { type Idleness, idlenessOf } from "../plan/idleness.ts";
import type { Deployment } from "../plan/model.ts";
import { type Result, sleepOf } from "../plan/result.ts";
import { keptAwakeUntil } from "../plan/sleep.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Context, Look } from "./context.ts";

export interface SleepReport {
  state: "Asleep" | "Awake" | "KeptAwake" | "Reverted" | "NotChecked";
  /** In words. */
  detail: string;
  lastActivity?: string;
  /** It sleeps at the first ping after this time, unless there is more activity. */
  sleepsAt?: string;
}

const timeOf = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+/, "");

export const activityOf = (looks: readonly Look[]): ReturnType<typeof readActivity> =>
  looks.length > 0
    ? readActivity(looks.map(({ name, caddy }) => ({ name, admin: caddy.admin })))
    : Promise.reject(new Error("There is no Caddy"));

/** Judges as the next idle check would. Returns a way to report on each Deployment that has a sleep policy. */
export async function sleepReporter(
  { kube, home, settings }: Context,
  looks: readonly Look[],
): Promise<(result: Result) => SleepReport | undefined> {
  if (!settings.sleep) return () => undefined;
  const known = await Promise.all([activityOf(looks), lastCoverage(kube, home)]).catch(messageOf);
  return (result) => {
    const { deployment } = result;
    if (!sleepOf(result)) return undefined;
    if (deployment.sleep === "asleep") return { state: "Asleep", detail: "Asleep until its next request" };
    if (typeof known === "string") return { state: "NotChecked", detail: `Not checked: ${known}` };
    const idleness = idlenessOf(result, ...known);
    return idleness
      ? awakeReport(deployment, idleness)
      : { state: "Awake", detail: "Its clock starts when a Pod is Ready" };
  };
}

const BECAUSE = {
  KeptAwake: "because of gitspace.caddy.keep-awake",
  Reverted: "because a controller undid its last sleep",
  Awake: "if it stays idle",
};

function awakeReport(deployment: Deployment, idleness: Idleness): SleepReport {
  const lastActivity = timeOf(idleness.activeAt);
  const sleepsAt = Number.isFinite(idleness.sleepsAt) ? timeOf(idleness.sleepsAt) : undefined;
  const otherwise = idleness.sleepsAt === deployment.backOffUntil ? "Reverted" : "Awake";
  const state = idleness.sleepsAt === keptAwakeUntil(deployment) ? "KeptAwake" : otherwise;
  const outlook = sleepsAt ? `It sleeps at the first ping after ${sleepsAt}` : "It stays awake";
  return { state, detail: `Last active at ${lastActivity}. ${outlook}, ${BECAUSE[state]}`, lastActivity, sleepsAt };
}
