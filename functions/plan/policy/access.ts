import { annotation, READ, tooLong } from "../annotations.ts";
import type { Backend } from "../backend.ts";
import type { Claim } from "../claims.ts";
import type { Deployment } from "../model.ts";
import type { PortRef } from "../names.ts";
import { isRefusal, quote, type Refusal, refuse } from "../reasons.ts";
import { foldCase, isIdentity, parseIdentity } from "./identity.ts";
import { parseShares, type Share } from "./share.ts";

/** Who may enter one host under a policy with `ownership`. Names have their case folded. */
export interface Access {
  /** A user, or `group:NAME`. */
  owner: string;
  users: string[];
  groups: string[];
  /** `named`: only those above. */
  audience: "named" | "signed-in" | "public";
}

/** What a Deployment's annotations say about access. Each share has the container port that it opens. */
export interface Sharing {
  owner: string;
  shares: Share[];
  /** Why some or all of the share annotation has no effect. */
  problems: Refusal[];
}

const NO_OWNER = refuse("NoOwner", `A RoutePolicy checks ownership, and the Deployment has no ${READ.owner}.`);
const PUBLIC_MAIN_PORT = refuse("ShareNotAllowed", "The main port cannot be public.");
const PUBLIC_NOT_ALLOWED = refuse("ShareNotAllowed", "No port can be public, since the RoutePolicy lacks allowPublic.");

function ownerOf(deployment: Deployment): string | Refusal {
  const owner = annotation(deployment, "owner");
  if (owner === undefined) return tooLong(deployment, "owner") ?? NO_OWNER;
  const { kind, name } = parseIdentity(owner);
  if (!isIdentity(name)) {
    return refuse("InvalidAnnotation", `${READ.owner} is ${quote(owner)}, which cannot name a user or a group.`);
  }
  return kind === "group" ? `group:${name}` : foldCase(owner);
}

/** All who may enter by name, the owner first. */
export function admittedBy({ owner, users, groups }: Access): Pick<Access, "users" | "groups"> {
  const { kind, name } = parseIdentity(owner);
  return kind === "group" ? { users, groups: [name, ...groups] } : { users: [owner, ...users], groups };
}

export function sharingOf(deployment: Deployment, claims: readonly Claim[], backend: Backend): Sharing | Refusal {
  const owner = ownerOf(deployment);
  if (isRefusal(owner)) return owner;
  const sharing: Sharing = { owner, shares: [], problems: [] };
  const entries = tooLong(deployment, "share") ?? parseShares(annotation(deployment, "share") ?? "");
  if (isRefusal(entries)) return { ...sharing, problems: [entries] };

  const reachedBy = (ref = backend.mainPort): PortRef | undefined => backend.resolve(ref)?.reaches;
  for (const entry of entries) {
    const port = reachedBy(entry.port);
    if (port === undefined || !claims.some((claim) => reachedBy(claim.port) === port)) {
      const name = quote(String(entry.port ?? backend.mainPort));
      sharing.problems.push(
        refuse("InvalidPort", `Port ${name} in ${READ.share} has no host; list it in ${READ.ports}.`),
      );
    } else if (entry.kind === "public" && port === reachedBy()) sharing.problems.push(PUBLIC_MAIN_PORT);
    else sharing.shares.push({ ...entry, port });
  }
  return sharing;
}

export function accessTo(
  containerPort: PortRef,
  { owner, shares, problems }: Sharing,
  allowPublic: boolean,
): { access: Access; problems: Refusal[] } {
  const here = shares.filter(({ port }) => port === containerPort);
  const named = (wanted: Share["kind"]): string[] =>
    [...new Set(here.filter(({ kind }) => kind === wanted).map(({ name }) => name))].sort();
  const wantsPublic = named("public").length > 0;
  const signedIn = named("signed-in").length > 0 ? "signed-in" : "named";
  return {
    access: {
      owner,
      users: named("user"),
      groups: named("group"),
      audience: wantsPublic && allowPublic ? "public" : signedIn,
    },
    problems: wantsPublic && !allowPublic ? [...problems, PUBLIC_NOT_ALLOWED] : problems,
  };
}
