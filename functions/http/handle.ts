import type { IncomingHttpHeaders } from "node:http";
import type { Outcome } from "../routing/outcome.ts";
import type { Request } from "../routing/request.ts";
import { isSameSecret } from "../runtime/http.ts";
import { EVENT_DEADLINE_MS } from "../runtime/limits.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { now, within } from "../runtime/time.ts";
import type { Settings } from "../settings/definitions.ts";
import type { Controllers } from "./controllers.ts";
import type { Event } from "./decode.ts";
import { countsOf, emptyReport, eventReply, type Reply, reportOf } from "./reply.ts";
import { isDirect, subjectOf } from "./subject.ts";

export interface Context {
  controllers: Controllers;
  log: Log;
  metrics: Metrics;
  headers: IncomingHttpHeaders;
}

/** How long a direct caller's answer waits for status annotations. */
const STATUS_WAIT_MS = 2_000;

/** Only the token can tell who asks. The peer's address tells nothing, since on Knative every request comes from the Pod's own queue-proxy. */
const mayKnowDetails = ({ authorization = "" }: IncomingHttpHeaders, settings: Settings): boolean =>
  settings.trustDirectCalls || isSameSecret(authorization.replace(/^bearer +/i, ""), settings.caddyAdminToken);

/**
 * The function: one CloudEvent in, and one reply out once Caddy is up to date with it.
 * It is not async, so that the event's body can be freed while the request waits.
 */
export function handle(event: Event, { controllers, log, metrics, headers }: Context): Reply | Promise<Reply> {
  const { settings } = controllers.routing;
  const subject = subjectOf(event, settings);
  const direct = isDirect(event, settings);
  const trace = [headers.traceparent, event.traceparent].find((value) => typeof value === "string");
  const cause = {
    eventId: Buffer.from(event.id).toString("utf8", 0, 128),
    traceId: /^\w\w-([\da-f]{32})-/.exec(String(trace))?.[1],
  };
  if (subject.type === "ignored") {
    metrics.events.inc({ outcome: "ignored" });
    log.debug(cause, subject.why);
    return eventReply(200, emptyReport(`Ignored. ${subject.why}`), direct);
  }

  const request: Request = { ...subject, cause, direct };
  const stopTimer = metrics.durations.startTimer();
  return reconcile(request, controllers).then((outcome: Outcome) => {
    const done = outcome.failures.length === 0;
    stopTimer();
    metrics.events.inc({ outcome: done ? "done" : "failed" });
    if (!done) log.warn({ ...cause, errors: outcome.failures.slice(0, 5) }, "event failed");
    const report = mayKnowDetails(headers, settings) ? reportOf(outcome) : countsOf(outcome);
    return eventReply(done ? 200 : 503, report, direct);
  });
}

/** Waits for the routes, and within the same deadline for what else the request's sender cares about. */
export async function reconcile(request: Request, { routing, status, sleep }: Controllers): Promise<Outcome> {
  const deadline = now() + EVENT_DEADLINE_MS;
  const outcome = await routing.handle(request);
  const rest = async (): Promise<void> => {
    if (request.type === "ping" && outcome.failures.length === 0) await status.recordResync(request.sentAt);
    if (request.direct) await status.flush(STATUS_WAIT_MS);
    if (request.type === "ping") await sleep.onPing();
  };
  // An idle check that outlasts the deadline goes on, and fails no ping.
  await within(deadline - now(), rest());
  return outcome;
}
