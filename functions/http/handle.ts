import type { IncomingHttpHeaders } from "node:http";
import type { Outcome, Request } from "../routing/request.ts";
import { isSameSecret } from "../runtime/http.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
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

/** The peer's address tells nothing, since on Knative every request comes from the Pod's own queue-proxy. */
const mayKnowDetails = ({ authorization = "" }: IncomingHttpHeaders, settings: Settings): boolean =>
  settings.trustDirectCalls || isSameSecret(authorization.replace(/^bearer +/i, ""), settings.caddyAdminToken);

/**
 * The function: one CloudEvent in, and one reply out once Caddy is up to date with it.
 * It is not async, so that the event's body is garbage while the request waits.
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
  return controllers.handle(request).then((outcome: Outcome) => {
    const done = outcome.failures.length === 0;
    stopTimer();
    metrics.events.inc({ outcome: done ? "done" : "failed" });
    if (!done) log.warn({ ...cause, errors: outcome.failures.slice(0, 5) }, "event failed");
    const report = mayKnowDetails(headers, settings) ? reportOf(outcome) : countsOf(outcome);
    return eventReply(done ? 200 : 503, report, direct);
  });
}
