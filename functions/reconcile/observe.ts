import type { KubeApi } from "../cluster/api.ts";
import { Reader } from "../cluster/reader.ts";
import type { Rules } from "../plan/model.ts";
import { type Plan, type PlanInput, plan } from "../plan/plan.ts";
import { isEmpty, type Scope } from "../plan/scope.ts";
import type { Failure, View } from "../plan/view.ts";

export interface Observation {
  plan: Plan;
  view: View;
  /** The failed reads that the plan itself asked for, as against those in the scope. */
  unmet: Failure[];
}

/** Reads a scope and plans it against what Caddy held, widening the scope for as long as the plan needs more. */
export async function observe(
  api: KubeApi,
  settings: Rules,
  scope: Scope,
  caddy: Omit<PlanInput, "rules" | "view">,
): Promise<Observation> {
  const reader = new Reader(api, settings);
  const { view } = reader;
  await reader.read(scope);
  const inScope = view.failures.filter(({ part }) => part !== "claims");
  for (;;) {
    const planned = plan({ ...caddy, rules: settings, view });
    if (isEmpty(planned.needs)) {
      return { plan: planned, view, unmet: view.failures.filter((failure) => !inScope.includes(failure)) };
    }
    await reader.read(planned.needs);
  }
}
