import type { Reader } from "../cluster/reader.ts";
import { type Plan, type PlanInput, plan } from "../plan/plan.ts";
import { isEmpty } from "../plan/scope.ts";
import type { Failure, View } from "../plan/view.ts";

export interface Observation {
  plan: Plan;
  view: View;
  /** The failed reads that the plan itself asked for, as against those in the scope. */
  unmet: Failure[];
}

/** Plans what a reader has read against what Caddy held, widening the scope for as long as the plan needs more. */
export async function observe(reader: Reader, input: Omit<PlanInput, "view">): Promise<Observation> {
  const { view } = reader;
  const inScope = view.failures.filter(({ part }) => part !== "claims");
  for (;;) {
    const planned = plan({ ...input, view });
    if (isEmpty(planned.needs)) {
      return { plan: planned, view, unmet: view.failures.filter((failure) => !inScope.includes(failure)) };
    }
    await reader.read(planned.needs);
  }
}
