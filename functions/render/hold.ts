/** The handlers for a host that can sleep. They record each request as activity, and hold it while there is no Pod. */

import type { Sleep } from "../plan/policy/fields.ts";
import type { ForwardAuth } from "../plan/policy/policy.ts";
import { listedAs, prepareRecords, RECORDING, record } from "./activity-records.ts";
import { PREFLIGHT } from "./auth.ts";
import { callFunction } from "./function-call.ts";
import {
  always,
  type CaddyRoute,
  catching,
  errorIs,
  type Handler,
  type Matcher,
  NEVER,
  noneOf,
  RETHROW,
  ROW_TOKEN,
  setVars,
  subroute,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { GRPC, PAGE_LOAD, SOCKETS } from "./matchers.ts";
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
  /** In the answer: `true` if Caddy should ask again when the upstream refuses. */
  starting: "X-Wake-Starting",
  /** Set when the request comes from a browser's window, also if it is a form's. */
  browser: "X-Wake-Browser",
  /** In a refusal: the page to show, and its detail. */
  page: "X-Wake-Page",
  cause: "X-Wake-Cause",
} as const;

/** A named route that we invoke for each wake that fails, if the server has it. Caddy's metrics then count those. */
export const FAILED_WAKE = "caddy-router-failed-wake";

/** Requests other than WebSockets that may stay open for long. */
const STREAMS: Matcher[] = [{ header: { Accept: ["*text/event-stream*"] } }, GRPC];

/** The Pod's proxy records a `brief` request itself. `TRACK` records the other kinds, except `ignored`. */
type Kind = "brief" | "request" | "stream" | "socket" | "ignored";

const kindIs = (...kinds: Kind[]): Matcher => varIs(VARS.kind, ...kinds);
const setKind = (kind: Kind): Handler => setVars({ [VARS.kind]: kind });
const HOLD: Handler = setVars({ [VARS.holding]: "request" });

export const watching = (after: number): Handler[] => [setKind("brief"), ...prepareRecords(after)];

/** Picks out the requests that neither wake a workspace nor keep it awake. */
export function ignoring({ ignorePaths }: Sleep, auth: ForwardAuth | undefined): Handler | undefined {
  const match = [
    ...(ignorePaths.length > 0 ? [{ path: ignorePaths }] : []),
    ...(auth?.allowPreflight ? [PREFLIGHT] : []),
  ];
  const handle = [setKind("ignored"), setVars({ [VARS.zone]: "ignored" })];
  return match.length > 0 ? subroute({ match, handle }) : undefined;
}

/**
 * Comes just before the Pod's proxy. When there is no Pod, or the Pod refuses the connection, it holds the request
 * until the function names an upstream. After an error route, Caddy runs the handlers that follow its subroute again.
 */
export function holding(ignore: CaddyRoute[], ask: CaddyRoute[], countsFailures = false): CaddyRoute {
  const firstTry = [
    { match: STREAMS, handle: [setKind("stream")] },
    { match: SOCKETS, handle: [setKind("socket")] },
    ...ignore,
    when(varIs(VARS.answer, "hold"), HOLD),
  ];
  const secondTry = [
    // A Caddy that cannot dial a `RECORDING` upstream fails with "making dial info", and the retry uses a plain one.
    { match: [noneOf(errorIs("^(dial |making dial info)")), kindIs("ignored")], handle: [RETHROW] },
    when(errorIs("^dial "), HOLD),
    when(kindIs("brief"), setKind("request")),
  ];
  const isHeld = varIs(VARS.holding, "request");
  const hold = catching(
    [
      when(kindIs("ignored"), waitingPage("asleep")),
      when(PAGE_LOAD, setVars({ [VARS.browser]: "true" })),
      when(kindIs("brief"), setKind("request")),
      // Only a GET gets the waiting page. A submitted form stays held, so that its data is not lost.
      when({ ...PAGE_LOAD, method: ["GET"] }, setVars({ [VARS.holding]: "page" })),
      ...ask,
    ],
    [
      { match: [varIs(VARS.holding, ""), kindIs("ignored")], handle: [RETHROW] },
      ...(countsFailures ? [COUNT_FAILURE] : []),
      always(waitingPage("waking")),
    ],
  );
  return when(
    noneOf(varIs(VARS.kind, "")),
    catching(firstTry, secondTry),
    subroute(when(isHeld, ...REDIALS), when(isHeld, hold), TRACK),
  );
}

/** Counts a failed wake. A page load or the function's 503 does not count, since a browser then goes on waiting. */
const COUNT_FAILURE: CaddyRoute = {
  match: [varIs(VARS.holding, "request"), noneOf(varIs(VARS.wakeStatus, "503"))],
  handle: [{ handler: "invoke", name: FAILED_WAKE }],
};

/**
 * Each of these doubles the tries at a Pod that does not listen yet. Caddy's own retries would dial the address without
 * asking the function again, and by then it may belong to another tenant's Pod.
 */
const REDIALS: Handler[] = Array(5).fill(
  catching(
    [],
    [{ match: [noneOf(errorIs("^dial ")), noneOf(varIs(VARS.starting, "true"))], handle: [RETHROW] }, always(HOLD)],
  ),
);

const TRACK: CaddyRoute = when(
  kindIs("request", "stream", "socket"),
  setVars({ [VARS.zone]: `${variable(VARS.kind)}_{http.request.uuid}` }),
  record(variable(VARS.kind)),
);

/** `proxyTo` makes the Pod's proxy with these further fields. */
export function sleepingProxy(proxyTo: (fields: object) => Handler): Handler {
  // Only with retries does Caddy keep the body after a failed dial. Nothing that was sent is ever sent again.
  const load_balancing = { retries: 1, retry_match: [NEVER] };
  return subroute(
    when(kindIs("brief"), proxyTo({ load_balancing, ...RECORDING })),
    always(proxyTo({ load_balancing, ...listedAs(variable(VARS.zone)) })),
  );
}

/** Goes on to the next handler only with an upstream from the function. The body stays unread meanwhile. */
export function askFunction(functionUrl: string, holdFor: number): Handler {
  const hasTimeLeft = `{http.request.duration_ms} < ${holdFor * 1000}`;
  // From 2.11.3, Caddy tests a bare expression on responses too. The two `not`s keep it from retrying a 200.
  const afterError = noneOf(noneOf({ expression: hasTimeLeft }));
  const afterBadGateway = { expression: `{http.reverse_proxy.status_code} == 502 && ${hasTimeLeft}` };
  // Retrying lets a held request survive a restart of the function. A page load gets only three retries.
  const untilHoldFor = {
    try_duration: `${holdFor}s`,
    try_interval: "500ms",
    retry_match: [afterError, afterBadGateway],
  };
  return subroute(
    when(varIs(VARS.holding, "page"), wakeCall(functionUrl, holdFor, { retries: 3, retry_match: [afterError] })),
    when(varIs(VARS.holding, "request"), wakeCall(functionUrl, holdFor, untilHoldFor)),
  );
}

function wakeCall(functionUrl: string, holdFor: number, load_balancing: object): Handler {
  const answered = (header: string): string => `{http.reverse_proxy.header.${header}}`;
  const refused = {
    [VARS.wakeStatus]: "{http.reverse_proxy.status_code}",
    [VARS.wakePage]: answered(WAKE.page),
    [VARS.wakeCause]: answered(WAKE.cause),
  };
  const found = {
    [VARS.upstream]: answered(WAKE.upstream),
    [VARS.starting]: answered(WAKE.starting),
    [VARS.holding]: "",
  };
  const headers = {
    [WAKE.token]: [ROW_TOKEN],
    [WAKE.browser]: [variable(VARS.browser)],
    [WAKE.upstream]: [variable(VARS.upstream)],
    [WAKE.kind]: [variable(VARS.holding)],
    [WAKE.waited]: ["{http.request.duration_ms}"],
  };
  return {
    ...callFunction(functionUrl, { path: WAKE.path, headers, answerTimeout: `${holdFor + 1}s` }),
    load_balancing,
    handle_response: [
      {
        match: { status_code: [200], headers: { [WAKE.upstream]: [] } },
        routes: [always(setVars(found))],
      },
      // Any other answer must end in a page. Otherwise Caddy would go on and let the request through.
      { routes: [always(setVars(refused), page("waking"))] },
    ],
  };
}
