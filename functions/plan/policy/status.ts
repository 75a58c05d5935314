import { type Key, keyOf } from "../../model/objects.ts";
import { quote } from "../../model/reasons.ts";
import type { Role } from "../installations.ts";
import type { Result } from "../result.ts";
import { isPlain } from "./identity.ts";
import type { JudgedPolicy, Policy, PolicyCondition, RoutePolicy } from "./policy.ts";

/** The conditions that a RoutePolicy should have. */
export interface PolicyStatus {
  source: RoutePolicy;
  role: Role;
  conditions: PolicyCondition[];
}

const MAX_LOSSES_SHOWN = 5;

/** The messages name no workload and give no count, so that they do not change with each workspace. */
export function policyStatuses(
  policies: readonly JudgedPolicy[],
  results: readonly Result[],
  homeObstacles: ReadonlyMap<Key, string>,
  roleOf: (policy: RoutePolicy) => Role,
): PolicyStatus[] {
  const losses = new Map<Key, Set<string>>();
  for (const { hosts } of policies.length > 1 ? results : []) {
    for (const { loser, field, winner } of hosts.flatMap(({ effective }) => effective?.losses ?? [])) {
      losses.set(loser, (losses.get(loser) ?? new Set<string>()).add(`${field} comes from RoutePolicy ${winner}`));
    }
  }
  const undecided = new Set(
    results.flatMap(({ sleep }) => (sleep !== "unknown" && sleep?.needsTogether ? sleep.policy : [])),
  );
  return policies.map((policy) => ({
    source: policy.source,
    role: roleOf(policy.source),
    conditions: conditionsOf(
      policy,
      [...(losses.get(keyOf(policy.source)) ?? [])].sort(),
      undecided.has(keyOf(policy.source)),
      homeObstacles.get(keyOf(policy.source)),
    ).map((condition) => ({
      ...condition,
      observedGeneration: policy.source.generation,
    })),
  }));
}

type Condition = Omit<PolicyCondition, "observedGeneration">;

function ambiguityIn({ auth }: Policy): string | undefined {
  const entry = auth?.forward?.ownership?.deny?.find((one) => !isPlain(one));
  return (
    entry &&
    `${quote(entry)} in ownership.deny is not one plain name, so everyone whom it may mean is denied. Give each name an ` +
      'entry of its own, as NAME or group:NAME. Quote a name that holds a comma or a space, as in group:"cn=web,ou=teams".'
  );
}

export const ADD_TOGETHER =
  "Under sleep, add together: true to have them sleep and wake as one, or together: false to have each sleep by itself";

function conditionsOf(
  policy: JudgedPolicy,
  losses: string[],
  needsTogether: boolean,
  homeObstacle: string | undefined,
): Condition[] {
  const { problem, settings, sleepObstacle, mistakes } = policy;
  if (problem) return [{ type: "Accepted", status: "False", ...problem }];
  const shown = [...losses.slice(0, MAX_LOSSES_SHOWN), ...(losses.length > MAX_LOSSES_SHOWN ? ["and more"] : [])];
  const caveats = Object.entries({
    Overridden: losses.length > 0 && `On some of its targets, ${shown.join("; ")}.`,
    SleepUnavailable: sleepObstacle && `Nothing sleeps. ${sleepObstacle}`,
    TogetherNotSet:
      needsTogether && `Workloads that may call each other through a Service stay awake. ${ADD_TOGETHER}.`,
    InvalidHours: mistakes?.join(" "),
    AmbiguousDeny: ambiguityIn(settings),
    HomeUnavailable: homeObstacle,
  }).flatMap(([type, message]) => (message ? [{ type, status: "True", reason: type, message }] : []));
  const message =
    caveats.length > 0
      ? ["The policy is valid, but does not apply in full.", ...caveats.map(({ message }) => message)].join(" ")
      : "The policy applies to its targets.";
  return [{ type: "Accepted", status: "True", reason: "Accepted", message }, ...caveats];
}
