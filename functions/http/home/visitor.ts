/** What Caddy would make of a visitor at one host. It uses the very patterns that Caddy's handlers are built from. */
import { isWithin } from "../../model/addresses.ts";
import { type Access, admittedBy, isPublic } from "../../plan/policy/access.ts";
import type { Ownership } from "../../plan/policy/fields.ts";
import { foldCase } from "../../plan/policy/identity.ts";
import type { ForwardAuth } from "../../plan/policy/policy.ts";
import type { Guard } from "../../plan/result.ts";
import { denyPatterns, groupsPattern, patternOf } from "../../render/ownership.ts";

export interface Visitor {
  user: string;
  /** The auth service's header, as it is. */
  groups: string;
  address: string;
}

/** `mayEnter` is false where the host's `allowCIDRs` keeps the visitor's network out. */
export interface Standing {
  isOwner: boolean;
  mayEnter: boolean;
}

const lowerAscii = (text: string): string => text.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
const matches = (text: string, pattern: string): boolean => new RegExp(pattern, "u").test(text);

/** Another auth service, path or header could give the same name to someone else. */
const namesPeopleAs = ({ upstream, path, ownership }: ForwardAuth): string =>
  `${upstream} ${path} ${ownership?.userHeader.toLowerCase()} ${ownership?.groupsHeader.toLowerCase()}`;

/** Returns a test that gives nothing for a host that does not name the visitor, denies them, or has another sign-in than `home`. */
export function standingOf(visitor: Visitor, home: ForwardAuth): (guard: Guard) => Standing | undefined {
  const [user, groups] = [foldCase(visitor.user), foldCase(visitor.groups)];

  const headers = { user: lowerAscii(visitor.user), group: lowerAscii(visitor.groups) };
  // Many hosts ask the same question, and each answer costs a pattern.
  const answers = new Map<string | Ownership, boolean>();
  function once(question: string | Ownership, answer: () => boolean): boolean {
    if (!answers.has(question)) answers.set(question, answer());
    return answers.get(question) === true;
  }

  const isInGroup = (name: string, separator: string): boolean =>
    groups.includes(name) &&
    matches(
      headers.group,
      groupsPattern(separator).replaceAll("NAMES", () => patternOf([name])),
    );
  const isAmong = (named: Pick<Access, "users" | "groups">, { groupsSeparator = "," }: Ownership): boolean =>
    named.users.includes(user) ||
    named.groups.some((name) => once(groupsSeparator + name, () => isInGroup(name, groupsSeparator)));
  const isDenied = (ownership: Ownership): boolean =>
    once(ownership, () => denyPatterns(ownership).some(({ kind, pattern }) => matches(headers[kind], pattern)));

  return ({ policy: { auth, allowCIDRs }, access }) => {
    const { forward } = auth ?? {};
    if (!forward?.ownership || !isAmong(admittedBy(access), forward.ownership)) return undefined;
    if (namesPeopleAs(forward) !== namesPeopleAs(home)) return undefined;
    if (!isPublic(access) && isDenied(forward.ownership)) return undefined;
    return {
      isOwner: isAmong(admittedBy({ ...access, users: [], groups: [] }), forward.ownership),
      mayEnter: !allowCIDRs || isWithin(visitor.address, allowCIDRs),
    };
  };
}
