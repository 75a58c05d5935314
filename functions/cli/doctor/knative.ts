import type { Selector } from "../../plan/selector.ts";

export interface Filter {
  exact?: Record<string, string>;
  any?: Filter[];
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

/** The fields that we read of any of Knative's kinds. */
export interface KnativeObject {
  kind: string;
  metadata: { name: string; creationTimestamp?: string };
  spec?: {
    namespaceSelector?: { matchExpressions?: Selector };
    resources?: Array<{ kind: string }>;
    filters?: Filter[];
    schedule?: string;
    timezone?: string;
  };
  status?: { conditions?: Condition[]; latestCreatedRevisionName?: string };
}

export const conditionOf = ({ status }: KnativeObject, type: string): Condition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

/** `Ready` may be silent while a condition that it sums up has the cause. `Active` is false for a healthy function at zero. */
export function notReady(object: KnativeObject): string[] {
  const ready = conditionOf(object, "Ready");
  if (ready?.status === "True") return [];
  const unmet = [ready, ...(object.status?.conditions ?? [])].filter(
    (one) => one?.status !== "True" && one?.type !== "Active",
  );
  const why = unmet.find((one) => one?.message)?.message ?? unmet.find((one) => one?.reason)?.reason;
  return [`${object.kind} ${object.metadata.name} is not Ready${why ? `: ${why}` : ready ? "" : ": no status yet"}`];
}
