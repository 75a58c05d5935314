import { WRITTEN } from "./annotations.ts";
import { type Claim, claimsOf, strongerFirst } from "./claims.ts";
import { compare, type Key, keyOf, type Rules } from "./model.ts";
import { ALL } from "./scope.ts";
import type { Contest, Route } from "./table.ts";
import { covers, type View } from "./view.ts";
import type { Wish, Wishes } from "./wishes.ts";

export interface Settlement {
  /** Who has each host that a Deployment in view wants. */
  holders: Map<string, Key>;
  contests: Contest[];
}

interface Field {
  view: View;
  rules: Rules;
  contests: readonly Contest[];
  current(host: string): Route | undefined;
}

/** Decides who gets each wanted host. A Deployment that could not be read keeps what it has. */
export function settleClaims(all: readonly Wishes[], { view, rules, contests, current }: Field): Settlement {
  const unseen = (key: Key): boolean => !covers(view, key);
  const recorded = new Map(contests.map(({ host, claimants }) => [host, claimants]));
  const settlement: Settlement = { holders: new Map(), contests: [] };
  const wishes = all.flatMap((one) => one.wishes);
  const pressed = new Set(wishes.filter(({ route }) => route).map(({ claim }) => claim));

  for (const [host, claims] of claimsOnWantedHosts(wishes, view, rules)) {
    // An idle further claim cannot matter beside a main one, and a lookup of rivals by name would not find it.
    const hasMain = claims.some(({ main }) => main);
    const relevant = claims.filter((claim) => claim.main || !hasMain || pressed.has(claim));
    const ranked = relevant.sort(strongerFirst).map(({ claimant }) => keyOf(claimant));
    const incumbent = current(host)?.owner;
    const suspected = recorded.get(host) ?? (incumbent ? [] : claims.flatMap((claim) => unreadHolders(claim, view)));
    const unranked = suspected.filter((key) => unseen(key) && !ranked.includes(key));
    const stays = incumbent && (unseen(incumbent) || (unranked.length > 0 && ranked[0] === incumbent));
    const holder = stays ? incumbent : (unranked[0] ?? ranked[0]);
    if (!holder) continue;
    settlement.holders.set(host, holder);
    const claimants = [...new Set([holder, ...ranked, ...unranked])].sort();
    if (claimants.length > 1) settlement.contests.push({ host, claimants });
  }

  const undecided = contests.filter(({ host, claimants }) => !settlement.holders.has(host) && claimants.some(unseen));
  settlement.contests = [...settlement.contests, ...undecided].sort((a, b) => compare(a.host, b.host));
  return settlement;
}

/** When Caddy has lost our record of a contest, the loser's status still tells that there was one. */
function unreadHolders({ claimant: { name, annotations } }: Claim, { failures }: View): Key[] {
  if (annotations[WRITTEN.reason] !== "HostConflict" || annotations[WRITTEN.url]) return [];
  return failures
    .filter(({ part, forbidden, namespace }) => part !== "policies" && !forbidden && namespace !== ALL)
    .map(({ namespace }) => keyOf({ namespace, name }));
}

function claimsOnWantedHosts(wishes: readonly Wish[], view: View, rules: Rules): Map<string, Claim[]> {
  const wanted = new Map(wishes.filter(({ route }) => route).map(({ claim }): [string, Claim[]] => [claim.host, []]));
  for (const { claim } of wishes) wanted.get(claim.host)?.push(claim);
  for (const claimant of view.claimants) {
    if (covers(view, keyOf(claimant))) continue;
    for (const claim of claimsOf(claimant, rules).claims) wanted.get(claim.host)?.push(claim);
  }
  return wanted;
}
