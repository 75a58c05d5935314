/** The bounds of a RoutePolicy. The CRD enforces them at `kubectl apply`, and the function again when it reads. */

export const MAX = {
  targets: 32,
  headers: 32,
  cidrs: 64,
  users: 32,
  cookies: 16,
  paths: 32,
  name: 128,
  text: 2048,
  specBytes: 8192,
} as const;

/** Valid as both RE2 and JavaScript. Those that CEL quotes hold no backslash. */
export const PATTERNS = {
  /** No `*`, which Caddy reads as a wildcard, and no `_`, which servers read as `-`. */
  header: "^[A-Za-z][A-Za-z0-9-]{0,127}$",
  cookie: "^([A-Za-z0-9_.-]+|[A-Za-z0-9_.-]*[*][A-Za-z0-9_.-]*)$",
  /** A cost from 4 to 14: each step doubles the CPU time that a wrong password takes from every tenant. */
  bcrypt: "^[$]2[aby][$](0[4-9]|1[0-4])[$][./A-Za-z0-9]{53}$",
  /** With a backslash, an escaped name could equal another, and Caddy would reject the write. */
  user: "^[^:\\\\]+$",
  service: "^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$",
  path: '^/[!-"$-~]*$',
  url: '^https?://[A-Za-z0-9.:-]+([/?][!-"$-~]*)?$',
  /** Caddy's path matcher gives `%`, `?`, `[`, `{` and an inner `*` meanings of their own. */
  ignoredPath: "^/[A-Za-z0-9._~:@=/-]*[*]?$",
  duration: "^ *([0-9]{1,5}([.][0-9]{1,3})? *[smhSMH] *){1,3}$",
  quantity: "^[0-9]{1,12}([.][0-9]{1,6})?([kKMGT]i?)?$",
} as const;

/** They frame the message or carry a WebSocket, so no policy may touch them. */
export const FRAMING_HEADERS: readonly string[] = ["connection", "content-length", "transfer-encoding", "upgrade"];

export const DEFAULT_STRIP_COOKIES: readonly string[] = ["_oauth2_proxy*"];

/** Where oauth2-proxy puts them. */
export const DEFAULT_IDENTITY_HEADERS = { user: "X-Auth-Request-Email", groups: "X-Auth-Request-Groups" } as const;

/** In seconds. Knative's activator gives up on a request after five minutes. */
export const SLEEP = { leastAfter: 5, defaultHold: 60, longestHold: 240 } as const;
