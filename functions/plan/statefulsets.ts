/** How a StatefulSet differs from a Deployment. It is often a database, so it is neither published nor stopped lightly. */
import { annotation, READ, tooLong } from "../model/annotations.ts";
import { parseBoolean } from "../model/names.ts";
import type { Workload } from "../model/objects.ts";
import { type Refusal, refuse } from "../model/reasons.ts";

const NOT_ENABLED = refuse(
  "NotEnabled",
  `A StatefulSet gets a route only if it asks for one, with an owner or with ${READ.enabled}.`,
);

/** The refusal for a StatefulSet that does not ask for a route. One whose annotation cannot be read asks, and is told so. */
export function notEnabled(workload: Workload): Refusal | undefined {
  if (workload.kind !== "StatefulSet" || tooLong(workload, "enabled")) return undefined;
  const enabled = annotation(workload, "enabled");
  const asks = enabled === undefined ? annotation(workload, "owner") !== undefined : parseBoolean(enabled) !== false;
  return asks ? undefined : NOT_ENABLED;
}

/** Why a sleep policy does not apply to this StatefulSet, if that is so. */
export function cannotSleep(workload: Workload): Refusal | undefined {
  if (!workload.statefulSet) return undefined;
  const { operator, deletesVolumes, hasVolume } = workload.statefulSet;
  const because = (why: string): Refusal => refuse("CannotSleep", `The StatefulSet stays awake, since ${why}.`);
  if (deletesVolumes)
    return because("scaling it down deletes its volumes, by persistentVolumeClaimRetentionPolicy.whenScaled");
  if (operator) return because(`${operator} controls it`);
  if (parseBoolean(annotation(workload, "keepAwake") ?? "") === false) return undefined;

  const { replicas } = (workload.sleep === "asleep" && workload.slept) || workload;
  const unless = `If it may sleep all the same, set ${READ.keepAwake} to "false"`;
  if (replicas > 1) return because(`its ${replicas} replicas may not survive being stopped together. ${unless}`);
  return hasVolume ? undefined : because(`it has no persistent volume, and would lose its data. ${unless}`);
}
