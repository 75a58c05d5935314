import { createServer, type IncomingMessage, type Server } from "node:http";
import type { Cause } from "../reconcile/hint.ts";
import type { Router } from "../reconcile/router.ts";
import { EVENT_DEADLINE_MS, MAX_WAITING_EVENTS } from "../runtime/limits.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import { decode, Refused } from "./cloudevent.ts";
import { Intake } from "./intake.ts";
import { interpret, type Meaning } from "./interpret.ts";
import type { Reply } from "./reply.ts";
import { type Result, resultOf } from "./result.ts";

interface Parts {
  /** The router for the settings now in force. */
  router(): Promise<Router>;
  log: Log;
  metrics: Metrics;
}

const text = (status: number, body: string): Reply => ({
  status,
  headers: { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" },
  body: `${body}\n`,
});

export function createEventServer(parts: Parts): Server {
  const intake = new Intake();
  const options = {
    requestTimeout: EVENT_DEADLINE_MS,
    headersTimeout: EVENT_DEADLINE_MS,
    connectionsCheckingInterval: 5_000,
  };
  const server = createServer(options, async (request, response) => {
    const { status, headers, body } = await answer(request, intake, parts);
    response.writeHead(status, { ...headers, ...(!server.listening && { connection: "close" }) }).end(body);
  });
  // Longer than Knative's queue-proxy keeps a connection idle, so that we never close one as it sends.
  server.keepAliveTimeout = 120_000;
  server.maxConnections = 4 * MAX_WAITING_EVENTS;
  return server;
}

async function answer(request: IncomingMessage, intake: Intake, parts: Parts): Promise<Reply> {
  const path = request.url?.split("?")[0];
  if (path === "/health/liveness" || path === "/health/readiness") return text(200, "ok");
  if (path === "/metrics") return scrape(parts);
  if (path !== "/") return text(404, "Events go to POST /");
  if (request.method !== "POST") return { ...text(405, "Events go to POST /"), headers: { allow: "POST" } };
  try {
    return await intake.admit(() => handleEvent(request, intake, parts));
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    parts.metrics.record({ event: error.status === 503 ? "overloaded" : "invalid" });
    parts.log.debug({ status: error.status }, error.message);
    const direct = request.headers["ce-id"] && !request.headers["ce-knativearrivaltime"];
    return reply(
      error.status,
      { summary: error.message, changes: [], reasons: [], errors: [error.message] },
      Boolean(direct),
    );
  }
}

async function scrape({ metrics, router }: Parts): Promise<Reply> {
  const { contentType, text: body } = await metrics.scrape((await router()).gauges());
  return { status: 200, headers: { "content-type": contentType }, body };
}

async function handleEvent(request: IncomingMessage, intake: Intake, parts: Parts): Promise<Reply> {
  const { log, metrics } = parts;
  const { router, meaning, cause, direct } = await receive(request, intake, parts);
  if ("ignored" in meaning) {
    metrics.record({ event: "ignored" });
    log.debug(cause, meaning.ignored);
    return reply(200, { summary: `Ignored. ${meaning.ignored}`, changes: [], reasons: [], errors: [] }, direct);
  }

  const started = performance.now();
  // Someone who calls directly wants a look at the real state, whatever was seen before.
  const outcome = await router.handle({ ...meaning, cause, sighting: direct ? undefined : meaning.sighting });
  const done = outcome.failures.length === 0;
  metrics.record({ event: done ? "done" : "failed", reconcileSeconds: (performance.now() - started) / 1000 });
  if (!done) log.warn({ ...cause, errors: outcome.failures.slice(0, 5) }, "event failed");
  return done && !direct ? { status: 204 } : reply(done ? 200 : 503, resultOf(outcome), direct);
}

interface Received {
  router: Router;
  meaning: Meaning;
  cause: Cause;
  /** It did not come through a Broker. */
  direct: boolean;
}

/** A function of its own, so that the body is garbage by the time the event waits. */
async function receive(request: IncomingMessage, intake: Intake, parts: Parts): Promise<Received> {
  const event = decode(request.headers, await intake.readBody(request));
  const router = await parts.router();
  const traceparent = [request.headers.traceparent, event.attributes.traceparent].find(
    (value) => typeof value === "string",
  );
  return {
    router,
    meaning: interpret(event, router.settings),
    cause: {
      eventId: Buffer.from(event.id).toString("utf8", 0, 128),
      traceId: /^\w\w-([\da-f]{32})-/.exec(String(traceparent))?.[1],
    },
    direct: event.attributes.knativearrivaltime == null,
  };
}

/** A CloudEvent in a reply would re-enter the Broker, and any other body with a 2xx counts there as a failure. */
async function reply(status: number, result: Result, direct: boolean): Promise<Reply> {
  if (direct) return (await import("./reply.ts")).asCloudEvent(status, result);
  return status === 200 ? { status: 204 } : text(status, result.summary);
}
