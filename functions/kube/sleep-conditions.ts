/**
 * What we remember of a Deployment's sleep, as conditions in its status with JSON for a message. Annotations would not
 * do, since `kubectl rollout undo` brings old ones back.
 */
import type { V1Deployment, V1DeploymentCondition } from "@kubernetes/client-node";
import * as v from "valibot";
import type { Deployment } from "../plan/model.ts";

export const SLEEPING = "gitspace.caddy/Sleeping";
export const ACTIVITY = "gitspace.caddy/Activity";

export const BACK_OFF_HOURS = 24;

const json = <T extends v.ObjectEntries>(entries: T) => v.pipe(v.string(), v.parseJson(), v.object(entries));
const SLEEP_RECORD = json({
  replicas: v.pipe(v.number(), v.integer(), v.minValue(1)),
  generation: v.number(),
  availableSince: v.string(),
});
const ACTIVITY_RECORD = json({ requestAt: v.number(), streamAt: v.number(), streaming: v.boolean() });

/** The Deployment as it was just before we scaled it to zero. */
export type SleepRecord = v.InferOutput<typeof SLEEP_RECORD>;

const conditionOf = ({ status }: V1Deployment, type: string): V1DeploymentCondition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

function messageOf<T>(raw: V1Deployment, type: string, schema: v.GenericSchema<string, T>): T | undefined {
  const condition = conditionOf(raw, type);
  const parsed = condition?.status === "True" ? v.safeParse(schema, condition.message) : undefined;
  return parsed?.success ? parsed.output : undefined;
}

export const sleepRecordIn = (raw: V1Deployment): SleepRecord | undefined => messageOf(raw, SLEEPING, SLEEP_RECORD);

export const sleepRecordFor = (raw: V1Deployment): SleepRecord => ({
  replicas: raw.spec?.replicas ?? 1,
  generation: raw.metadata?.generation ?? 0,
  availableSince: String(conditionOf(raw, "Available")?.lastTransitionTime),
});

/**
 * Whether nobody else has scaled the Deployment since the record. Any edit raises its generation, so after one, what
 * tells is that it has not been unavailable, as it would have been on its way up.
 */
export function isAsleep(raw: V1Deployment, record: SleepRecord): boolean {
  const { replicas, generation, availableSince } = sleepRecordFor(raw);
  if (replicas > 0) return generation === record.generation;
  return generation === record.generation + 1 || availableSince === record.availableSince;
}

export function sleepStateOf(raw: V1Deployment): Pick<Deployment, "sleep" | "backOffUntil" | "activity"> {
  const record = sleepRecordIn(raw);
  const { status, lastTransitionTime = 0 } = conditionOf(raw, SLEEPING) ?? {};
  return {
    sleep: record && (isAsleep(raw, record) ? "asleep" : "overtaken"),
    backOffUntil: status === "False" ? new Date(lastTransitionTime).getTime() + BACK_OFF_HOURS * 3_600_000 : undefined,
    activity: messageOf(raw, ACTIVITY, ACTIVITY_RECORD),
  };
}
