import { COLUMNS, type Handler, type Matcher, noneOf, subroute, VARS, varIs, variable, when } from "./json.ts";
import { page } from "./pages.ts";

const [USER, GROUPS] = [variable(VARS.user), variable(VARS.groups)];

const NO_ORIGIN: Matcher = { header: { Origin: null } };
/** Over HTTP/2 a WebSocket is a CONNECT. */
const IS_SAFE: Matcher = { method: ["GET", "HEAD", "OPTIONS"], header: { Upgrade: null } };
const OWN_ORIGIN: Matcher = {
  expression: `{http.request.header.Origin}.matches("(?i)^https?://(" + ${COLUMNS.origins} + ")[.]?(:[0-9]+)?$")`,
};

/** The usual case, which needs no pattern compiled. */
const IS_OWNER: Matcher = { ...varIs(VARS.user, COLUMNS.owner), ...noneOf(varIs(VARS.user, "")) };
const IS_ALLOWED: Matcher = {
  expression: `${USER} != "" && (${[
    `${COLUMNS.audience} == "signed-in"`,
    `${USER}.matches("^(" + ${COLUMNS.users} + ")$")`,
    `${COLUMNS.groups} != "" && ${GROUPS}.matches("(^|,)[ \\t]*(" + ${COLUMNS.groups} + ")[ \\t]*(,|$)")`,
  ].join(" || ")})`,
};

/**
 * Runs after the auth service has answered. All hosts share the login cookie, so a page in one workspace could use
 * its visitor's rights in another, were it not for the check of its origin.
 */
export const CHECK_OWNERSHIP: Handler = subroute(
  when(noneOf(NO_ORIGIN, IS_SAFE, OWN_ORIGIN), page("wrongOrigin")),
  when(noneOf(varIs(VARS.exempt, "true"), IS_OWNER, IS_ALLOWED), page("notYours")),
);
