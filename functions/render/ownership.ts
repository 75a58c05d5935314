/** The handlers that enforce `ownership`: who may enter, who is denied, and which sites may call or frame a host. */

import { type Access, AUDIENCES, admittedBy } from "../plan/policy/access.ts";
import type { Ownership } from "../plan/policy/fields.ts";
import { casesOf, type Identity, readingsOf } from "../plan/policy/identity.ts";
import { homeUrlOf } from "../plan/policy/login.ts";
import type { ForwardAuth, Policy } from "../plan/policy/policy.ts";
import { beforeQuery } from "./auth.ts";
import {
  COLUMNS,
  type Handler,
  literal,
  type Matcher,
  noneOf,
  setVars,
  subroute,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { SOCKETS } from "./matchers.ts";
import { escapeHtml, page } from "./pages.ts";
import { UNWANTED } from "./transparency.ts";

/** Braces are escaped, so Caddy finds no placeholder in the result. */
function patternFor(character: string): string {
  if (/[\w@-]/.test(character)) return character;
  if (isAscii(character)) return `\\x${character.charCodeAt(0).toString(16)}`;
  const cases = casesOf(character);
  return cases.length > 1 ? `[${cases.join("")}]` : character;
}

const isAscii = (text: string): boolean => /^[ -~]*$/.test(text);

/**
 * The alternatives of an RE2 pattern, which match these folded names as plain text in any letter case. It is for a text whose
 * ASCII letters are in lower case, so only other letters need a class.
 */
export const patternOf = (names: readonly string[]): string =>
  names.map((name) => [...name].map(patternFor).join("")).join("|");

/** The reverse of `patternOf`. */
const namesIn = (pattern: string): string[] =>
  pattern
    .split("|")
    .filter(Boolean)
    .map((name) =>
      name.replace(
        /\[(.)[^\]]*\]|\\x(..)/gu,
        (_, lower, hex) => lower ?? String.fromCharCode(Number.parseInt(hex, 16)),
      ),
    );

type AccessCells = Record<"owner" | "users" | "groups" | "audience", string>;

/** An owner that is a group goes first among the groups. Caddy can lower only ASCII, so any other owner is among the users too. */
export function accessCells(access: Access, shortened: (pattern: string) => string): AccessCells {
  const { users, groups } = admittedBy(access);
  const owner = users === access.users ? "" : access.owner;
  return {
    owner: literal(owner),
    users: shortened(patternOf(isAscii(owner) ? access.users : users)),
    groups: shortened(patternOf(groups)),
    audience: access.audience === "named" ? "" : access.audience,
  };
}

/** The reverse of `accessCells`. */
export function accessIn(cells: AccessCells): Access | undefined {
  const [users, groups] = [namesIn(cells.users), namesIn(cells.groups)];
  const owner = cells.owner.replace(/\\([{}])/g, "$1") || groups.shift()?.replace(/^/, "group:");
  const audience = AUDIENCES.find((one) => one === (cells.audience || "named"));
  return owner && audience ? { owner, users: users.slice(isAscii(cells.owner) ? 0 : 1), groups, audience } : undefined;
}

const [USER, GROUPS] = [variable(VARS.user), variable(VARS.groups)];

/** A CEL test of a text against a pattern. */
const matches = (text: string, pattern: string): string => `${text}.lowerAscii().matches(r'${pattern}')`;

/** Has `NAMES` in a pattern stand for the value of a placeholder. */
const withNames = (pattern: string, names: string): string => pattern.replaceAll("NAMES", `(' + ${names} + r')`);

/** Finds `NAMES` in a list of groups. Vouch Proxy puts each group in quotes. */
export const groupsPattern = (separator: string): string =>
  `(^|[${separator}])[ \\t]*(NAMES|"NAMES")[ \\t]*([${separator}]|$)`;

const NO_ORIGIN: Matcher = { header: { Origin: null } };
/** Leaves out WebSockets, which have `Upgrade` over HTTP/1.1 and are a CONNECT over HTTP/2. */
const IS_SAFE: Matcher = { method: ["GET", "HEAD", "OPTIONS"], header: { Upgrade: null } };
/** Under `Referrer-Policy: no-referrer`, a page's own form has `Origin: null`. No script can set this header. */
const SAME_ORIGIN: Matcher = { header: { Origin: ["null"], "Sec-Fetch-Site": ["same-origin"] } };
const ORIGIN_HOST = "{caddy_router_origin_host}";
const FIND_ORIGIN_HOST: Handler = {
  handler: "map",
  source: "{http.request.header.Origin}",
  destinations: [ORIGIN_HOST],
  mappings: [{ input_regexp: "^https?://([\\w.-]+?)[.]?(:[0-9]+)?$", outputs: ["$1"] }],
  defaults: ["?"],
};
const OWN_ORIGINS = "{caddy_router_own_origins}";
const FIND_OWN_ORIGINS: Handler = {
  handler: "map",
  source: COLUMNS.origins,
  destinations: [OWN_ORIGINS],
  mappings: [{ input: "", outputs: ["{http.request.host}:*"] }],
  defaults: [COLUMNS.origins],
};
const OWN_ORIGIN: Matcher = {
  expression: `(" " + ${OWN_ORIGINS}.lowerAscii()).contains(" " + ${ORIGIN_HOST}.lowerAscii() + ":*")`,
};

/** The visitor is the owner. This usual case is tested first, since it needs no regexp. */
const IS_OWNER: Matcher = { ...varIs(VARS.user, COLUMNS.owner), ...noneOf(varIs(VARS.user, "")) };

function isSharedWith(separator: string): Matcher {
  const ways = [
    `${COLUMNS.audience} == "signed-in"`,
    `${USER}.lowerAscii() == ${COLUMNS.owner}`,
    `${COLUMNS.users} != "" && ${matches(USER, withNames("^NAMES$", COLUMNS.users))}`,
    `${COLUMNS.groups} != "" && ${matches(GROUPS, withNames(groupsPattern(separator), COLUMNS.groups))}`,
  ];
  return { expression: `${USER} != "" && (${ways.join(" || ")})` };
}

/**
 * Runs after the auth service has answered. All hosts share the login cookie, so a page in one workspace could use
 * its visitor's rights in another, were it not for the check of its origin.
 */
export const checkOwnership = ({ groupsSeparator = "," }: Ownership): Handler =>
  subroute(
    when(
      noneOf(NO_ORIGIN, IS_SAFE, SAME_ORIGIN),
      FIND_ORIGIN_HOST,
      FIND_OWN_ORIGINS,
      subroute(when(noneOf(OWN_ORIGIN), page("wrongOrigin"))),
    ),
    when(noneOf(varIs(VARS.exempt, "true"), IS_OWNER, isSharedWith(groupsSeparator)), page("notYours")),
  );

/**
 * `deny` must hold even if the policy forgets `groupsSeparator`. So a denied name counts between any marks that could
 * separate or quote it. A space is one of those, unless the policy says that its auth service uses another separator.
 */
export function denyPatterns({
  deny = [],
  groupsSeparator = " ",
}: Ownership): Array<{ kind: Identity["kind"]; pattern: string }> {
  const mark = `[,;|"\\x27\\[\\]${groupsSeparator === " " ? " \\t" : ""}]`;
  const around = { user: ['^"?', '"?$'], group: [`(^|${mark})[ \\t]*`, `[ \\t]*(${mark}|$)`] };
  return (["user", "group"] as const).flatMap((kind) => {
    const names = new Set(deny.flatMap(readingsOf).flatMap((one) => (one.kind === kind ? one.name : [])));
    return names.size > 0 ? { kind, pattern: around[kind].join(`(${patternOf([...names])})`) } : [];
  });
}

const isDenied = (ownership: Ownership): Matcher[] =>
  denyPatterns(ownership).map(({ kind, pattern }) => ({
    expression: matches(kind === "user" ? USER : GROUPS, pattern),
  }));

/** The links of a refusal's page, and `deny`. They are a stage of their own, so that policies can share the ownership check. */
export function beforeOwnership(auth: ForwardAuth): Handler[] {
  const { ownership, signInURL, signOutURL } = auth;
  const homeUrl = homeUrlOf(auth);
  const match = ownership ? isDenied(ownership) : [];
  return [
    ...(signOutURL ? [noteSignOut(signOutURL, signInURL)] : []),
    ...(homeUrl ? [setVars({ [VARS.homeLink]: `<a href="${homeUrl}">Your workspaces</a> ` })] : []),
    ...(match.length > 0
      ? [subroute(when(noneOf(varIs(VARS.exempt, "true")), subroute({ match, handle: [page("denied")] })))]
      : []),
  ];
}

function noteSignOut(signOutURL: string, signInURL: string | undefined): Handler {
  const signOut = literal(escapeHtml(beforeQuery(signOutURL)));
  const via = signInURL && `${signOut}rd=${encodeURIComponent(`${beforeQuery(signInURL)}rd=`)}`;
  return setVars({ [VARS.signOut]: signOut, [VARS.signOutVia]: via ?? "" });
}

const CSP = "Content-Security-Policy";
const HEADER_NAME = "{caddy_router_framing_header}";

/** If the app says who may frame it, our header gets a name that is then deleted. Caddy has no other way to add one on a condition. */
const CHOOSE_NAME: Handler = {
  handler: "map",
  source: `{http.response.header.${CSP}}`,
  destinations: [HEADER_NAME],
  mappings: [{ input_regexp: "(?i)frame-ancestors", outputs: [UNWANTED] }],
  defaults: [CSP],
};

/** A browser enforces each of several policies, so the app's own still holds. */
const ADD_POLICY: Handler = {
  handler: "headers",
  response: {
    require: { headers: { "X-Frame-Options": null } },
    add: { [HEADER_NAME]: [`frame-ancestors ${OWN_ORIGINS}`] },
    delete: [UNWANTED],
  },
};

/**
 * All hosts share the login cookie, so a page in one workspace could frame another and trick its visitor into clicking.
 * Only hosts of its own workload may therefore frame a private host, unless its app or its policy says otherwise.
 */
export function framing({ auth, responseHeaders }: Policy): Handler[] {
  const isRemoved = responseHeaders?.remove.some((name) => name.toLowerCase() === CSP.toLowerCase());
  if (!auth?.forward?.ownership || isRemoved) return [];
  return [subroute(when(noneOf(varIs(VARS.exempt, "true"), ...SOCKETS), FIND_OWN_ORIGINS, CHOOSE_NAME, ADD_POLICY))];
}
