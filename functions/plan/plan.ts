import { addressOf } from "./addresses.ts";
import { settleClaims } from "./contests.ts";
import { type Key, keyOf, namespaceOf, type Rules, type Workload } from "./model.ts";
import { needsOf } from "./needs.ts";
import { type JudgedPolicy, judgePolicies } from "./policy.ts";
import { type Refusal, refuse } from "./reasons.ts";
import { rivalsOf } from "./rivals.ts";
import { type Scope, scopeOf, union } from "./scope.ts";
import { type Site, siteRefusal } from "./site.ts";
import { type Change, type Contest, diff, type Route, type Table } from "./table.ts";
import { covers, failed, type View } from "./view.ts";
import { type Surroundings, type Wish, type Wishes, wishesOf } from "./wishes.ts";

export interface PlanInput {
  rules: Rules;
  view: View;
  table: Table;
  site: Site;
  /** What Caddy said when it refused this very route. */
  rejection?(route: Route): string | undefined;
}

/** What a Deployment gets, and why. */
export interface Verdict {
  workload: Workload;
  /** One per claim, the main host's first, with a route only where it was granted. */
  hosts: Wish[];
  /** The main host's route, if it reaches a Pod. */
  live: Route | undefined;
  /** Why there is no live route, then why further hosts have none. */
  refusals: Refusal[];
}

export interface Plan {
  /** What Caddy should hold. */
  table: Table;
  changes: Change[];
  /** What a write of this plan must be followed by a read of. Empty when there is nothing to write. */
  touched: Scope;
  verdicts: Map<Key, Verdict>;
  policies: JudgedPolicy[];
  /** Unless this is empty, read it too and plan again. */
  needs: Scope;
}

/** Replaces the routes of the Deployments in view with what they should have, and keeps the rest. Pure. */
export function plan(input: PlanInput): Plan {
  const { rules, view, table, site } = input;
  const byHost = new Map(table.routes.map((route) => [route.host, route]));
  const current = (host: string): Route | undefined => byHost.get(host);
  const policies = new Map([...view.policies].map(([at, list]) => [at, judgePolicies(list, view.services, rules)]));
  const around = { rules, current, services: view.services, policiesFor: reachOf(policies, input) };

  const wishes = [...view.workloads].filter(([key]) => covers(view, key)).map(([, one]) => wishesOf(one, around));
  const { holders, contests } = settleClaims(wishes, { view, rules, current, contests: table.contests });
  const verdicts = wishes.map((one) => verdictOf(one, holders, input));

  const kept = table.routes.filter((route) => !covers(view, route.owner) && !reachesStranger(route, view));
  const routes = [...kept, ...verdicts.flatMap(({ hosts }) => hosts.flatMap(({ route }) => route ?? []))];
  const changes = diff(table.routes, routes);
  const contenders = changedContenders(table.contests, contests);
  const added = verdicts.flatMap(({ hosts }) =>
    hosts.filter(({ route }) => route && current(route.host)?.id !== route.id),
  );
  return {
    table: { routes, contests },
    changes,
    touched: union([
      scopeOf({ keys: [...changes.map(({ route }) => route.owner), ...contenders], claims: contenders.length > 0 }),
      rivalsOf(
        added.map(({ claim }) => claim),
        rules,
      ),
    ]),
    verdicts: new Map(verdicts.map((verdict) => [keyOf(verdict.workload), verdict])),
    policies: [...policies.values()].flat(),
    needs: needsOf(wishes, { rules, view, table, site, current }),
  };
}

/** Even an unreadable namespace loses a route once another namespace's Pod is seen at its address. */
function reachesStranger({ owner, upstream }: Route, view: View): boolean {
  const tenant = view.addresses.get(addressOf(upstream));
  return tenant !== undefined && namespaceOf(tenant) !== namespaceOf(owner);
}

function reachOf(policies: Map<string, JudgedPolicy[]>, { view, rules }: PlanInput): Surroundings["policiesFor"] {
  const cluster = policies.get(rules.policyNamespace ?? "") ?? [];
  return (namespace) =>
    failed(view, "policies", namespace)
      ? undefined
      : { cluster, local: namespace === rules.policyNamespace ? [] : (policies.get(namespace) ?? []) };
}

function verdictOf({ workload, wishes, refusals }: Wishes, holders: Map<string, Key>, input: PlanInput): Verdict {
  const obstacle = (route: Route): Refusal | undefined =>
    siteRefusal(route.host, input.site) ?? conflict(route, holders.get(route.host)) ?? rejected(route, input);

  // Whoever may not have the main host gets no further ones, which would pass for the holder's.
  const mainObstacle = wishes[0]?.route && obstacle(wishes[0].route);
  const hosts = wishes.map((wish): Wish => {
    const refusal = wish.route && (mainObstacle ?? obstacle(wish.route));
    return refusal ? { claim: wish.claim, refusal } : wish;
  });
  const main = hosts[0]?.route;
  const all = new Set([...hosts.flatMap(({ refusal }) => refusal ?? []), ...refusals]);
  return { workload, hosts, live: main?.upstream ? main : undefined, refusals: [...all] };
}

const conflict = ({ host, owner }: Route, holder: Key | undefined): Refusal | undefined =>
  holder === owner ? undefined : refuse("HostConflict", `${host} belongs to Deployment ${holder}.`);

function rejected(route: Route, { rejection }: PlanInput): Refusal | undefined {
  const said = rejection?.(route);
  return said === undefined
    ? undefined
    : refuse("CaddyRejected", `Caddy rejected the route for ${route.host}: ${said}.`);
}

function changedContenders(before: readonly Contest[], after: readonly Contest[]): Key[] {
  const onlyIn = (some: readonly Contest[], others: readonly Contest[]): Contest[] => {
    const known = new Map(others.map(({ host, claimants }) => [host, claimants.join()]));
    return some.filter(({ host, claimants }) => known.get(host) !== claimants.join());
  };
  return [...onlyIn(before, after), ...onlyIn(after, before)].flatMap(({ claimants }) => claimants);
}
