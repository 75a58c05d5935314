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
  };
  status?: { conditions?: Condition[]; latestCreatedRevisionName?: string };
}

export const conditionOf = ({ status }: KnativeObject, type: string): Condition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

export function notReady(object: KnativeObject): string[] {
  const ready = conditionOf(object, "Ready");
  const why = ready?.message ?? ready?.reason ?? "no status yet";
  return ready?.status === "True" ? [] : [`${object.kind} ${object.metadata.name} is not Ready: ${why}`];
}
