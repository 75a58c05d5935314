/** Reads and builds the status conditions that hold an installation's mark and a workload's sleep. */

import type { V1DeploymentCondition } from "@kubernetes/client-node";
import * as v from "valibot";
import { WRITTEN } from "../model/annotations.ts";
import type { Mark, Workload } from "../model/objects.ts";
import { NAME } from "./resources.ts";
import type { ConditionState, RawWorkload } from "./workloads.ts";

/**
 * An installation marks an object with a condition whose type holds its name. Unlike an annotation, a Deployment's condition cannot
 * be written by a tenant, and neither `kubectl rollout undo` nor a copy of the object brings it back.
 */

const SUFFIX = ".gitspace.caddy/Managed";

export const markType = (installation: string): string => installation + SUFFIX;

export const marksIn = (conditions: ReadonlyArray<{ type: string; status: string }> = []): Mark[] =>
  conditions
    .filter(({ type }) => type.endsWith(SUFFIX))
    .map(({ type, status }) => ({ installation: type.slice(0, -SUFFIX.length), manages: status === "True" }));

const STATES = {
  manager: { status: "True", reason: "Selected", message: "This installation of caddy-router writes the status." },
  second: {
    status: "False",
    reason: "SelectedTwice",
    message: "Another installation of caddy-router selected it first. It stays awake while both do.",
  },
};

export const markState = (manages: boolean): ConditionState => STATES[manages ? "manager" : "second"];

/**
 * What we remember of a workload's sleep, as conditions in its status with JSON for a message. Annotations would not
 * do, since `kubectl rollout undo` brings old ones back.
 */

export const SLEEPING = "gitspace.caddy/Sleeping";
export const ACTIVITY = "gitspace.caddy/Activity";

export const BACK_OFF_HOURS = 24;

const json = <T extends v.ObjectEntries>(entries: T) => v.pipe(v.string(), v.parseJson(), v.object(entries));
const SLEEP_RECORD = json({
  replicas: v.pipe(v.number(), v.integer(), v.minValue(1)),
  generation: v.number(),
  /** How many sleeps in a row before this one were undone. */
  undone: v.optional(v.number()),
  /** When `Available` last changed. It is set only if we scale to zero without becoming the field manager. */
  availableSince: v.optional(v.number()),
  /** The policy whose group it slept with. */
  group: v.optional(v.string()),
});
const UNDONE = json({ undone: v.number() });
/** A tenant can write a StatefulSet's record, and a Date cannot hold every number. */
const TIME = v.pipe(v.number(), v.minValue(0), v.maxValue(1e14));
const STORED_ACTIVITY = json({
  requestAt: TIME,
  streamAt: TIME,
  streaming: v.boolean(),
  via: v.optional(v.string()),
});

/** The state of the workload just before we scaled it to zero. */
type SleepRecord = v.InferOutput<typeof SLEEP_RECORD>;

const conditionOf = ({ status }: RawWorkload, type: string): V1DeploymentCondition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

const timeOf = (raw: RawWorkload, type: string): number =>
  new Date(conditionOf(raw, type)?.lastTransitionTime ?? 0).getTime();

function recordIn<T>(
  raw: RawWorkload,
  type: string,
  schema: v.GenericSchema<string, T>,
  status = "True",
): T | undefined {
  const condition = conditionOf(raw, type);
  const parsed = condition?.status === status ? v.safeParse(schema, condition.message) : undefined;
  return parsed?.success ? parsed.output : undefined;
}

export const hasSleepConditions = (raw: RawWorkload): boolean =>
  [SLEEPING, ACTIVITY].some((type) => conditionOf(raw, type));

export const sleepRecordIn = (raw: RawWorkload): SleepRecord | undefined => recordIn(raw, SLEEPING, SLEEP_RECORD);

/**
 * Builds the record of a sleep. If someone uses server-side apply on the workload, it sets `availableSince`, so that
 * we do not become the field manager of `replicas`. Their next apply of that field would get a 409.
 */
export function sleepRecordFor(raw: RawWorkload): SleepRecord {
  const isApplied = raw.metadata?.managedFields?.some((entry) => entry.operation === "Apply" && !entry.subresource);
  // If `Available` is false, scaling to zero turns it true, and `isAsleep` would take that change for a scale-up.
  const isAvailable = conditionOf(raw, "Available")?.status === "True";
  return {
    replicas: raw.spec?.replicas ?? 1,
    generation: raw.metadata?.generation ?? 0,
    undone: recordIn(raw, SLEEPING, UNDONE, "Unknown")?.undone,
    availableSince: isApplied && isAvailable ? timeOf(raw, "Available") : undefined,
  };
}

/** The field managers of `spec.replicas`. */
export const managersOfReplicas = ({ metadata }: RawWorkload): string[] =>
  (metadata?.managedFields ?? [])
    .filter(({ fieldsV1 }) => Object(fieldsV1)["f:spec"]?.["f:replicas"])
    .map(({ manager = "" }) => manager);

/** Whether we set `replicas` to zero. Before the scale-down: whether the spec is unchanged since the record. */
function isAsleep(raw: RawWorkload, record: SleepRecord): boolean {
  const generation = raw.metadata?.generation ?? 0;
  if (raw.spec?.replicas !== 0) return generation === record.generation;
  // Ignore Argo CD: when told to ignore the field, it applies the value that it finds, and so becomes a manager.
  const managers = managersOfReplicas(raw).filter((manager) => manager !== "argocd-controller");
  if (managers.length > 0) return managers.every((manager) => manager === NAME);
  // `kubectl scale` leaves no field manager either. If a user has scaled up and down again since our scale-down, the
  // generation has risen by three in all, and `Available` has changed.
  const wasUp = generation >= record.generation + 3 && timeOf(raw, "Available") !== record.availableSince;
  return record.availableSince !== undefined && !wasUp;
}

function sleepOf(raw: RawWorkload): Pick<Workload, "sleep" | "slept"> {
  const record = sleepRecordIn(raw);
  if (record) {
    const slept = { at: timeOf(raw, SLEEPING), replicas: record.replicas, group: record.group };
    return { sleep: isAsleep(raw, record) ? "asleep" : "superseded", slept };
  }
  // A restored backup has the annotation but not the condition. On any but a new object, the annotation is a leftover.
  const noted = raw.metadata?.annotations?.[WRITTEN.sleepingReplicas] ?? "";
  if (!/^[1-9]\d{0,8}$/.test(noted)) return { sleep: undefined, slept: undefined };
  const isRestored = raw.metadata?.generation === 1 && raw.spec?.replicas === 0;
  return { sleep: isRestored ? "restored" : "superseded", slept: { at: 0, replicas: Number(noted) } };
}

export const sleepStateOf = (raw: RawWorkload): Pick<Workload, "sleep" | "slept" | "backOffUntil" | "activity"> => ({
  ...sleepOf(raw),
  backOffUntil:
    conditionOf(raw, SLEEPING)?.status === "False" ? timeOf(raw, SLEEPING) + BACK_OFF_HOURS * 3_600_000 : undefined,
  activity: recordIn(raw, ACTIVITY, STORED_ACTIVITY),
});
