import type { BasicAuth, ForwardAuth, ResolvedForwardAuth } from "../plan/policy.ts";
import { type CaddyRoute, type Handler, literal, UNPOOLED, VARS, variable } from "./json.ts";

/** Many servers read `X_User` as `X-User`, so behind forward auth no header with an underscore passes. */
export const UNDERSCORED = "*_*";

const copyVar = (index: number): string => `caddy_router_copy_${index}`;

/** Go's spelling of a header, which is the only one that Caddy's placeholder for it has. */
const canonical = (name: string): string => name.toLowerCase().replace(/(^|-)[a-z]/g, (start) => start.toUpperCase());

/** The part of a proxy's header edits that takes these cookies out. */
export function withoutCookies(globs: readonly string[] | undefined): object {
  if (!globs) return {};
  const names = globs.map((glob) => glob.replaceAll(".", "\\.").replace("*", "[^=;]*")).join("|");
  const patterns = [`(^|;)\\s*(${names})\\s*=[^;]*`, "^[;\\s]+"];
  return { replace: { Cookie: patterns.map((pattern) => ({ search_regexp: pattern, replace: "" })) } };
}

export const basicAuth = ({ users }: BasicAuth): Handler => ({
  handler: "authentication",
  providers: {
    http_basic: {
      hash: { algorithm: "bcrypt" },
      hash_cache: {},
      accounts: users.map(({ name, bcrypt }) => ({ username: literal(name), password: literal(bcrypt) })),
    },
  },
});

/** Asks the auth service. A 2xx goes on to the next handler; any other answer goes back to the client. */
export function forwardAuth(auth: ResolvedForwardAuth): Handler {
  const copies = auth.copyHeaders.map((name, index) => [
    copyVar(index),
    `{http.reverse_proxy.header.${canonical(name)}}`,
  ]);
  const admit = {
    match: { status_code: [2] },
    routes: [{ handle: [{ handler: "vars", ...Object.fromEntries(copies) }] }],
  };
  const signIn = auth.signInURL ? [{ match: { status_code: [401] }, routes: signInRoutes(auth.signInURL) }] : [];
  // Without a "?", Caddy keeps the client's query, where oauth2-proxy looks for its access rules.
  const uri = auth.path.replace(/[{}]/g, encodeURIComponent) + (auth.path.includes("?") ? "" : "?");
  return {
    handler: "reverse_proxy",
    upstreams: [{ dial: auth.upstream }],
    transport: UNPOOLED,
    rewrite: { method: "GET", uri },
    headers: {
      request: {
        set: {
          "X-Forwarded-Method": ["{http.request.method}"],
          "X-Forwarded-Uri": ["{http.request.uri}"],
          "X-Workspace-Namespace": [variable(VARS.namespace)],
          "X-Workspace-Name": [variable(VARS.name)],
        },
        delete: ["Connection", "Upgrade", UNDERSCORED, ...auth.copyHeaders],
        ...withoutCookies(auth.stripCookies),
      },
    },
    handle_response: [admit, ...signIn],
  };
}

/** The headers that tell the Pod who the visitor is. One that the auth service left out is set to nothing. */
export const copiedHeaders = ({ copyHeaders }: ForwardAuth): Array<[string, string[]]> =>
  copyHeaders.map((name, index) => [name, [variable(copyVar(index))]]);

function signInRoutes(signInURL: string): CaddyRoute[] {
  const location = `${literal(signInURL)}${signInURL.includes("?") ? "&" : "?"}{http.request.uri.query}`;
  return [
    {
      match: [{ header: { Accept: ["*text/html*"] } }],
      handle: [
        // A rewrite URL-encodes the placeholders in its query, which no placeholder of Caddy 2.10 does.
        { handler: "rewrite", uri: "?rd={http.request.scheme}%3A%2F%2F{http.request.hostport}{http.request.uri}" },
        { handler: "static_response", status_code: 302, headers: { Location: [location] } },
      ],
    },
    // Falling off the end of these routes would let the request through.
    { handle: [{ handler: "copy_response" }] },
  ];
}
