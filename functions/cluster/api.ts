import { ALL } from "../plan/scope.ts";
import { messageOf } from "../runtime/errors.ts";
import { causeIn, type HttpRequest, type HttpResponse, type Send, TimeoutError } from "../runtime/http.ts";
import { EVENT_DEADLINE_MS, KUBERNETES_TIMEOUT_MS } from "../runtime/limits.ts";
import { backoff, sleep } from "../runtime/time.ts";
import { decodeCause, decodeList, METADATA, type Message, PROTOBUF } from "./protobuf.ts";

export interface Resource {
  group: string;
  version: string;
  plural: string;
}

export const RESOURCES = {
  namespaces: { group: "", version: "v1", plural: "namespaces" },
  pods: { group: "", version: "v1", plural: "pods" },
  services: { group: "", version: "v1", plural: "services" },
  events: { group: "", version: "v1", plural: "events" },
  deployments: { group: "apps", version: "v1", plural: "deployments" },
  replicaSets: { group: "apps", version: "v1", plural: "replicasets" },
  leases: { group: "coordination.k8s.io", version: "v1", plural: "leases" },
  policies: { group: "gitspace.caddy", version: "v1alpha1", plural: "routepolicies" },
} as const satisfies Record<string, Resource>;

export function pathOf({ group, version, plural }: Resource, namespace: string, name?: string): string {
  const root = group ? `/apis/${group}/${version}` : `/api/${version}`;
  const within = namespace === ALL ? "" : `/namespaces/${encodeURIComponent(namespace)}`;
  return `${root}${within}/${plural}${name ? `/${encodeURIComponent(name)}` : ""}`;
}

export class KubeError extends Error {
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
  /** Lets a list come as protobuf. */
  message?: Message;
}

export interface List<T> {
  items: T[];
  version: string;
}

interface Page<Raw> {
  items?: Iterable<Raw> | null;
  metadata: { resourceVersion: string; continue?: string };
}

const PAGE_SIZE = 500;
const ATTEMPTS = 3;
const JSON_TYPE = "application/json";
const AS_METADATA = ";g=meta.k8s.io;v=v1;as=PartialObjectMetadata";

/** The Kubernetes API. Every read is a consistent one: none names a resourceVersion. */
export class KubeApi {
  readonly #send: Send;
  readonly #deadline: number | undefined;

  constructor(send: Send, deadline?: number) {
    this.#send = send;
    this.#deadline = deadline;
  }

  /** The same API, on which no call or retry goes on past the deadline. */
  until(deadline: number): KubeApi {
    return new KubeApi(this.#send, deadline);
  }

  /** Resolves to nothing when the object does not exist. */
  async get<Raw>(path: string, { metadataOnly }: ReadOptions = {}): Promise<Raw | undefined> {
    try {
      return await this.#call<Raw>({
        method: "GET",
        path,
        headers: { accept: JSON_TYPE + (metadataOnly ? AS_METADATA : "") },
      });
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  /** The whole list or an error, never a part. `shrink` runs on each page as it arrives. */
  async list<Raw, T>(path: string, shrink: (raw: Raw) => T, options: ReadOptions = {}): Promise<List<T>> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#pages(path, shrink, options);
      } catch (error) {
        const expired = hasStatus(error, 410);
        if (!expired || attempt === ATTEMPTS) throw error;
      }
    }
  }

  async patch(path: string, patch: object): Promise<void> {
    const headers = { "content-type": "application/merge-patch+json", accept: JSON_TYPE + AS_METADATA };
    await this.#call({
      method: "PATCH",
      path: `${path}?fieldManager=caddy-router`,
      headers,
      body: JSON.stringify(patch),
    });
  }

  create<Raw>(path: string, object: object): Promise<Raw> {
    return this.#call({
      method: "POST",
      path,
      headers: { "content-type": JSON_TYPE },
      body: JSON.stringify(object),
    });
  }

  async #pages<Raw, T>(path: string, shrink: (raw: Raw) => T, options: ReadOptions): Promise<List<T>> {
    const query = new URLSearchParams({ limit: String(PAGE_SIZE) });
    if (options.labelSelector) query.set("labelSelector", options.labelSelector);
    const message = options.metadataOnly ? METADATA : options.message;
    const types = message ? [PROTOBUF, JSON_TYPE] : [JSON_TYPE];
    const headers = { accept: types.map((type) => type + (options.metadataOnly ? `${AS_METADATA}List` : "")).join() };
    const items: T[] = [];
    const fetch = (): Promise<Page<Raw>> => this.#call({ method: "GET", path: `${path}?${query}`, headers }, message);
    const keep = (page: Page<Raw>): void => {
      for (const raw of page.items ?? []) items.push(shrink(raw));
    };
    let page = await fetch();
    while (page.metadata.continue) {
      query.set("continue", page.metadata.continue);
      // The request goes out first, so that the server makes the next page while we decode this one.
      [page] = await Promise.all([fetch(), new Promise(setImmediate).then(() => keep(page))]);
    }
    keep(page);
    return { items, version: page.metadata.resourceVersion };
  }

  async #call<Raw>(request: Omit<HttpRequest, "timeoutMs">, item: Message = {}): Promise<Raw> {
    const deadline = this.#deadline ?? Date.now() + EVENT_DEADLINE_MS;
    for (let attempt = 1; ; attempt++) {
      const timeoutMs = Math.max(1, Math.min(KUBERNETES_TIMEOUT_MS, deadline - Date.now()));
      const answer = await this.#send({ ...request, timeoutMs }).catch((error: unknown) =>
        error instanceof Error ? error : new Error(String(error)),
      );
      if (!(answer instanceof Error) && answer.status < 300) {
        return answer.binary ? (decodeList(item, answer.binary) as Raw) : JSON.parse(answer.text);
      }
      const wait = retryDelay(answer, attempt);
      if (wait === undefined || Date.now() + wait >= deadline) throw errorFor(request, answer);
      await sleep(wait);
    }
  }
}

/** A timeout has used up its share of the deadline already, so it is left to Knative's retry. */
function retryDelay(answer: HttpResponse | Error, attempt: number): number | undefined {
  const pause = backoff(attempt, 25, 1_000);
  if (answer instanceof Error) return attempt < ATTEMPTS && !(answer instanceof TimeoutError) ? pause : undefined;
  if (answer.status === 429) return 1_000 * (Number(answer.headers["retry-after"]) || 0) + pause;
  return attempt < ATTEMPTS && answer.status >= 500 ? pause : undefined;
}

function errorFor({ method, path }: Pick<HttpRequest, "method" | "path">, answer: HttpResponse | Error): KubeError {
  const [status, cause] =
    answer instanceof Error
      ? [0, messageOf(answer)]
      : [answer.status, causeIn(answer.binary ? { ...answer, text: decodeCause(answer.binary) } : answer)];
  return new KubeError(status, `Kubernetes failed on ${method} ${path.split("?")[0]}: ${cause}`);
}
