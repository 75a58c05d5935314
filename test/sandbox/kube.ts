import { once } from "node:events";
import https from "node:https";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { call } from "./http.ts";

const API_VERSIONS = {
  Deployment: "apps/v1",
  ReplicaSet: "apps/v1",
  StatefulSet: "apps/v1",
  Lease: "coordination.k8s.io/v1",
  Ingress: "networking.k8s.io/v1",
  Role: "rbac.authorization.k8s.io/v1",
  RoleBinding: "rbac.authorization.k8s.io/v1",
  RoutePolicy: "gitspace.caddy/v1alpha1",
  ApiServerSource: "sources.knative.dev/v1",
  PingSource: "sources.knative.dev/v1",
  Broker: "eventing.knative.dev/v1",
  Trigger: "eventing.knative.dev/v1",
};

export const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

export const apiVersionOf = (kind: string) => API_VERSIONS[kind] ?? "v1";
export const pluralOf = (kind: string) => `${kind.toLowerCase().replace(/y$/, "ie").replace(/ss$/, "sse")}s`;

/** `name` may end in a subresource, as in `web/status`. */
export function pathOf(kind: string, namespace?: string, name?: string) {
  const root = apiVersionOf(kind) === "v1" ? "api" : "apis";
  return `/${[root, apiVersionOf(kind), namespace && `namespaces/${namespace}`, pluralOf(kind), name].filter(Boolean).join("/")}`;
}

/** The sandbox's own client of the API server. It shares no code with the function's. */
export class Kube {
  readonly url: string;
  readonly ca: string;
  readonly #token: string;
  readonly #agent: https.Agent;

  constructor(url: string, ca: string, token: string) {
    this.url = url;
    this.ca = ca;
    this.#token = token;
    this.#agent = new https.Agent({ ca, keepAlive: true, maxSockets: 32 });
  }

  async send(method: string, path: string, body?: object, patchType = "application/merge-patch+json") {
    const headers = {
      authorization: `Bearer ${this.#token}`,
      "content-type": method === "PATCH" ? patchType : "application/json",
    };
    const { status, text } = await call(this.url + path, {
      method,
      headers,
      agent: this.#agent,
      body: JSON.stringify(body),
    });
    if (status >= 300) throw Object.assign(new Error(`${method} ${path}: ${status} ${text}`), { status });
    return JSON.parse(text);
  }

  get(kind: string, namespace: string | undefined, name: string) {
    return this.send("GET", pathOf(kind, namespace, name));
  }

  async list(kind: string, namespace?: string, labelSelector = "") {
    return (await this.send("GET", `${pathOf(kind, namespace)}?${new URLSearchParams({ labelSelector })}`)).items;
  }

  create(object) {
    return this.send("POST", pathOf(object.kind, object.metadata.namespace), {
      apiVersion: apiVersionOf(object.kind),
      ...object,
    });
  }

  patch(kind: string, namespace: string | undefined, name: string, patch: object, type?: string) {
    return this.send("PATCH", pathOf(kind, namespace, name), patch, type);
  }

  delete(kind: string, namespace: string | undefined, name: string) {
    return this.send("DELETE", pathOf(kind, namespace, name));
  }

  async tokenFor(namespace: string, account: string): Promise<string> {
    const path = pathOf("ServiceAccount", namespace, `${account}/token`);
    return (await this.send("POST", path, { spec: { expirationSeconds: 7 * 86_400 } })).status.token;
  }

  /**
   * Lists, then watches until the signal, as a reflector does. `onList` gets each list, also after the watch had to
   * start over. Resolves after the first list, and rejects if that fails.
   */
  async watch(kind: string, { namespace = undefined, labelSelector = "", signal, onEvent, onList = (_items) => {} }) {
    const path = `${pathOf(kind, namespace)}?${new URLSearchParams({ labelSelector })}`;
    const list = async () => {
      const { items, metadata } = await this.send("GET", path);
      onList(items);
      return metadata.resourceVersion;
    };
    let version = await list();
    const onLine = (line: string) => {
      const { type, object } = JSON.parse(line);
      version = type === "ERROR" ? undefined : object.metadata.resourceVersion;
      if (type !== "ERROR" && type !== "BOOKMARK") onEvent(type, object);
    };
    void (async () => {
      while (!signal.aborted) {
        try {
          version ??= await list();
          await this.#stream(`${path}&watch=1&allowWatchBookmarks=true&resourceVersion=${version}`, signal, onLine);
        } catch {
          await sleep(200);
        }
      }
    })();
  }

  /** Keeps a map of the objects by `namespace/name`, and tells of each that may have changed or gone. */
  async mirror(kind: string, signal: AbortSignal, onChange = (_object, _gone: boolean) => {}, objects = new Map()) {
    const onEvent = (type: string, object) => {
      const key = `${object.metadata.namespace}/${object.metadata.name}`;
      if (type === "DELETED") objects.delete(key);
      else objects.set(key, object);
      onChange(object, type === "DELETED");
    };
    const onList = (items) => {
      const listed = new Set(items.map(({ metadata }) => metadata.uid));
      for (const object of objects.values()) if (!listed.has(object.metadata.uid)) onEvent("DELETED", object);
      for (const object of items) onEvent("ADDED", object);
    };
    await this.watch(kind, { signal, onEvent, onList });
    return objects;
  }

  async #stream(path: string, signal: AbortSignal, onLine: (line: string) => void) {
    const request = https.get(this.url + path, {
      ca: this.ca,
      agent: false,
      signal,
      headers: { authorization: `Bearer ${this.#token}` },
    });
    const [response] = await once(
      request.on("error", () => {}),
      "response",
    );
    if (response.statusCode !== 200) throw new Error(`watch: ${response.resume().statusCode}`);
    const lines = createInterface({ input: response }).on("error", () => {});
    lines.on("line", (line) => line.endsWith("}") && onLine(line));
    await once(response, "close");
  }

  close() {
    this.#agent.destroy();
  }
}
