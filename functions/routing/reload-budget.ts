/**
 * A policy that the proxy lacks makes it reload, and each WebSocket then keeps an old config in memory. So each namespace but
 * POLICY_NAMESPACE has a budget of reloads. The proxy's metadata keeps the account, since the function forgets all at zero.
 */
import type { CaddyState } from "../caddy/caddy.ts";
import { namespaceOf } from "../model/objects.ts";
import { type Refusal, refuse } from "../model/reasons.ts";
import { completeFit, type FittedPlan, fitHosts } from "../plan/fit.ts";
import type { Plan } from "../plan/plan.ts";
import { closeHosts, type Result, routesOf } from "../plan/result.ts";
import { configsIn, digestOf, type Route, type Routes } from "../plan/route.ts";
import { configIdOf } from "../render/lookup.ts";
import type { ReloadAccount } from "../render/metadata.ts";

/** Each reload takes this long to pay for, and a namespace may owe for this many. */
const COST_MS = 300_000;
const BURST = 30;

const TOO_MANY_RELOADS = refuse(
  "TooManyReloads",
  `The namespace's RoutePolicies have changed too often, so this host is closed for up to ${COST_MS / 60_000} minutes.`,
);

interface Verdict {
  /** The account to write if the proxy reloads for these routes. */
  reloads: ReloadAccount;
  /** If hosts wait for a reload, when the first may have it. */
  waitsUntil?: number;
}

export type BudgetedPlan = FittedPlan & Verdict;

interface Circumstances {
  policyNamespace: string | undefined;
  now: number;
  rejectionOf?(route: Route): Refusal | undefined;
}

/** Fits the plan to a replica, and closes the hosts that need a reload which their namespace cannot pay for. */
export function fitWithinBudget(plan: Plan, observed: CaddyState, circumstances: Circumstances): BudgetedPlan {
  const { rejectionOf } = circumstances;
  const results = fitHosts(plan, observed, rejectionOf);
  const routes = routesOf(results);
  const lacking = lackingIn(observed.proxy, routes);
  const needsReload = (route: Route | undefined): boolean => route !== undefined && lacking.has(digestOf(route.config));
  const asking = lacking.size > 0 ? [...routes.values()].filter(needsReload) : [];
  const askers = [...new Set(asking.map(({ workload }) => namespaceOf(workload)))];
  const verdict = judge(askers, plan, observed.proxy.lookup?.reloads, circumstances);
  const close = (result: Result): Result => closeHosts(result, ({ route }) => needsReload(route), TOO_MANY_RELOADS);
  const allowed = verdict.waitsUntil === undefined ? results : results.map(close);
  return { ...completeFit(plan, allowed, observed, rejectionOf), ...verdict };
}

/** The digests of the configs for which alone the proxy would reload. There is none if it must be written anyway. */
function lackingIn({ lookup, options, intact }: CaddyState["proxy"], routes: Routes): Set<string> {
  if (!lookup || !intact || !("tableAddress" in options)) return new Set();
  const known = new Set(lookup.policies.map(([id]) => id));
  return new Set(
    [...configsIn(routes)].flatMap(([digest, config]) => (known.has(configIdOf(config, options)) ? [] : digest)),
  );
}

/** Charges the namespaces that ask for a reload. If any can pay, the others share it. */
function judge(
  askers: readonly string[],
  { state: { policies } }: Plan,
  account: ReloadAccount | undefined,
  { policyNamespace, now }: Circumstances,
): Verdict {
  const owed = new Map(Object.entries(account?.paidUpAt ?? {}).filter(([, time]) => time > now));
  const clusterPolicies = policies
    .flatMap(({ namespace, uid, generation }) => (namespace === policyNamespace ? `${uid}/${generation}` : []))
    .sort()
    .join();
  const noted = (): Verdict => ({ reloads: { paidUpAt: Object.fromEntries(owed), clusterPolicies } });
  // A reload is free if POLICY_NAMESPACE may be its cause: a policy there has changed, or the asker can neither write one
  // nor choose one with its labels.
  const isTenant = (asker: string): boolean =>
    asker !== policyNamespace &&
    policies.some(({ namespace, selector }) => namespace === asker || (selector && namespace === policyNamespace));
  if (askers.length === 0 || account?.clusterPolicies !== clusterPolicies || !askers.every(isTenant)) return noted();

  const affordableAt = (namespace: string): number => (owed.get(namespace) ?? now) - (BURST - 1) * COST_MS;
  const payers = askers.filter((namespace) => affordableAt(namespace) <= now);
  if (payers.length === 0) return { ...noted(), waitsUntil: Math.min(...askers.map(affordableAt)) };
  for (const payer of payers) owed.set(payer, (owed.get(payer) ?? now) + COST_MS);
  return noted();
}
