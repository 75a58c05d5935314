/** The host table's routes that ask for an overdue resync, and close private hosts if none comes. */
import { ALL } from "../model/objects.ts";
import type { ResyncDue } from "../plan/staleness.ts";
import { callFunction } from "./function-call.ts";
import {
  always,
  type CaddyRoute,
  COLUMNS,
  catching,
  type Handler,
  type Matcher,
  noneOf,
  sortsBefore,
  subroute,
  varMatches,
  when,
} from "./json.ts";
import { READY } from "./matchers.ts";

/** The function fills a Caddy that asks here, and makes a resync first if one is overdue. */
export const FILL_PATH = "/fill";

/** The answer of a row that can go stale: `proxy` in time, and `stale` after that. */
export const ANSWER_BY_TIME = "{caddy_router_answer_by_time}";

const NOW = "{time.now.unix}";

/** Compares Unix times as text, since all have ten digits. Caddy compares numbers only in CEL, which loads slowly. */
const before = (time: number): string => sortsBefore(String(Math.floor(time)));

export function answerByTime({ at, unread }: ResyncDue, staleAfter: number): Handler {
  const answer = (pattern: string, output: string): object => ({ input_regexp: `^${pattern}`, outputs: [output] });
  return {
    handler: "map",
    source: `${COLUMNS.audience} ${COLUMNS.namespace} ${NOW}`,
    destinations: [ANSWER_BY_TIME],
    mappings: [
      answer("public ", "proxy"),
      ...Object.entries(unread).flatMap(([namespace, time]) => {
        const rows = `\\S* ${namespace === ALL ? "\\S*" : namespace} `;
        return [answer(rows + before(time + staleAfter), "proxy"), answer(rows, "stale")];
      }),
      answer(`\\S* \\S* ${before(at + staleAfter)}`, "proxy"),
    ],
    defaults: ["stale"],
  };
}

/** Seconds before a resync counts as overdue. That is enough for a punctual ping that must start the function. */
const PING_GRACE = 60;

/**
 * Has the readiness probe's lookup call the function while a resync is overdue. For an unreadable namespace the calls
 * stop once its hosts close, or they would keep the function awake forever.
 */
export function askWhenOverdue(
  { at, unread }: ResyncDue,
  staleAfter: number | undefined,
  functionUrl: string,
): CaddyRoute {
  const grace = Math.min(PING_GRACE, (staleAfter ?? Number.POSITIVE_INFINITY) / 2);
  const isBefore = (time: number): Matcher => varMatches(NOW, `^${before(time)}`);
  const isOverdue = (time: number): Matcher => noneOf(isBefore(time + grace));
  const closing = [...new Set(Object.values(unread))].map((time) => ({
    ...isOverdue(time),
    ...isBefore(time + (staleAfter ?? 0)),
  }));
  // The lookup goes on whatever comes of the call, so Caddy stays Ready.
  const ask = catching([always(askToFill(functionUrl))], []);
  return when(READY, subroute({ match: [isOverdue(at), ...closing], handle: [ask] }));
}

/** Gives up well within the lookup's 2 s timeout. Knative still starts the function, and it still does the work. */
function askToFill(functionUrl: string): Handler {
  return {
    ...callFunction(functionUrl, { path: FILL_PATH, dialTimeout: "1s", answerTimeout: "500ms" }),
    // Anyone can name the probe's host. Each answer counts as a failure, which keeps the calls a second apart.
    health_checks: { passive: { fail_duration: "1s", unhealthy_request_count: 1, unhealthy_status: [2, 3, 4, 5] } },
    handle_response: [{ routes: [always()] }],
  };
}
