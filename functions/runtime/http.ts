import type { Dispatcher } from "undici";
import { errors } from "undici";
import { abortable } from "./time.ts";

export interface HttpRequest {
  method: string;
  path: string;
  headers?: Record<string, string | string[]>;
  body?: string;
  /** The longest silence of the server. Waiting for a free connection does not count. */
  timeoutMs: number;
  signal: AbortSignal;
}

export interface HttpResponse {
  statusCode: number;
  headers: Record<string, string | string[] | undefined>;
  body: AsyncIterable<Buffer> & { text(): Promise<string> };
}

/** One exchange with one server. */
export type Send = (request: HttpRequest) => Promise<HttpResponse>;

export class TimeoutError extends Error {}

export function sendVia(dispatcher: Dispatcher, baseUrl: string): Send {
  const { origin, pathname } = new URL(baseUrl);
  return async ({ path, timeoutMs, ...request }) => {
    const options = { ...request, origin, path: pathname.replace(/\/$/, "") + path };
    const response = dispatcher.request({ ...options, headersTimeout: timeoutMs, bodyTimeout: timeoutMs });
    // undici notices an abort only once the request has a connection.
    return abortable(response, request.signal).catch((error) => {
      const timedOut = error instanceof errors.HeadersTimeoutError || error instanceof errors.ConnectTimeoutError;
      throw timedOut ? new TimeoutError(`no answer within ${timeoutMs / 1000} s`) : error;
    });
  };
}

/** The cause in an error answer from Kubernetes or Caddy, on one short line. */
export function causeIn(status: number, text: string): string {
  let said = text;
  try {
    const { message, error } = JSON.parse(text);
    said = String(message ?? error ?? text);
  } catch {
    // Not JSON: the text itself is the cause.
  }
  return `${status} ${said.replace(/\s+/g, " ").trim().slice(0, 400)}`.trim();
}

/** An error page may echo the request, and its text ends up in logs and replies. */
export function withoutSecret(text: string, authorization: string | undefined): string {
  const secret = authorization?.slice(authorization.indexOf(" ") + 1);
  return secret ? text.replaceAll(secret, "[token]") : text;
}
