/** Works out which sleep settings apply to each workload. The code in `sleep/` acts on them. */

import { createHmac } from "node:crypto";
import { annotation, READ, tooLong } from "../model/annotations.ts";
import { parseBoolean, parseTime } from "../model/names.ts";
import { type Key, keyOf, type Rules, type Workload } from "../model/objects.ts";
import { isRefusal, quote, type Refusal, refuse } from "../model/reasons.ts";
import { isSelected } from "./claims.ts";
import { ownerNameOf } from "./policy/access.ts";
import type { Sleep } from "./policy/fields.ts";
import type { Hours } from "./policy/hours.ts";
import { sleepPolicyOf } from "./policy/merge.ts";
import type { JudgedPolicy } from "./policy/policy.ts";
import type { PoliciesInReach } from "./policy/precedence.ts";
import { guardOf, type Route } from "./route.ts";
import { type Selections, selectsPodsOf } from "./services.ts";
import type { ClusterState } from "./state.ts";
import { notEnabled } from "./statefulsets.ts";

export interface SleepRule {
  policy: Key;
  settings: Sleep;
  hours: Hours | undefined;
  /** It stays awake, since others may call it and the policy does not say whether they sleep together. */
  needsTogether: boolean;
}

/** Depends on policies and not on routes, so a sleeping workload that loses its route stays asleep. */
export function sleepRuleOf(
  workload: Workload,
  policies: PoliciesInReach | undefined,
  rules: Rules,
  mayBeCalled: boolean,
): SleepRule | "unknown" | undefined {
  if (workload.deleting || !isSelected(workload, rules)) return undefined;
  const policy = policies && sleepPolicyOf(workload, policies);
  if (!policies || policy?.problem) return "unknown";
  const settings = policy?.settings.sleep;
  // Never group kube-system: that would scale CoreDNS to zero.
  if (settings?.together && workload.namespace === "kube-system") return undefined;
  // By itself, a StatefulSet without a route has nothing that could wake it.
  if (!settings?.together && notEnabled(workload)) return undefined;
  const needsTogether = mayBeCalled && settings?.together === undefined;
  return settings && { policy: keyOf(policy.source), settings, hours: policy.hours, needsTogether };
}

/** Why no policy can put anything to sleep, if that is so. */
export function sleepObstacle(rules: Rules, mayScale: boolean): string | undefined {
  if (!rules.sleep || !mayScale) {
    return "The function lacks the right to patch deployments/scale. Apply the manifests with SLEEP: true.";
  }
  return rules.caddyAdminToken ? undefined : "CADDY_ADMIN_TOKEN is not set, and the wake call is signed with it.";
}

/**
 * The token that Caddy sends to wake this route's workload, or to get a home page. It changes with who may enter and
 * with the workload's uid, so a request that was held across such a change cannot reach a Pod that it has no right to.
 */
export function tokenOf(route: Route, { uid }: { uid: string }, { caddyAdminToken = "" }: Rules): string {
  const hmac = createHmac("sha256", caddyAdminToken).update(JSON.stringify(["wake", route.id, uid, guardOf(route)]));
  return `${route.id} ${hmac.digest("base64url").slice(0, 22)}`;
}

/** The time until which the annotation keeps a workload awake. */
export function keepAwakeOf(workload: Workload): number | Refusal {
  const overLimit = tooLong(workload, "keepAwake");
  if (overLimit) return overLimit;
  const text = annotation(workload, "keepAwake") ?? "false";
  const always = parseBoolean(text);
  if (always !== undefined) return always ? Number.POSITIVE_INFINITY : 0;
  const time = parseTime(text);
  if (time !== undefined) return time;
  const expected = "true, false, a date or a time with a zone, such as 2027-01-31T18:00:00Z";
  return refuse("InvalidAnnotation", `${READ.keepAwake} is ${quote(text)}, not ${expected}. It stays awake.`);
}

export function keptAwakeUntil(workload: Workload): number {
  const until = keepAwakeOf(workload);
  return isRefusal(until) ? Number.POSITIVE_INFINITY : until;
}

/** Workloads in one namespace with the same owner annotation, or with none, are assumed to work together. */
const setOf = (workload: Workload): string => `${workload.namespace} ${ownerNameOf(workload)}`;

/**
 * Finds workloads that share a namespace and an owner annotation, where a Service selects one of them. Caddy cannot
 * see calls to a Service, so one that looks idle may be in use. They sleep only if a policy sets `together`.
 */
export function mayCallEachOther(
  { workloads, services }: ClusterState,
  policies: readonly JudgedPolicy[],
  selections: Selections,
  rules: Rules,
): Set<Workload> {
  if (!policies.some(({ settings: { sleep } }) => sleep && sleep.together === undefined)) return new Set();
  // Only Caddy calls an auth service, which never sleeps.
  const authServices = policies.flatMap(({ authService }) => authService?.service ?? []);
  const authBackends = new Set(
    authServices.flatMap((service) => selections.of(service).filter((one) => selectsPodsOf(service, one))),
  );
  const isMember = (one: Workload): boolean => isSelected(one, rules) && !one.deleting && !authBackends.has(one);

  const called = [...new Set(Array.from(services.values(), selections.of))].flat();
  // Without `together`, a StatefulSet that has no route stays awake, so calls to it are safe.
  const maySleep = (one: Workload): boolean => isMember(one) && !notEnabled(one);
  const sets = new Map([...new Set(called)].filter(maySleep).map((one) => [setOf(one), [] as Workload[]]));
  for (const one of sets.size > 0 ? workloads.filter(isMember) : []) sets.get(setOf(one))?.push(one);
  return new Set([...sets.values()].filter((members) => members.length > 1).flat());
}
