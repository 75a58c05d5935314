import { setMaxListeners } from "node:events";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { messageOf } from "../runtime/errors.ts";
import { causeIn, type HttpRequest, type HttpResponse, type Send, TimeoutError } from "../runtime/http.ts";
import { KUBERNETES_TIMEOUT_MS } from "../runtime/limits.ts";
import { backoff, delay } from "../runtime/time.ts";
import { type HasMetadata, versionOf } from "./objects.ts";
import { NAME } from "./resources.ts";

class KubeError extends Error {
  /** 0 when there was no answer. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): boolean =>
  error instanceof KubeError && statuses.includes(error.status);

export interface ReadOptions {
  metadataOnly?: boolean;
  labelSelector?: string;
}

interface WatchEvent<Raw> {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: Raw;
}

type Call = Pick<HttpRequest, "method" | "path" | "headers" | "body"> & { timeoutMs?: number };

const ATTEMPTS = 3;
const THROTTLED_ATTEMPTS = 10;
const PAGE_SIZE = 100;
/** Each object may carry 256 KB of annotations. A page that grows past this is asked for again in smaller ones. */
const MAX_PAGE_BYTES = 16 * 2 ** 20;
/** The API server ends a watch after this long, so one that is silent for much longer is dead and not just quiet. */
const WATCH_SECONDS = 60;
const WATCH_SILENCE_MS = 90_000;

const JSON_TYPE = "application/json";
const accept = (metadataOnly: boolean | undefined, suffix = ""): Record<string, string> => ({
  accept: metadataOnly ? `${JSON_TYPE};g=meta.k8s.io;v=v1;as=PartialObjectMetadata${suffix}` : JSON_TYPE,
});

/** The Kubernetes API. Every get and list is a consistent read. */
export class KubeClient {
  readonly #send: Send;
  readonly #signal: AbortSignal;

  constructor(send: Send, signal: AbortSignal = new AbortController().signal) {
    // Every queued call adds a listener to the signal, so lift the limit at which Node warns of a leak.
    setMaxListeners(0, signal);
    this.#send = send;
    this.#signal = signal;
  }

  /** Returns a client whose calls, queued or under way, all end when the signal aborts. */
  until(signal: AbortSignal): KubeClient {
    return new KubeClient(this.#send, signal);
  }

  /** Returns a client that awaits `pause` before it sends each call, and again before it reads the answer. */
  pausing(pause: () => Promise<void>): KubeClient {
    const send: Send = async (request) => {
      await pause();
      const response = await this.#send(request);
      await pause();
      return response;
    };
    return new KubeClient(send, this.#signal);
  }

  /** Resolves to nothing when the object does not exist. */
  get<Raw>(path: string, { metadataOnly }: ReadOptions = {}): Promise<Raw | undefined> {
    return this.#call({ method: "GET", path, headers: accept(metadataOnly) }, readJson<Raw>).catch((error) => {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    });
  }

  getText(path: string): Promise<string> {
    return this.#call({ method: "GET", path }, ({ body }) => body.text());
  }

  /** Resolves to the whole list or rejects, never to a part. `shrink` runs on each page as it arrives. */
  async list<Raw, T>(
    path: string,
    shrink: (raw: Raw) => T,
    options: ReadOptions = {},
  ): Promise<{ items: T[]; resourceVersion: bigint }> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#pages(path, shrink, options);
      } catch (error) {
        const expired = hasStatus(error, 410);
        if (!expired || attempt === ATTEMPTS) throw error;
      }
    }
  }

  /** Yields the changes after a resourceVersion, until the server ends the watch. */
  async *watch<Raw>(path: string, after: bigint, options: ReadOptions = {}): AsyncGenerator<WatchEvent<Raw>> {
    const query = queryOf(options, {
      watch: "1",
      allowWatchBookmarks: "true",
      timeoutSeconds: String(WATCH_SECONDS),
      resourceVersion: String(after),
    });
    const call = { method: "GET", path: `${path}?${query}`, headers: accept(options.metadataOnly) };
    const body = await this.#call({ ...call, timeoutMs: WATCH_SILENCE_MS }, async (response) => response.body);
    const input = Readable.from(body);
    try {
      for await (const line of createInterface({ input })) {
        const { type, object } = JSON.parse(line);
        if (type === "ERROR") throw failure(call, object.code, `${object.code} ${object.message}`);
        yield { type, object };
      }
    } finally {
      input.on("error", () => {}).destroy();
    }
  }

  /** Resolves to the object's new resourceVersion. */
  async patch(path: string, patch: object, type = "merge-patch+json", query = ""): Promise<bigint> {
    const headers = { "content-type": `application/${type}`, ...accept(true) };
    const call = {
      method: "PATCH",
      path: `${path}?fieldManager=${NAME}${query}`,
      headers,
      body: JSON.stringify(patch),
    };
    return versionOf(await this.#call(call, readJson<HasMetadata>));
  }

  /** A server-side apply, which takes the fields over from whoever had them. */
  apply(path: string, object: object): Promise<bigint> {
    return this.patch(path, object, "apply-patch+yaml", "&force=true");
  }

  async delete(path: string): Promise<void> {
    await this.#call({ method: "DELETE", path }, readJson);
  }

  create<Raw>(path: string, object: object): Promise<Raw> {
    const call = { method: "POST", path, headers: { "content-type": JSON_TYPE }, body: JSON.stringify(object) };
    return this.#call(call, readJson<Raw>);
  }

  async #pages<Raw, T>(
    path: string,
    shrink: (raw: Raw) => T,
    options: ReadOptions,
  ): Promise<{ items: T[]; resourceVersion: bigint }> {
    const query = queryOf(options, {});
    const headers = accept(options.metadataOnly, "List");
    const items: T[] = [];
    for (let limit = PAGE_SIZE; ; ) {
      query.set("limit", String(limit));
      const maxBytes = limit > 1 ? MAX_PAGE_BYTES : Number.POSITIVE_INFINITY;
      const page = await this.#call({ method: "GET", path: `${path}?${query}`, headers }, (response) =>
        readPage<Raw>(response, maxBytes),
      );
      if (!page) {
        limit = Math.ceil(limit / 16);
        continue;
      }
      for (const raw of page.items ?? []) items.push(shrink(raw));
      if (!page.metadata.continue) return { items, resourceVersion: versionOf(page) };
      query.set("continue", page.metadata.continue);
    }
  }

  async #call<T>(call: Call, read: (response: HttpResponse) => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      let pause = backoff(attempt, 25, 1_000);
      try {
        const response = await this.#send({ timeoutMs: KUBERNETES_TIMEOUT_MS, ...call, signal: this.#signal });
        if (response.statusCode < 300) return await read(response);
        pause += 1_000 * Math.min(Number(response.headers["retry-after"]) || 0, 10);
        throw failure(call, response.statusCode, causeIn(response.statusCode, await response.body.text()));
      } catch (error) {
        this.#signal.throwIfAborted();
        if (attempt >= attemptsFor(error))
          throw error instanceof KubeError ? error : failure(call, 0, messageOf(error));
      }
      await delay(pause, this.#signal);
    }
  }
}

/** A call that timed out is not retried, since it has already used its share of the event's deadline. */
function attemptsFor(error: unknown): number {
  if (!(error instanceof KubeError)) return error instanceof TimeoutError ? 1 : ATTEMPTS;
  if (error.status === 429) return THROTTLED_ATTEMPTS;
  return error.status >= 500 ? ATTEMPTS : 1;
}

const failure = ({ method, path }: Call, status: number, cause: string): KubeError =>
  new KubeError(status, `Kubernetes failed on ${method} ${path.split("?")[0]}: ${cause}`);

const queryOf = ({ labelSelector }: ReadOptions, more: Record<string, string>): URLSearchParams =>
  new URLSearchParams({ ...more, ...(labelSelector && { labelSelector }) });

const readJson = async <Raw>({ body }: HttpResponse): Promise<Raw> => JSON.parse(await body.text());

interface Page<Raw> {
  items?: Raw[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

/** Resolves to nothing when the page is too large. */
async function readPage<Raw>({ body }: HttpResponse, maxBytes: number): Promise<Page<Raw> | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    if (size > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return JSON.parse(Buffer.concat(chunks).toString());
}
