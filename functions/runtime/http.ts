import { timingSafeEqual } from "node:crypto";
import { type Dispatcher, errors } from "undici";
import { abortable } from "./time.ts";

export interface HttpRequest {
  method: string;
  path: string;
  headers?: Record<string, string | string[]>;
  body?: string;
  /** The longest wait for the answer to begin, a free connection included, and then for each part of it. */
  timeoutMs: number;
  signal: AbortSignal;
}

export interface HttpResponse {
  statusCode: number;
  headers: Record<string, string | string[] | undefined>;
  body: AsyncIterable<Buffer> & { text(): Promise<string> };
}

/** Sends one request to a fixed server. */
export type Send = (request: HttpRequest) => Promise<HttpResponse>;

export class TimeoutError extends Error {}

export function sendVia(dispatcher: Dispatcher, baseUrl: string): Send {
  const { origin, pathname } = new URL(baseUrl);
  return async ({ path, timeoutMs, signal, ...request }) => {
    signal.throwIfAborted();
    const call = new AbortController();
    const abort = (): void => call.abort(signal.reason);
    const release = (): void => signal.removeEventListener("abort", abort);
    const timedOut = (): Error => new TimeoutError(`no answer within ${timeoutMs / 1000} s`);
    const timer = setTimeout(() => call.abort(timedOut()), timeoutMs);
    signal.addEventListener("abort", abort);
    try {
      const options = { ...request, origin, path: pathname.replace(/\/$/, "") + path, signal: call.signal };
      // undici notices an abort only once the request has a connection.
      const response = await abortable(dispatcher.request({ ...options, bodyTimeout: timeoutMs }), call.signal);
      response.body.once("close", release);
      return response;
    } catch (error) {
      release();
      throw error instanceof errors.ConnectTimeoutError ? timedOut() : error;
    } finally {
      clearTimeout(timer);
    }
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

/** Compares in constant time. If the secret is not set, nothing matches. */
export function isSameSecret(given: string, secret = ""): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(secret)];
  return b.length > 0 && a.length === b.length && timingSafeEqual(a, b);
}

/** Removes the token from a text. An error page may echo the request, and its text ends up in logs and replies. */
export function withoutSecret(text: string, authorization: string | undefined): string {
  const secret = authorization?.slice(authorization.indexOf(" ") + 1);
  return secret ? text.replaceAll(secret, "[token]") : text;
}
