import { annotation, READ, tooLong } from "../../model/annotations.ts";
import type { PortRef } from "../../model/names.ts";
import type { Workload } from "../../model/objects.ts";
import { isRefusal, quote, type Refusal, refuse } from "../../model/reasons.ts";
import { memoizer } from "../../runtime/memoize.ts";
import type { Backend } from "../backend.ts";
import type { Claim } from "../claims.ts";
import { isIdentity, parseIdentity, spelledOut } from "./identity.ts";
import { type Share, sharesNothing, sharesOf } from "./share.ts";

/** Who may enter one host under a policy with `ownership`. Names have their case folded. */
export interface Access {
  /** A user, or `group:NAME`. */
  owner: string;
  users: string[];
  groups: string[];
  /** With `named`, only the owner, `users` and `groups` may enter. `public-for-now` comes from a share that ends. */
  audience: (typeof AUDIENCES)[number];
}

export const AUDIENCES = ["named", "signed-in", "public", "public-for-now"] as const;

export const isPublic = ({ audience }: Access): boolean => audience.startsWith("public");

/** What a workload's annotations say about access. Each share has the container port that it opens. */
export interface Sharing {
  owner: string;
  shares: Share[];
  /** Why some or all of the share annotation has no effect. */
  problems: Refusal[];
}

const NO_OWNER = refuse("NoOwner", `A RoutePolicy checks ownership, and the workload has no ${READ.owner}.`);
const PUBLIC_MAIN_PORT = refuse("ShareNotAllowed", "The main port cannot be public.");
const PUBLIC_NOT_ALLOWED = refuse("ShareNotAllowed", "No port can be public, since the RoutePolicy lacks allowPublic.");

const GROUP = "group:";

/** Reads the owner annotation. An ambiguous value is taken as one name, the reading that admits the fewest people. */
function ownerOf(workload: Workload): Omit<Sharing, "shares"> | Refusal {
  const text = annotation(workload, "owner");
  if (text === undefined) return tooLong(workload, "owner") ?? NO_OWNER;
  const identity = parseIdentity(text);
  const { kind, name, isAmbiguous } = identity;
  const mistake = (why: string): Refusal =>
    refuse("InvalidAnnotation", `${READ.owner} is ${quote(text)}, which ${why}.`);
  if (!isIdentity(name) || name.startsWith(GROUP)) return mistake("cannot name a user or a group");
  const advice = `If it is one, write ${spelledOut(identity)}. Further people belong in ${READ.share}`;
  return {
    owner: kind === "group" ? GROUP + name : name,
    problems: isAmbiguous ? [mistake(`is read as a single name. ${advice}`)] : [],
  };
}

const memoized = memoizer<string>();

/** The owner annotation in a normal form, so that two spellings compare equal. Empty if it is missing or invalid. */
export const ownerNameOf = (workload: Workload): string =>
  memoized(workload, [], () => {
    const owned = ownerOf(workload);
    return isRefusal(owned) ? "" : owned.owner;
  });

/** All who may enter by name, the owner first. */
export const admittedBy = ({ owner, users, groups }: Access): Pick<Access, "users" | "groups"> =>
  owner.startsWith(GROUP)
    ? { users, groups: [owner.slice(GROUP.length), ...groups] }
    : { users: [owner, ...users], groups };

export function sharingOf(
  workload: Workload,
  claims: readonly Claim[],
  backend: Backend,
  now: number,
): Sharing | Refusal {
  const owned = ownerOf(workload);
  if (isRefusal(owned)) return owned;
  const sharing = (shares: Share[], ...problems: Refusal[]): Sharing => ({
    owner: owned.owner,
    shares,
    problems: [...owned.problems, ...problems],
  });
  const all = sharesOf(workload);
  if (isRefusal(all)) return sharing([], all);
  const entries = all.filter(({ until }) => until === undefined || until > now);

  const reachedBy = (ref = backend.mainPort): PortRef | undefined => backend.resolve(ref)?.reaches;
  const hasHost = ({ port }: Share): boolean =>
    reachedBy(port) !== undefined && claims.some((claim) => reachedBy(claim.port) === reachedBy(port));
  const hostless = entries.find((entry) => !hasHost(entry));
  if (hostless) return sharing([], sharesNothing(whyHostless(hostless, backend), "InvalidPort"));

  const shares = entries.map((entry) => ({ ...entry, port: reachedBy(entry.port) }));
  const allowed = shares.filter(({ kind, port }) => kind !== "public" || port !== reachedBy());
  return allowed.length < shares.length ? sharing(allowed, PUBLIC_MAIN_PORT) : sharing(shares);
}

/** The message mentions quoting, since an unquoted name such as `cn=web,ou=teams` is parsed as entries for ports. */
const whyHostless = ({ port }: Share, { mainPort }: Backend): string =>
  `port ${quote(String(port ?? mainPort))} has no host. List it in ${READ.ports}, or if it is part of a name that holds commas, ` +
  'quote that name, as in group:"cn=web,ou=teams"';

/** For a route that cannot be planned afresh. Its port is not known, so it loses whoever any ended share names. */
export function withoutEnded(access: Access, workload: Workload, now: number): Access {
  const shares = sharesOf(workload);
  const ended = isRefusal(shares) ? [] : shares.filter(({ until = Infinity }) => until <= now);
  const lasts = (kind: string, name = ""): boolean => !ended.some((one) => one.kind === kind && one.name === name);
  return {
    ...access,
    users: access.users.filter((name) => lasts("user", name)),
    groups: access.groups.filter((name) => lasts("group", name)),
    audience: lasts(isPublic(access) ? "public" : access.audience) ? access.audience : "named",
  };
}

export function accessTo(
  containerPort: PortRef,
  { owner, shares, problems }: Sharing,
  allowPublic: boolean,
): { access: Access; shares: Share[]; problems: Refusal[] } {
  const here = shares.filter(({ port }) => port === containerPort);
  const named = (wanted: Share["kind"]): string[] =>
    [...new Set(here.filter(({ kind }) => kind === wanted).map(({ name }) => name))].sort();
  const wantsPublic = named("public").length > 0;
  const everyone = here.some(({ kind, until }) => kind === "public" && until === undefined)
    ? "public"
    : "public-for-now";
  const signedIn = named("signed-in").length > 0 ? "signed-in" : "named";
  return {
    access: {
      owner,
      users: named("user"),
      groups: named("group"),
      audience: wantsPublic && allowPublic ? everyone : signedIn,
    },
    shares: here.filter(({ kind }) => kind !== "public" || allowPublic),
    problems: wantsPublic && !allowPublic ? [...problems, PUBLIC_NOT_ALLOWED] : problems,
  };
}
