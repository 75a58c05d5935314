import * as v from "valibot";
import { type PolicySpec, SPEC, TARGET_REFS } from "../plan/policy/fields.ts";
import type { PolicyCondition, RoutePolicy } from "../plan/policy/policy.ts";
import { marksIn } from "./marks.ts";
import { type HasMetadata, toStored } from "./objects.ts";

export interface RawPolicy extends HasMetadata {
  spec?: { targetRefs?: unknown };
  status?: { conditions?: PolicyCondition[] };
}

const MAX_BYTES = 8192;

function parseSpec(raw: unknown): PolicySpec | string {
  const { success, output, issues } = v.safeParse(SPEC.schema, raw ?? {}, { abortEarly: true });
  if (!success) return `${["spec", v.getDotPath(issues[0])].filter(Boolean).join(".")}: ${issues[0].message}.`;
  const { targetRefs: _, ...spec } = output;
  return JSON.stringify(spec).length > MAX_BYTES ? `The settings are over ${MAX_BYTES} bytes of JSON.` : spec;
}

/** A policy whose targets cannot be told is taken to target every Deployment. */
export function toPolicy(raw: RawPolicy): RoutePolicy {
  const refs = v.safeParse(TARGET_REFS.schema, raw.spec?.targetRefs);
  return {
    ...toStored(raw),
    generation: raw.metadata?.generation ?? 0,
    targets: refs.success
      ? refs.output?.map(({ namespace, name, sectionName }) => ({ namespace, name, port: sectionName }))
      : undefined,
    spec: parseSpec(raw.spec),
    conditions: raw.status?.conditions ?? [],
    marks: marksIn(raw.status?.conditions),
  };
}
