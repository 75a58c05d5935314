import { type BasicAuth, DEFAULT_USER_HEADER } from "../plan/policy/fields.ts";
import type { ForwardAuth } from "../plan/policy/policy.ts";
import {
  always,
  type CaddyRoute,
  COLUMNS,
  type Handler,
  isOver,
  LIMITED_HEADERS,
  literal,
  type Matcher,
  noneOf,
  setVars,
  subroute,
  UNPOOLED,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { PAGE_LOAD } from "./matchers.ts";

/** The link that a visitor asked for, as the query `rd=…` of a sign-in or a sign-out. */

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

/** Many servers read `X_User` or `X.User` as `X-User`. These are all the other marks that a header's name may hold. */
const LOOK_ALIKES = [..."_.!#$%&'*+^`|~"].map((mark) => `*${mark}*`);

/** Behind forward auth, the headers that the Pod gets neither from a visitor nor from the auth service. */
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

export function forwardAuth(auth: ForwardAuth): Handler[] {
  const exemptions = [
    ...(auth.allowPreflight ? [PREFLIGHT] : []),
    ...(auth.ownership?.allowPublic ? [varIs(COLUMNS.audience, "public")] : []),
  ];
  const ask = [setVars({ [VARS.askingAuth]: "true" }), askAuthService(auth)];
  if (exemptions.length === 0) return ask;
  return [
    subroute(
      // Over HTTP/2, no header tells of a body. Caddy has no lower limit than this.
      ...(auth.allowPreflight ? [when(PREFLIGHT, { handler: "request_body", max_size: 1 })] : []),
      { match: exemptions, handle: [setVars({ [VARS.exempt]: "true" })] },
      when(noneOf(varIs(VARS.exempt, "true")), ...ask),
    ),
  ];
}

const answered = (header: string): string => `{http.reverse_proxy.header.${canonical(header)}}`;

/** While a request waits, its Pod's address may pass to a stranger, so an auth service gets 10 s in all. */
const TIMEOUTS = { read_timeout: "10s", write_timeout: "10s", response_header_timeout: "10s" };

/** Each timeout starts again with every byte, so a service that trickles can outlast them. Its answer is then void. */
const TOO_LATE: CaddyRoute = when(isOver(10, "{http.reverse_proxy.upstream.latency_ms}"), {
  handler: "error",
  status_code: 504,
  error: "the auth service took over 10 s",
});

/** It ends the routes for an answer that is no 2xx. Falling off their end would let the request through. */
const COPY_RESPONSE: Handler = { handler: "copy_response" };

/** A 2xx goes on to the next handler; any other answer goes back to the client. */
function askAuthService(auth: ForwardAuth): Handler {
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
    transport: { ...UNPOOLED, ...TIMEOUTS, ...LIMITED_HEADERS },
    rewrite: { method: "GET", uri },
    headers: {
      request: {
        set: {
          // From a trusted balancer, Caddy would pass on the one that the visitor sent.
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
    handle_response: [admit, ...signIn, forbidden],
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
 * oauth2-proxy puts the visitor's ID token in place of `{id_token}` in any way back, so a tenant's link could have it sent
 * to their own host. Where bearer tokens are accepted, it would open the visitor's workspaces.
 */
export function keepTokensBack(signOutPaths: readonly string[]): Handler {
  // To the end of the run, or a decoy before the token would spare a part of it.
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
