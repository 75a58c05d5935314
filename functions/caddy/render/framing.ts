/**
 * All hosts share the login cookie, so a page in one workspace could frame another and trick its visitor into clicking there.
 * A private host may therefore be framed only by hosts of its own Deployment, unless its app or its policy says otherwise.
 */
import { COLUMNS, type Handler, noneOf, subroute, VARS, varIs, when } from "./json.ts";
import { SOCKETS } from "./matchers.ts";

const CSP = "Content-Security-Policy";
const HEADER_NAME = "{caddy_router_framing_header}";

/** Caddy cannot add a header on the condition that another lacks a word. So where ours is not wanted, it gets this name, and is deleted. */
const UNWANTED = "Caddy-Router-Unwanted";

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
    add: { [HEADER_NAME]: [`frame-ancestors ${COLUMNS.origins}`] },
    delete: [UNWANTED],
  },
};

export const REFUSE_FRAMING: Handler = subroute(
  when(noneOf(varIs(VARS.exempt, "true"), ...SOCKETS), CHOOSE_NAME, ADD_POLICY),
);
