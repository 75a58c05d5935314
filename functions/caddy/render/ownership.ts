import type { Ownership } from "../../plan/policy/fields.ts";
import { type Identity, readingsOf } from "../../plan/policy/identity.ts";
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

/** A CEL test of a text against a pattern, in which `NAMES` stands for the value of the CEL expression `names`. */
const matches = (text: string, pattern: string, names: string): string =>
  `${text}.matches(r'${pattern.replaceAll("NAMES", `(' + ${names} + r')`)}')`;

const NO_ORIGIN: Matcher = { header: { Origin: null } };
/** Over HTTP/2 a WebSocket is a CONNECT. */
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
const OWN_ORIGIN: Matcher = {
  expression: `(" " + ${COLUMNS.origins}).contains(" " + ${ORIGIN_HOST}.lowerAscii() + ":*")`,
};

/** The usual case, which needs no pattern compiled. */
const IS_OWNER: Matcher = { ...varIs(VARS.user, COLUMNS.owner), ...noneOf(varIs(VARS.user, "")) };

function isSharedWith(separator: string): Matcher {
  // Vouch Proxy puts each group in quotes.
  const inList = `(^|[${separator}])[ \\t]*(NAMES|"NAMES")[ \\t]*([${separator}]|$)`;
  const ways = [
    `${COLUMNS.audience} == "signed-in"`,
    matches(USER, "^NAMES$", COLUMNS.users),
    `${COLUMNS.groups} != "" && ${matches(GROUPS, inList, COLUMNS.groups)}`,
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
      subroute(when(noneOf(OWN_ORIGIN), page("wrongOrigin"))),
    ),
    when(noneOf(varIs(VARS.exempt, "true"), IS_OWNER, isSharedWith(groupsSeparator)), page("notYours")),
  );

/**
 * `deny` must hold even if the policy forgets `groupsSeparator`. So a denied name counts between any marks that could
 * separate or quote it. A space is one of those, unless the policy says that its auth service uses another separator.
 */
function isDenied({ deny = [], groupsSeparator = " " }: Ownership): Matcher[] {
  const mark = `[,;|"\\x27\\[\\]${groupsSeparator === " " ? "\\s" : ""}]`;
  const among = (wanted: Identity["kind"], text: string, pattern: string): Matcher[] => {
    const names = new Set(deny.flatMap(readingsOf).flatMap(({ kind, name }) => (kind === wanted ? name : [])));
    return names.size > 0 ? [{ expression: matches(text, pattern, `r"${patternOf([...names])}"`) }] : [];
  };
  return [...among("user", USER, '^"?NAMES"?$'), ...among("group", GROUPS, `(^|${mark})\\s*NAMES\\s*(${mark}|$)`)];
}

/** Comes before the check of ownership, which most policies share. */
export function beforeOwnership({ ownership, signInURL, signOutURL }: ForwardAuth): Handler[] {
  const match = ownership ? isDenied(ownership) : [];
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
