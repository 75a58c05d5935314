/** The link that a visitor asked for, as the query `rd=…` of a sign-in or a sign-out. */
import { always, type Handler, setVars, subroute, VARS, varIs, variable, when } from "./json.ts";

/** It changes the request, so only an answer of our own may follow. */
export const NOTE_WAY_BACK: Handler = subroute(
  always(setVars({ [VARS.scheme]: "{http.request.scheme}" })),
  when(
    { ...varIs("trusted_proxy", "true"), header: { "X-Forwarded-Proto": ["https"] } },
    setVars({ [VARS.scheme]: "https" }),
  ),
  // A rewrite URL-encodes the placeholders in its query, which no placeholder of Caddy 2.10 does.
  always({ handler: "rewrite", uri: `?rd=${variable(VARS.scheme)}%3A%2F%2F{http.request.hostport}{http.request.uri}` }),
);

export const WAY_BACK = "{http.request.uri.query}";

export const beforeQuery = (url: string): string => url + (url.includes("?") ? "&" : "?");
