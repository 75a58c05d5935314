import { Agent } from "undici";
import { METADATA_ID } from "../render/metadata.ts";
import { messageOf } from "../runtime/errors.ts";
import { causeIn, type Send, sendVia, TimeoutError, withoutSecret } from "../runtime/http.ts";
import { CADDY_READ_TIMEOUT_MS, CADDY_WRITE_TIMEOUT_MS } from "../runtime/limits.ts";
import { backoff, delay } from "../runtime/time.ts";

export type WriteResult =
  | { outcome: "applied" | "conflict" }
  /** `unknown`: the write may have landed, or may yet. */
  | { outcome: "rejected" | "unknown"; message: string };

export interface Answer {
  status: number;
  etag: string | undefined;
  /** By Caddy's clock. */
  date: number;
  text: string;
}

export class Unreachable extends Error {}

interface AdminAccess {
  token?: string;
  signal?: AbortSignal;
  send?: Send;
}

const NEW_IN = {
  "2.10": "ech probe.invalid",
  "2.11": "servers {\ntrusted_proxies_unix\n}",
  "2.11.5": "servers {\ntimeouts {\nread_body_idle 1m\n}\n}",
};

const READ_ATTEMPTS = 4;
const agent = new Agent({ connect: { timeout: CADDY_READ_TIMEOUT_MS } });

/** One Caddy's Admin API. */
export class AdminApi {
  readonly url: string;
  readonly #access: AdminAccess;
  readonly #send: Send;
  readonly #signal: AbortSignal;
  readonly #headers: Record<string, string>;

  constructor(url: string, access: AdminAccess = {}) {
    const { token, signal, send } = access;
    this.#access = access;
    this.url = url;
    this.#send = send ?? sendVia(agent, url);
    this.#signal = signal ?? new AbortController().signal;
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
  }

  /** The Admin API that the same port and token reach under this path. */
  under(path: string): AdminApi {
    const send: Send = (request) => this.#send({ ...request, path: path + request.path });
    return new AdminApi(this.url + path, { ...this.#access, send });
  }

  /** A read of a few bytes that tells whether anyone has written, or Caddy has lost our routes. */
  async revision(): Promise<{ revision?: string; etag?: string }> {
    const { status, text, etag } = await this.get(`/id/${METADATA_ID}/revision`);
    return status === 200 ? { revision: /^"(.*)"\s*$/.exec(text)?.[1], etag } : {};
  }

  /** The admin listener restarts on every reload, so a reset is tried again at once; a timeout is not. */
  async get(path: string): Promise<Answer> {
    for (let attempt = 1; ; attempt++) {
      const answer = await this.#exchange("GET", path).catch((error: unknown) => error as Error);
      if (!(answer instanceof Error) && answer.status < 500) return this.#admitted(answer);
      if (answer instanceof TimeoutError || attempt === READ_ATTEMPTS) {
        const cause = answer instanceof Error ? messageOf(answer) : causeIn(answer.status, answer.text);
        throw new Unreachable(`Caddy at ${this.url} is unreachable: ${cause}`);
      }
      await delay(backoff(attempt, 10, 100), this.#signal);
    }
  }

  /** Replaces the value at a path, provided that the config still has this ETag. */
  async replace(path: string, json: string, etag: string): Promise<WriteResult> {
    const headers = { "content-type": "application/json", "if-match": etag, connection: "close" };
    const answer = await this.#exchange("PATCH", path, headers, json).catch(messageOf);
    if (typeof answer === "string") return { outcome: "unknown", message: answer };
    if (this.#admitted(answer).status === 200) return { outcome: "applied" };
    if (answer.status === 412) return { outcome: "conflict" };
    const message = causeIn(answer.status, answer.text);
    return { outcome: /(loading new|indexing) config/.test(message) ? "rejected" : "unknown", message };
  }

  /** The Admin API tells no version, so this has Caddy adapt, and not load, an option that came with that version. */
  async isAtLeast(version: keyof typeof NEW_IN): Promise<boolean> {
    const caddyfile = `{\n${NEW_IN[version]}\n}\n`;
    const { status, text } = await this.#exchange("POST", "/adapt", { "content-type": "text/caddyfile" }, caddyfile);
    // Any other answer says nothing of the version, and must not be taken for an old one.
    if (status !== 200 && status !== 400)
      throw new Error(`Caddy at ${this.url} did not tell its version: ${causeIn(status, text)}`);
    return status === 200;
  }

  /** Caddy checks an Origin header whenever it gets one, so we send it only after `enforce_origin` asked for it. */
  async #exchange(method: string, path: string, more: Record<string, string> = {}, body?: string): Promise<Answer> {
    const timeoutMs = method === "PATCH" ? CADDY_WRITE_TIMEOUT_MS : CADDY_READ_TIMEOUT_MS;
    const headers = { ...this.#headers, ...more };
    this.#signal.throwIfAborted();
    const response = await this.#send({ method, path, headers, body, timeoutMs, signal: this.#signal });
    const [status, said] = [response.statusCode, await response.body.text()];
    if (status === 403 && /origin/i.test(said) && !headers.origin) {
      this.#headers.origin = new URL(this.url).origin;
      return this.#exchange(method, path, more, body);
    }
    const text = status === 200 ? said : withoutSecret(said, headers.authorization);
    return { status, etag: response.headers.etag?.toString(), date: Date.parse(String(response.headers.date)), text };
  }

  #admitted(answer: Answer): Answer {
    if (answer.status !== 401 && answer.status !== 403) return answer;
    const advice = /origin|host not allowed/i.test(answer.text)
      ? `Add ${new URL(this.url).host} to "origins" in Caddy's admin options, or change CADDY_ADMIN_URL to a listed one`
      : "Check CADDY_ADMIN_TOKEN";
    throw new Error(`Caddy at ${this.url} refused us (${causeIn(answer.status, answer.text)}). ${advice}`);
  }
}
