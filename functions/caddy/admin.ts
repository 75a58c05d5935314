import { messageOf } from "../runtime/errors.ts";
import { causeIn, type HttpRequest, type HttpResponse, type Send, TimeoutError } from "../runtime/http.ts";
import { CADDY_READ_TIMEOUT_MS, CADDY_WRITE_TIMEOUT_MS } from "../runtime/limits.ts";
import { backoff, sleep } from "../runtime/time.ts";

export type WriteResult =
  | { outcome: "applied" | "conflict" }
  /** `unknown`: the write may have landed, or may yet. */
  | { outcome: "rejected" | "unknown"; message: string };

export class Unreachable extends Error {}

const READ_ATTEMPTS = 4;

/** One Caddy's Admin API. */
export class AdminApi {
  readonly url: string;
  readonly #send: Send;
  readonly #headers: Record<string, string>;

  constructor(url: string, token: string | undefined, send: Send) {
    this.url = url;
    this.#send = send;
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
  }

  /** The admin listener restarts on every reload, so a reset is tried again at once; a timeout is not. */
  async get(path: string): Promise<HttpResponse> {
    for (let attempt = 1; ; attempt++) {
      const answer = await this.#exchange({ method: "GET", path, timeoutMs: CADDY_READ_TIMEOUT_MS }).catch(
        (error: unknown) => error as Error,
      );
      if (!(answer instanceof Error) && answer.status < 500) return this.#admitted(answer);
      if (answer instanceof TimeoutError || attempt === READ_ATTEMPTS) {
        const cause = answer instanceof Error ? messageOf(answer) : causeIn(answer);
        throw new Unreachable(`Caddy at ${this.url} is unreachable: ${cause}`);
      }
      await sleep(backoff(attempt, 10, 100));
    }
  }

  /** Replaces the value at a path, provided that the config still has this ETag. */
  async replace(path: string, value: unknown, etag: string): Promise<WriteResult> {
    const headers = { "content-type": "application/json", "if-match": etag, connection: "close" };
    const request = { method: "PATCH", path, headers, body: JSON.stringify(value), timeoutMs: CADDY_WRITE_TIMEOUT_MS };
    const answer = await this.#exchange(request).catch((error: unknown) => messageOf(error));
    if (typeof answer === "string") return { outcome: "unknown", message: answer };
    if (this.#admitted(answer).status === 200) return { outcome: "applied" };
    if (answer.status === 412) return { outcome: "conflict" };
    const message = causeIn(answer);
    return { outcome: /(loading new|indexing) config/.test(message) ? "rejected" : "unknown", message };
  }

  adapt(caddyfile: string): Promise<HttpResponse> {
    const headers = { "content-type": "text/caddyfile" };
    return this.#exchange({
      method: "POST",
      path: "/adapt",
      headers,
      body: caddyfile,
      timeoutMs: CADDY_READ_TIMEOUT_MS,
    });
  }

  /** Caddy checks an Origin header whenever it gets one, so we send it only after `enforce_origin` asked for it. */
  async #exchange(request: HttpRequest): Promise<HttpResponse> {
    const answer = await this.#send({ ...request, headers: { ...this.#headers, ...request.headers } });
    if (answer.status !== 403 || !/origin/i.test(answer.text) || this.#headers.origin) return answer;
    this.#headers.origin = new URL(this.url).origin;
    return this.#exchange(request);
  }

  #admitted(answer: HttpResponse): HttpResponse {
    if (answer.status !== 401 && answer.status !== 403) return answer;
    const advice = /origin|host not allowed/i.test(answer.text)
      ? `Add ${new URL(this.url).host} to "origins" in Caddy's admin options, or change CADDY_ADMIN_URL to a listed one`
      : "Check CADDY_ADMIN_TOKEN";
    throw new Error(`Caddy at ${this.url} refused us (${causeIn(answer)}). ${advice}`);
  }
}
