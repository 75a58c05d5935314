import { addressOf } from "./addresses.ts";
import type { Key, Rules } from "./model.ts";
import { rivalsOf } from "./rivals.ts";
import { includes, isEverything, NOTHING, type Scope, scopeOf } from "./scope.ts";
import { type Site, siteRefusal } from "./site.ts";
import type { Route, Table } from "./table.ts";
import type { View } from "./view.ts";
import type { Wishes } from "./wishes.ts";

interface Known {
  rules: Rules;
  view: View;
  table: Table;
  site: Site;
  current(host: string): Route | undefined;
}

/** What else must be read before a plan for this view can be trusted. */
export function needsOf(all: readonly Wishes[], { rules, view, table, site, current }: Known): Scope {
  if (isEverything(view.scope)) return NOTHING;
  const wishes = all.flatMap((one) => one.wishes);
  const claimed = new Set(wishes.map(({ claim }) => claim.host));
  const inScope = (key: Key): boolean => includes(view.scope, key);
  const reused = (address: string, owner: Key): boolean =>
    view.scope.addresses.has(address) || (view.addresses.get(address) ?? owner) !== owner;

  const inDoubt = table.routes.filter(
    ({ host, upstream, owner }) => claimed.has(host) || reused(addressOf(upstream), owner) || siteRefusal(host, site),
  );
  const contests = table.contests.filter(({ host, claimants }) => claimed.has(host) || claimants.some(inScope));
  const involved = [...inDoubt.map(({ owner }) => owner), ...contests.flatMap(({ claimants }) => claimants)];
  const unheld = wishes.filter(({ route }) => route && current(route.host)?.id !== route.id).map(({ claim }) => claim);
  const rivals = view.scope.claims ? NOTHING : rivalsOf(unheld, rules);
  return scopeOf({ keys: [...involved, ...rivals.keys].filter((key) => !inScope(key)), claims: rivals.claims });
}
