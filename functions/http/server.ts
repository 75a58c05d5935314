import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { NAME_PATH } from "../kube/resources.ts";
import { WAKE } from "../render/hold.ts";
import { HOME } from "../render/home.ts";
import { FILL_PATH } from "../render/staleness.ts";
import {
  EVENT_DEADLINE_MS,
  MAX_BODY_BYTES,
  MAX_BUFFERED_BYTES,
  MAX_HELD,
  MAX_WAITING_EVENTS,
} from "../runtime/limits.ts";
import type { Log } from "../runtime/log.ts";
import type { Metrics } from "../runtime/metrics.ts";
import type { Controllers } from "./controllers.ts";
import { decode } from "./decode.ts";
import { handle } from "./handle.ts";
import { home } from "./home/home.ts";
import { emptyReport, eventReply, Refused, type Reply, textReply } from "./reply.ts";
import { wake } from "./wake.ts";

interface Dependencies {
  /** Those for the settings now in force. */
  controllers(): Promise<Controllers>;
  log: Log;
  metrics: Metrics;
}

export function createEventServer(dependencies: Dependencies): Server {
  const { controllers, metrics } = dependencies;
  const intake = new Intake();

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<Reply> {
    switch (request.url?.split("?")[0]) {
      case "/":
        if (request.method !== "POST") return { ...textReply(405, "Events go to POST /"), headers: { allow: "POST" } };
        return receiveEvent(request, intake, dependencies);
      case WAKE.path:
        return wake(request, response, controllers);
      case HOME.path:
        return home(request, (await controllers()).routing);
      case FILL_PATH:
        // Anyone can cause this call, so its answer is the same whatever came of it.
        await (await controllers()).routing.fill();
        return { status: 204 };
      case NAME_PATH:
        return nameOf(await controllers());
      case "/metrics":
        return scrape(await controllers(), metrics);
      case "/health/liveness":
      case "/health/readiness":
        return textReply(200, "ok");
      default:
        return textReply(404, "Events go to POST /");
    }
  }

  // The call for a home page has the visitor's groups in a header, and an auth service may send 64 KiB of those.
  const limits = { requestTimeout: EVENT_DEADLINE_MS, headersTimeout: EVENT_DEADLINE_MS, maxHeaderSize: 96 * 1024 };
  const server = createServer({ ...limits, connectionsCheckingInterval: 5_000 }, async (request, response) => {
    const { status, headers, body } = await answer(request, response);
    response.writeHead(status, { ...headers, ...(!server.listening && { connection: "close" }) }).end(body);
  });
  // Longer than Knative's queue-proxy keeps a connection idle, so that we never close one as it sends.
  server.keepAliveTimeout = 120_000;
  server.maxConnections = 4 * MAX_WAITING_EVENTS + MAX_HELD;
  return server;
}

const nameOf = ({ routing }: Controllers): Reply => textReply(200, routing.settings.routerNamespace ?? "");

async function scrape({ routing, status, sleep }: Controllers, { registry, routes }: Metrics): Promise<Reply> {
  routes.reset();
  for (const { name, caddy } of routing.replicas) routes.set({ replica: name }, caddy.state?.routes.size ?? 0);
  status.measure();
  sleep.measure();
  return { status: 200, headers: { "content-type": registry.contentType }, body: await registry.metrics() };
}

async function receiveEvent(request: IncomingMessage, intake: Intake, dependencies: Dependencies): Promise<Reply> {
  const { log, metrics } = dependencies;
  const { headers } = request;
  try {
    return await intake.admit(async () => {
      const event = decode(headers, await intake.readBody(request));
      const controllers = await dependencies.controllers();
      return handle(event, { controllers, log, metrics, headers });
    });
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    metrics.events.inc({ outcome: error.status === 503 ? "overloaded" : "invalid" });
    log.debug({ status: error.status }, error.message);
    const direct = Boolean(headers["ce-id"] && !headers["ce-knativearrivaltime"]);
    return eventReply(error.status, emptyReport(error.message, error.message), direct);
  }
}

const tooLarge = (): Refused => new Refused(413, `The body is over the limit of ${MAX_BODY_BYTES / 2 ** 20} MiB`);

/** Keeps a flood of events from costing more than a fixed amount of memory. */
export class Intake {
  #waiting = 0;
  #buffered = 0;

  async admit<T>(work: () => Promise<T>): Promise<T> {
    if (this.#waiting >= MAX_WAITING_EVENTS) throw new Refused(503, `${MAX_WAITING_EVENTS} events are waiting already`);
    this.#waiting++;
    try {
      return await work();
    } finally {
      this.#waiting--;
    }
  }

  /** What is left of a refused body is read and dropped, so that the sender gets to see the answer. */
  async readBody(request: IncomingMessage): Promise<Buffer> {
    if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) throw tooLarge();
    const chunks: Buffer[] = [];
    let size = 0;
    try {
      for await (const chunk of request.iterator({ destroyOnReturn: false })) {
        size += chunk.length;
        this.#buffered += chunk.length;
        if (size > MAX_BODY_BYTES) throw tooLarge();
        if (this.#buffered > MAX_BUFFERED_BYTES) throw new Refused(503, "Too many large events are arriving at once");
        chunks.push(chunk);
      }
      return Buffer.concat(chunks);
    } catch (error) {
      throw error instanceof Refused ? error : new Refused(400, "The body broke off");
    } finally {
      this.#buffered -= size;
      request.resume();
    }
  }
}
