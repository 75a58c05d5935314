/** The types of Caddy's JSON config, builders for it, and the names of our variables and placeholders. */

export interface Handler {
  handler: string;
  routes?: CaddyRoute[];
  [field: string]: unknown;
}

export interface Matcher {
  host?: string[];
  [name: string]: unknown;
}

export interface CaddyRoute {
  "@id"?: string;
  match?: Matcher[];
  handle?: Handler[];
  terminal?: boolean;
}

export interface Server {
  listen?: string[];
  protocols?: string[];
  enable_full_duplex?: boolean;
  max_header_bytes?: number;
  read_header_timeout?: number | string;
  listen_protocols?: Array<string[] | null>;
  tls_connection_policies?: unknown[];
  automatic_https?: { disable?: boolean; disable_redirects?: boolean; skip?: string[] };
  routes?: CaddyRoute[];
  errors?: { routes?: CaddyRoute[] };
  named_routes?: Record<string, CaddyRoute>;
  [field: string]: unknown;
}

export interface Config {
  admin?: { listen?: string };
  apps?: {
    http?: { metrics?: object; http_port?: number; https_port?: number; servers?: Record<string, Server> };
    tls?: { certificates?: { load_files?: unknown; load_folders?: unknown } };
  };
}

/** What we know of the Caddy that a route is rendered for. */
export interface CaddyTraits {
  /** It has proved to be 2.11.5 or later, so a call that it makes before the Pod's may use a pool. See `UNPOOLED`. */
  isRecent?: boolean;
  /** Its HTTP metrics are on. */
  hasMetrics?: boolean;
}

/** Our route's `@id`, and the name of the named route that we fill instead when there is one. */
export const ROUTE_ID = "caddy-router";

/** Caddy expands `{env.X}` and `{file.…}` in most strings. Users' text passes through here to stay text. */
export const literal = (text: string): string => text.replace(/[{}]/g, "\\$&");

export const variable = (name: string): string => `{http.vars.${name}}`;

/** The request variables that our handlers set for those after them. */
export const VARS = {
  upstream: "caddy_router_upstream",
  /** The index of the host's route config in `Rows.configs`. */
  index: "caddy_router_index",
  /** The id of the handlers that the request runs. Empty for a host that is not ours. */
  config: "caddy_router_config",
  /** The prefix of the path that has a row of its own, if any. */
  prefix: "caddy_router_prefix",
  answer: "caddy_router_answer",
  protocol: "caddy_router_protocol",
  /** Set until the host table has answered with a row. */
  lookingUp: "caddy_router_looking_up",
  /** The row's columns that have no variable of their own, separated by tabs. */
  cells: "caddy_router_cells",
  /** The part of the row that says who may enter, as it was when it admitted the request. */
  admittedBy: "caddy_router_admitted_by",
  /** Set until the auth service has admitted the request. */
  askingAuth: "caddy_router_asking_auth",
  /** The policy's `signOutURL` as HTML, ready for a further query. */
  signOut: "caddy_router_sign_out",
  /** `signOut` with `signInURL` as its `rd`. The page's script appends the visitor's URL. */
  signOutVia: "caddy_router_sign_out_via",
  /** From the auth service's answer. */
  user: "caddy_router_user",
  groups: "caddy_router_groups",
  /** Set when the request needs no sign-in. */
  exempt: "caddy_router_exempt",
  scheme: "caddy_router_scheme",
  /** The Host as it was sent, if that ended in a dot. */
  dottedHost: "caddy_router_dotted_host",
  /** How a request counts as activity. Empty for a host that cannot sleep. */
  kind: "caddy_router_kind",
  /** The IPv6 zone that gives the request a name of its own in Caddy's list of upstreams. */
  zone: "caddy_router_zone",
  /** Set while the request has no Pod to go to. */
  holding: "caddy_router_holding",
  /** `true` when the function has named a Pod that may not listen yet. */
  starting: "caddy_router_starting",
  /** Of a wake call that returned no upstream: its status, and the page and the cause that it names, if any. */
  wakeStatus: "caddy_router_wake_status",
  wakePage: "caddy_router_wake_page",
  wakeCause: "caddy_router_wake_cause",
  /** Set for a held request that comes from a browser's window. */
  browser: "caddy_router_browser",
  /** A link to the home page, as HTML. */
  homeLink: "caddy_router_home_link",
} as const;

/**
 * The placeholders for the cells of a host's row, in their order. Those that are seldom set come last. The owner comes first,
 * because an owner's name may end in a space, which would be trimmed from the end of a header.
 */
export const CELLS = {
  owner: "{caddy_router_owner}",
  namespace: "{caddy_router_namespace}",
  name: "{caddy_router_name}",
  /** The wake token, without the id of the workload with which it begins. */
  tokenEnd: "{caddy_router_token_end}",
  /** Empty if only those who are named may enter. */
  audience: "{caddy_router_audience}",
  /** Empty if the row's own host is the only one. */
  origins: "{caddy_router_origins}",
  users: "{caddy_router_allowed_users}",
  groups: "{caddy_router_allowed_groups}",
} as const;

/** The placeholders for all that a host's row tells. Caddy evaluates a map each time that one is used. */
export const COLUMNS = {
  upstream: "{caddy_router_upstream}",
  index: "{caddy_router_config_index}",
  ...CELLS,
  // These are looked up by the config's index, not by the host.
  config: "{caddy_router_config}",
  answer: "{caddy_router_answer}",
  protocol: "{caddy_router_protocol}",
  waitingReason: "{caddy_router_waiting_reason}",
  cause: "{caddy_router_cause}",
} as const;

/** The row's token. It begins with the workload as `namespace/name` in place of its id, which spares each row that id. */
export const ROW_TOKEN = `${COLUMNS.namespace}/${COLUMNS.name}${COLUMNS.tokenEnd}`;

export const subroute = (...routes: CaddyRoute[]): Handler => ({ handler: "subroute", routes });

/** A subroute with error routes. Caddy also sends them the errors of any handler that runs after the subroute. */
export const catching = (routes: CaddyRoute[], onError: CaddyRoute[]): Handler => ({
  ...subroute(...routes),
  errors: { routes: onError },
});

export const RETHROW: Handler = {
  handler: "error",
  status_code: "{http.error.status_code}",
  error: "{http.error.message}",
};

/** `name` is a variable's name or a placeholder. */
export const varMatches = (name: string, pattern: string): Matcher => ({ vars_regexp: { [name]: { pattern } } });

/** Matches a placeholder in milliseconds from `seconds` up, by counting digits. Go writes a million as `1e+06`. */
export const isOver = (seconds: 1 | 10, placeholder: string): Matcher =>
  varMatches(placeholder, `^\\d{${String(seconds * 1000).length}}|e\\+`);

/** A pattern for the texts that sort before this one. */
export const sortsBefore = (bound: string): string =>
  [...bound].reduceRight((rest, letter) => {
    const lower = `[\\x00-\\x${(letter.charCodeAt(0) - 1).toString(16)}]`;
    return `(?:$|${lower}${rest && `|[${letter}]${rest}`})`;
  }, "");

export const errorIs = (pattern: string): Matcher => varMatches("{http.error.message}", pattern);

export const always = (...handle: Handler[]): CaddyRoute => ({ handle });

export const when = (matcher: Matcher, ...handle: Handler[]): CaddyRoute => ({ match: [matcher], handle });

/** Caddy tries these matchers in order and stops at the first match. The fields of one matcher have no order. */
export const noneOf = (...matchers: Matcher[]): Matcher => ({ not: matchers });

export const NEVER: Matcher = noneOf({});

export const setVars = (values: Record<string, string>): Handler => ({ handler: "vars", ...values });

/** `name` is a variable's name or a placeholder. */
export const varIs = (name: string, ...values: string[]): Matcher => ({ vars: { [name]: values } });

/** A GET without the visitor's body. Caddy drops it only if the rewrite changes something, which the UUID ensures. */
export const bareGet = (path: string): object => ({ method: "GET", uri: `${path}?{http.request.uuid}` });

/**
 * For the transport to anything that a tenant may run. Caddy would take 10 MiB of headers, and many small ones cost
 * 20 to 40 times their size in memory, so a few answers could have the proxy killed.
 */
export const LIMITED_HEADERS = { max_response_header_size: 64 * 1024 } as const;

/**
 * The transport of a proxy that runs before the Pod's, unless Caddy is known to be 2.11.5 or later. With a pool, a dial can
 * finish after another connection has served the call. An older Caddy then gives it the next proxy's address, and later calls
 * go to the Pod, whose 200 admits anyone (caddyserver/caddy#7859).
 */
export const UNPOOLED = { protocol: "http", keep_alive: { enabled: false } } as const;

/**
 * Caddy closes an idle connection before its peer does, since a request that meets the peer's close can get 502. Node's
 * servers wait 5 s, and Gunicorn 2 s.
 */
export const POOLED = {
  protocol: "http",
  keep_alive: { idle_timeout: "1s", max_idle_conns_per_host: 32, probe_interval: "30s" },
} as const;

/** Splits the items into `count` parts of nearly equal size. */
export function split<T>(items: readonly T[], count: number): T[][] {
  const boundary = (index: number): number => Math.floor((index * items.length) / count);
  return Array.from({ length: count }, (_, index) => items.slice(boundary(index), boundary(index + 1)));
}
