/**
 * What we remember of a Deployment's sleep, as conditions in its status with JSON for a message. Annotations would not
 * do, since `kubectl rollout undo` brings old ones back.
 */
import type { V1Deployment, V1DeploymentCondition, V1ManagedFieldsEntry } from "@kubernetes/client-node";
import * as v from "valibot";
import type { Deployment } from "../plan/model.ts";
import { NAME } from "./resources.ts";

export const SLEEPING = "gitspace.caddy/Sleeping";
export const ACTIVITY = "gitspace.caddy/Activity";

export const BACK_OFF_HOURS = 24;

const json = <T extends v.ObjectEntries>(entries: T) => v.pipe(v.string(), v.parseJson(), v.object(entries));
const SLEEP_RECORD = json({
  replicas: v.pipe(v.number(), v.integer(), v.minValue(1)),
  generation: v.number(),
});
const STORED_ACTIVITY = json({
  requestAt: v.number(),
  streamAt: v.number(),
  streaming: v.boolean(),
  via: v.optional(v.string()),
});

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
});

/** Who has set `spec.replicas` to what it is now, as the API server tracks it. */
export const managersOfReplicas = ({ metadata }: V1Deployment): V1ManagedFieldsEntry[] =>
  metadata?.managedFields?.filter(({ fieldsV1 }) => Object(fieldsV1)["f:spec"]?.["f:replicas"]) ?? [];

/** Whether the zero is our own, or else nobody has changed the Deployment since we set out to scale it down. */
export const isAsleep = (raw: V1Deployment, record: SleepRecord): boolean =>
  raw.spec?.replicas === 0
    ? managersOfReplicas(raw).some(({ manager }) => manager === NAME)
    : raw.metadata?.generation === record.generation;

export function sleepStateOf(raw: V1Deployment): Pick<Deployment, "sleep" | "backOffUntil" | "activity"> {
  const record = sleepRecordIn(raw);
  const { status, lastTransitionTime = 0 } = conditionOf(raw, SLEEPING) ?? {};
  return {
    sleep: record && (isAsleep(raw, record) ? "asleep" : "superseded"),
    backOffUntil: status === "False" ? new Date(lastTransitionTime).getTime() + BACK_OFF_HOURS * 3_600_000 : undefined,
    activity: messageOf(raw, ACTIVITY, STORED_ACTIVITY),
  };
}
