/** The handlers for basic and forward auth, and those that keep login cookies and tokens from tenants. */

import { type BasicAuth, DEFAULT_USER_HEADER } from "../plan/policy/fields.ts";
import type { ForwardAuth } from "../plan/policy/policy.ts";
import {
  always,
  type CaddyRoute,
  type CaddyTraits,
  COLUMNS,
  type Handler,
  isOver,
  LIMITED_HEADERS,
  literal,
  type Matcher,
  noneOf,
  POOLED,
  setVars,
  subroute,
  UNPOOLED,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { PAGE_LOAD } from "./matchers.ts";
import { ONLY_KNOWN_STATUSES } from "./status-codes.ts";

/** Notes the visitor's scheme, which behind a trusted balancer is not that of our own connection. */
export const NOTE_SCHEME: Handler = subroute(
  always(setVars({ [VARS.scheme]: "{http.request.scheme}" })),
  when(
    { ...varIs("trusted_proxy", "true"), header: { "X-Forwarded-Proto": ["https"] } },
    setVars({ [VARS.scheme]: "https" }),
  ),
);

/** Rewrites the query to `rd=` and the visitor's URL, for a sign-in or sign-out link. No proxy may run after it. */
export const NOTE_WAY_BACK: Handler = subroute(
  always(NOTE_SCHEME),
  // A rewrite URL-encodes the placeholders in its query, which no placeholder of Caddy 2.10 does.
  always({ handler: "rewrite", uri: `?rd=${variable(VARS.scheme)}%3A%2F%2F{http.request.hostport}{http.request.uri}` }),
);

export const WAY_BACK = "{http.request.uri.query}";

export const beforeQuery = (url: string): string => url + (url.includes("?") ? "&" : "?");

/** Many servers read `X_User` or `X.User` as `X-User`. These are all the other marks that a header's name may hold. */
const LOOK_ALIKES = [..."_.!#$%&'*+^`|~"].map((mark) => `*${mark}*`);

/** The headers that Caddy deletes under forward auth, so that a visitor cannot forge an identity with them. */
export function unbelievedHeaders({ copyHeaders, ownership }: ForwardAuth): string[] {
  const identity = ownership ? [ownership.userHeader, ownership.groupsHeader] : [];
  return [...LOOK_ALIKES, ...identity.filter((name) => !copyHeaders.map(canonical).includes(canonical(name)))];
}

const copyVar = (index: number): string => `caddy_router_copy_${index}`;

/** Go's spelling of a header, which is the only one that Caddy's placeholder for it has. */
const canonical = (name: string): string => name.toLowerCase().replace(/(^|-)[a-z]/g, (start) => start.toUpperCase());

/** The part of a proxy's header edits that takes these cookies out. */
function withoutCookies(globs: readonly string[] | undefined): object {
  if (!globs) return {};
  const names = globs.map((glob) => glob.replaceAll(".", "\\.").replace("*", "[^=;]*")).join("|");
  const patterns = [`(^|;)\\s*(${names})\\s*=[^;]*`, "^[;\\s]+"];
  return { replace: { Cookie: patterns.map((pattern) => ({ search_regexp: pattern, replace: "" })) } };
}

export const basicAuth = ({ users }: BasicAuth): Handler[] => [
  {
    handler: "authentication",
    providers: {
      http_basic: {
        hash: { algorithm: "bcrypt" },
        hash_cache: {},
        accounts: users.map(({ name, bcrypt }) => ({ username: literal(name), password: literal(bcrypt) })),
      },
    },
  },
  setVars({ [VARS.user]: "{http.auth.user.id}" }),
];

/** What a browser sends before a cross-origin request. It never has cookies, a body or an upgrade. */
export const PREFLIGHT: Matcher = {
  method: ["OPTIONS"],
  header: { Origin: [], "Access-Control-Request-Method": [], Upgrade: null, "Transfer-Encoding": null },
  ...varIs("{http.request.header.Content-Length}", "", "0"),
};

export function forwardAuth(auth: ForwardAuth, caddy: CaddyTraits): Handler[] {
  const exemptions = [
    ...(auth.allowPreflight ? [PREFLIGHT] : []),
    ...(auth.ownership?.allowPublic ? [varIs(COLUMNS.audience, "public", "public-for-now")] : []),
  ];
  const ask = [setVars({ [VARS.askingAuth]: "true" }), askAuthService(auth, caddy)];
  if (exemptions.length === 0) return ask;
  return [
    subroute(
      // An HTTP/2 preflight could carry a body that no header announces. One byte is the lowest limit that Caddy takes.
      ...(auth.allowPreflight ? [when(PREFLIGHT, { handler: "request_body", max_size: 1 })] : []),
      { match: exemptions, handle: [setVars({ [VARS.exempt]: "true" })] },
      when(noneOf(varIs(VARS.exempt, "true")), ...ask),
    ),
  ];
}

const answered = (header: string): string => `{http.reverse_proxy.header.${canonical(header)}}`;

/** An auth service gets 10 s, since the Pod's address may pass to another tenant's Pod while a request waits. */
const TIMEOUTS = { read_timeout: "10s", write_timeout: "10s", response_header_timeout: "10s" };

/** Refuses an answer that took over 10 s. Each byte restarts the timeouts, so a slow service could outlast them. */
const TOO_LATE: CaddyRoute = when(isOver(10, "{http.reverse_proxy.upstream.latency_ms}"), {
  handler: "error",
  status_code: 504,
  error: "the auth service took over 10 s",
});

/** Must end the routes for any answer but a 2xx. Without it, Caddy would go on and let the request through. */
const COPY_RESPONSE: Handler = { handler: "copy_response" };

/** A 2xx goes on to the next handler; any other answer goes back to the client. */
function askAuthService(auth: ForwardAuth, { isRecent, hasMetrics }: CaddyTraits): Handler {
  const { copyHeaders, ownership } = auth;
  const user = { [VARS.user]: answered(ownership?.userHeader ?? DEFAULT_USER_HEADER) };
  const kept = {
    ...user,
    [VARS.askingAuth]: "",
    ...Object.fromEntries(copyHeaders.map((name, index) => [copyVar(index), answered(name)])),
    ...(ownership && { [VARS.groups]: answered(ownership.groupsHeader) }),
  };
  const renewCookies = { handler: "copy_response_headers", include: ["Set-Cookie"] };
  const admit = { match: { status_code: [2] }, routes: [TOO_LATE, { handle: [setVars(kept), renewCookies] }] };
  const signIn = auth.signInURL ? [{ match: { status_code: [401] }, routes: signInRoutes(auth.signInURL) }] : [];
  const forbidden = { match: { status_code: [403] }, routes: [always(setVars(user), COPY_RESPONSE)] };
  // Without a "?", Caddy keeps the client's query, where oauth2-proxy looks for its access rules.
  const uri = auth.path.replace(/[{}]/g, encodeURIComponent) + (auth.path.includes("?") ? "" : "?");
  return {
    handler: "reverse_proxy",
    upstreams: [{ dial: auth.upstream }],
    transport: { ...(isRecent ? POOLED : UNPOOLED), ...TIMEOUTS, ...LIMITED_HEADERS },
    rewrite: { method: "GET", uri },
    headers: {
      request: {
        set: {
          // Set it here, or behind a trusted load balancer Caddy would pass on the value that the visitor sent.
          "X-Forwarded-Host": ["{http.request.hostport}"],
          "X-Forwarded-Method": ["{http.request.method}"],
          "X-Forwarded-Uri": ["{http.request.uri}"],
          "X-Workspace-Namespace": [COLUMNS.namespace],
          "X-Workspace-Name": [COLUMNS.name],
        },
        delete: ["Connection", "Upgrade", ...unbelievedHeaders(auth), ...copyHeaders],
        ...withoutCookies(auth.stripCookies),
      },
    },
    handle_response: [admit, ...signIn, forbidden, ...(hasMetrics ? ONLY_KNOWN_STATUSES : [])],
  };
}

/** The headers that tell the Pod who the visitor is. One that the auth service left out is set to nothing. */
export const copiedHeaders = ({ copyHeaders }: ForwardAuth): Array<[string, string[]]> =>
  copyHeaders.map((name, index) => [name, [variable(copyVar(index))]]);

function signInRoutes(signInURL: string): CaddyRoute[] {
  const Location = [literal(beforeQuery(signInURL)) + WAY_BACK];
  return [
    when(PAGE_LOAD, NOTE_WAY_BACK, { handler: "static_response", status_code: 302, headers: { Location } }),
    always(COPY_RESPONSE),
  ];
}

/**
 * Removes ID tokens from sign-out redirects. oauth2-proxy fills in `{id_token}` in any `rd`, so a tenant's link could
 * send a visitor's token to the tenant's host. Where bearer tokens are accepted, it opens the visitor's workspaces.
 */
export function keepTokensBack(signOutPaths: readonly string[]): Handler {
  // Match all token characters that follow, or a decoy placed before the token would leave part of it in place.
  const Location = [{ search_regexp: "e[wy][\\w-]+[.]e[wy][\\w.-]+", replace: "" }];
  return subroute(
    when(
      { path: signOutPaths.map(literal) },
      { handler: "headers", response: { deferred: true, replace: { Location } } },
    ),
  );
}

/** Takes the login cookies out, and the header too if nothing else was in it. */
export const stripCookies = (globs: readonly string[]): Handler[] => [
  { handler: "headers", request: withoutCookies(globs) },
  subroute(when(varIs("{http.request.header.Cookie}", ""), { handler: "headers", request: { delete: ["Cookie"] } })),
];
