/**
 * A policy that the proxy lacks makes it reload, and each WebSocket then keeps an old config in memory. So each namespace but
 * POLICY_NAMESPACE has a budget of reloads. The proxy's metadata keeps the account, since the function forgets all at zero.
 */
import type { CaddyState } from "../caddy/caddy.ts";
import { namespaceOf } from "../model/objects.ts";
import { type Refusal, refuse } from "../model/reasons.ts";
import { type FittedPlan, fit } from "../plan/fit.ts";
import type { Plan } from "../plan/plan.ts";
import { closeHosts } from "../plan/result.ts";
import { configsIn, digestOf, type Route } from "../plan/route.ts";
import { configIdOf } from "../render/lookup.ts";
import type { ReloadAccount } from "../render/metadata.ts";

/** Each reload takes this long to pay for, and a namespace may owe for this many. */
const COST_MS = 300_000;
const BURST = 30;

const TOO_MANY_RELOADS = refuse(
  "TooManyReloads",
  `The namespace's RoutePolicies have changed too often, so this host is closed for up to ${COST_MS / 60_000} minutes.`,
);

export interface BudgetedPlan extends FittedPlan {
  /** The account to write if the proxy reloads for these routes. */
  reloads: ReloadAccount;
  /** If hosts wait for a reload, when the first may have it. */
  waitsUntil?: number;
}

interface Circumstances {
  policyNamespace: string | undefined;
  now: number;
  rejectionOf?(route: Route): Refusal | undefined;
}

/** Fits the plan to a replica, and closes the hosts that need a reload which their namespace cannot pay for. */
export function fitWithinBudget(plan: Plan, observed: CaddyState, circumstances: Circumstances): BudgetedPlan {
  const { policyNamespace, now, rejectionOf } = circumstances;
  const fitted = fit(plan, observed, rejectionOf);
  const { lookup, options, intact } = observed.proxy;
  const owed = new Map(Object.entries(lookup?.reloads?.paidUpAt ?? {}).filter(([, time]) => time > now));
  const clusterPolicies = plan.state.policies
    .flatMap(({ namespace, uid, generation }) => (namespace === policyNamespace ? `${uid}/${generation}` : []))
    .sort()
    .join();
  const free = { ...fitted, reloads: { paidUpAt: Object.fromEntries(owed), clusterPolicies } };
  if (!intact || !("tableAddress" in options) || lookup?.reloads?.clusterPolicies !== clusterPolicies) return free;

  const known = new Set(lookup.policies.map(([id]) => id));
  const lacking = new Set(
    [...configsIn(fitted.routes)].flatMap(([digest, config]) => (known.has(configIdOf(config, options)) ? [] : digest)),
  );
  if (lacking.size === 0) return free;
  const needsReload = (route: Route | undefined): boolean => route !== undefined && lacking.has(digestOf(route.config));
  const askers = new Set(
    [...fitted.routes.values()].filter(needsReload).map(({ deployment }) => namespaceOf(deployment)),
  );
  const tenants = new Set(plan.state.policies.map(({ namespace }) => namespace));
  // A namespace with no policy of its own needs the reload because of POLICY_NAMESPACE. All others then share it.
  if ([...askers].some((namespace) => namespace === policyNamespace || !tenants.has(namespace))) return free;

  const affordableAt = (namespace: string): number => (owed.get(namespace) ?? now) - (BURST - 1) * COST_MS;
  const payers = [...askers].filter((namespace) => affordableAt(namespace) <= now);
  for (const payer of payers) owed.set(payer, (owed.get(payer) ?? now) + COST_MS);
  if (payers.length > 0) return { ...fitted, reloads: { paidUpAt: Object.fromEntries(owed), clusterPolicies } };

  const results = plan.results.map((result) => closeHosts(result, ({ route }) => needsReload(route), TOO_MANY_RELOADS));
  return {
    ...free,
    ...fit({ ...plan, results }, observed, rejectionOf),
    waitsUntil: Math.min(...[...askers].map(affordableAt)),
  };
}
