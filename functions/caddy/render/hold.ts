import type { Sleep } from "../../plan/policy.ts";
import type { RouteConfig } from "../../plan/route.ts";
import { PREFLIGHT } from "./auth.ts";
import {
  always,
  type CaddyRoute,
  COLUMNS,
  catching,
  errorIs,
  type Handler,
  type Matcher,
  noneOf,
  RETHROW,
  setVars,
  subroute,
  UNPOOLED,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { listedAs, mark, marking, prepareMarks } from "./marks.ts";
import { page, waitingPage } from "./pages.ts";

/** The call by which Caddy has the function wake a workspace. These headers are all that it sends. */
export const WAKE = {
  path: "/wake",
  token: "X-Wake-Token",
  /** In the call, the upstream that refused a connection, if any. In the answer, the one to use. */
  upstream: "X-Wake-Upstream",
  /** `page` when a browser is loading a page, and would rather see that it has to wait. */
  kind: "X-Wake-Kind",
  /** For how many milliseconds Caddy has had the request. */
  waited: "X-Wake-Waited",
} as const;

const SOCKET: Matcher = { header_regexp: { Upgrade: { pattern: "(?i)^websocket$" } } };
/** What may last long. Of these, only a WebSocket over HTTP/1.1 leaves a mark when it ends. */
const STREAMS: Matcher[] = [
  { header: { Upgrade: [] } },
  { header: { Accept: ["*text/event-stream*"] } },
  { header: { "Content-Type": ["application/grpc*"] } },
  { method: ["CONNECT"] },
];
const PAGE_LOAD: Matcher = {
  method: ["GET"],
  header: { Accept: ["*text/html*"], Upgrade: null },
  ...varIs("{http.request.header.Sec-Fetch-Mode}", "", "navigate"),
};

/**
 * The proxy for a host that can sleep. It notes each request as activity. When there is no Pod, or the Pod refuses the
 * connection, it holds the request until the function names an upstream.
 */
export function holdingProxy(plain: Handler, config: RouteConfig & { sleep: Sleep }, functionUrl: string): Handler[] {
  const { answer, auth, sleep } = config;
  // Only with retries does Caddy keep the body after a failed dial. Nothing that was sent is ever sent again.
  const proxy = { ...plain, load_balancing: { retries: 1, retry_match: [noneOf({})] } };
  const ignored = [
    ...(sleep.ignorePaths.length > 0 ? [{ path: sleep.ignorePaths }] : []),
    ...(auth?.forward?.allowPreflight ? [PREFLIGHT] : []),
  ];
  const ifIgnored = (handler: Handler): CaddyRoute[] =>
    ignored.length > 0 ? [{ match: ignored, handle: [handler] }] : [];
  const hold = askFunction(functionUrl, sleep.holdFor, waitingPage(config, "waking"));

  const firstTry =
    answer === "hold"
      ? [...ifIgnored(page("asleep")), always(hold, tracked(proxy))]
      : [
          when(noneOf(...STREAMS, ...ignored), marking(proxy)),
          ...ifIgnored(listedAs("ignored", proxy)),
          always(tracked(proxy)),
        ];
  const secondTry = [
    // A Caddy that cannot dial a mark fails with the second message, and then serves without that shortcut.
    when(noneOf(errorIs("^(dial |making dial info)")), RETHROW),
    ...ifIgnored(RETHROW),
    when(errorIs("^dial "), hold),
    always(tracked(proxy)),
  ];
  return [...prepareMarks(sleep.after), catching(firstTry, secondTry)];
}

/** Marks the request, lists it while it lasts, and marks the end of a WebSocket. */
function tracked(proxy: Handler): Handler {
  const kind = variable(VARS.kind);
  const markClose = {
    handler: "intercept",
    handle_response: [{ match: { status_code: [101] }, routes: [always(mark("closed"))] }],
  };
  return subroute(
    always(setVars({ [VARS.kind]: "request" })),
    { match: STREAMS, handle: [setVars({ [VARS.kind]: "stream" })] },
    when(SOCKET, setVars({ [VARS.kind]: "socket" }), markClose),
    always(mark(kind), listedAs(`${kind}_{http.request.uuid}`, proxy)),
  );
}

/** Goes on to the next handler only with an upstream from the function. The body stays unread meanwhile. */
function askFunction(functionUrl: string, holdFor: number, tryAgain: Handler): Handler {
  const { host, hostname, port } = new URL(functionUrl);
  const upstream = `{http.reverse_proxy.header.${WAKE.upstream}}`;
  // From 2.11.3, Caddy also tests a bare expression on answers, and would retry the function's 200.
  const hasTimeLeft = { expression: `{http.request.duration_ms} < ${holdFor * 1000}` };
  const call: Handler = {
    handler: "reverse_proxy",
    upstreams: [{ dial: `${hostname}:${port || 80}` }],
    // The call may be repeated, so the hold outlives an instance of the function.
    load_balancing: { retries: 3, retry_match: [noneOf(noneOf(hasTimeLeft))] },
    transport: { ...UNPOOLED, dial_timeout: "10s", response_header_timeout: `${holdFor + 1}s` },
    rewrite: { method: "GET", uri: `${WAKE.path}?` },
    headers: {
      request: {
        delete: ["*"],
        set: {
          Host: [host],
          [WAKE.token]: [COLUMNS.wakeToken],
          [WAKE.upstream]: [variable(VARS.upstream)],
          [WAKE.kind]: [variable(VARS.holding)],
          [WAKE.waited]: ["{http.request.duration_ms}"],
        },
      },
    },
    handle_response: [
      {
        match: { status_code: [200], headers: { [WAKE.upstream]: [] } },
        routes: [always(setVars({ [VARS.upstream]: upstream, [VARS.holding]: "" }))],
      },
      // Falling off the end of these would let the request through.
      { routes: [always(tryAgain)] },
    ],
  };
  return catching(
    [
      always(setVars({ [VARS.holding]: "request" })),
      when(PAGE_LOAD, setVars({ [VARS.holding]: "page" })),
      always(call),
    ],
    [when(varIs(VARS.holding, ""), RETHROW), always(tryAgain)],
  );
}
