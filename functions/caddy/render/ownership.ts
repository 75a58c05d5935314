import { parseIdentity } from "../../plan/policy/identity.ts";
import type { ForwardAuth } from "../../plan/policy/policy.ts";
import { patternOf } from "./access-patterns.ts";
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
import { escapeHtml, page } from "./pages.ts";
import { beforeQuery } from "./way-back.ts";

const [USER, GROUPS] = [variable(VARS.user), variable(VARS.groups)];

/** Each takes a CEL expression for a pattern of names. */
const isUser = (names: string): string => `${USER}.matches("^(" + ${names} + ")$")`;
const isInGroup = (names: string): string => `${GROUPS}.matches("(^|,)[ \\t]*(" + ${names} + ")[ \\t]*(,|$)")`;

const NO_ORIGIN: Matcher = { header: { Origin: null } };
/** Over HTTP/2 a WebSocket is a CONNECT. */
const IS_SAFE: Matcher = { method: ["GET", "HEAD", "OPTIONS"], header: { Upgrade: null } };
/** Under `Referrer-Policy: no-referrer`, a page's own form has `Origin: null`. No script can set this header. */
const SAME_ORIGIN: Matcher = { header: { Origin: ["null"], "Sec-Fetch-Site": ["same-origin"] } };
const OWN_ORIGIN: Matcher = {
  expression: `{http.request.header.Origin}.matches("(?i)^https?://(" + ${COLUMNS.origins} + ")[.]?(:[0-9]+)?$")`,
};

/** The usual case, which needs no pattern compiled. */
const IS_OWNER: Matcher = { ...varIs(VARS.user, COLUMNS.owner), ...noneOf(varIs(VARS.user, "")) };
const IS_ALLOWED: Matcher = {
  expression: `${USER} != "" && (${[
    `${COLUMNS.audience} == "signed-in"`,
    isUser(COLUMNS.users),
    `${COLUMNS.groups} != "" && ${isInGroup(COLUMNS.groups)}`,
  ].join(" || ")})`,
};

/**
 * Runs after the auth service has answered. All hosts share the login cookie, so a page in one workspace could use
 * its visitor's rights in another, were it not for the check of its origin.
 */
export const CHECK_OWNERSHIP: Handler = subroute(
  when(noneOf(NO_ORIGIN, IS_SAFE, SAME_ORIGIN, OWN_ORIGIN), page("wrongOrigin")),
  when(noneOf(varIs(VARS.exempt, "true"), IS_OWNER, IS_ALLOWED), page("notYours")),
);

/** Comes before that check, which all policies share. */
export function beforeOwnership({ ownership, signInURL, signOutURL }: ForwardAuth): Handler[] {
  const denied = ownership?.deny?.map(parseIdentity) ?? [];
  const among = (wanted: string, test: typeof isUser): Matcher[] => {
    const names = denied.filter(({ kind = "user" }) => kind === wanted).map(({ name }) => name);
    return names.length > 0 ? [{ expression: test(`r"${patternOf(names)}"`) }] : [];
  };
  const match = [...among("user", isUser), ...among("group", isInGroup)];
  return [
    ...(signOutURL ? [noteSignOut(signOutURL, signInURL)] : []),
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
