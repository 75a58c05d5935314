import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import type { Kube } from "../kube.ts";
import { deliver, passes, type Subscriber } from "./broker.ts";
import { namespacesOf, type SentEvent, startAdapter } from "./sources.ts";

const SOURCE_LABEL = "eventing.knative.dev/sourceName";
/** How a PingSource retries. */
const FROM_SOURCE = { delivery: { retry: 5, backoffPolicy: "exponential", backoffDelay: "PT0.05S" } };

/**
 * Stands in for Knative Eventing. It acts on the ApiServerSources, PingSources, Brokers and Triggers in the cluster,
 * and marks them Ready. Emits `event` for each that a source sends, and `delivered` with the statuses it got.
 */
export class RelayStandIn extends EventEmitter {
  /** Overrides the Broker's async-handler annotation. */
  serial: boolean | undefined;
  /** An event is lost when this returns true. */
  drop = (_event: SentEvent) => false;
  subscriber: Subscriber;
  /** Those of further installations, by namespace. */
  readonly subscribers = new Map<string, Subscriber>();
  /** The events under way or queued. */
  pending = 0;

  readonly #kube: Kube;
  readonly #signal: AbortSignal;
  readonly #objects = {
    ApiServerSource: new Map(),
    PingSource: new Map(),
    Broker: new Map(),
    Trigger: new Map(),
    Namespace: new Map(),
  };
  readonly #adapters = new Map<string, { identity: string; stop: AbortController }>();
  #queue: Promise<unknown> = Promise.resolve();
  #settling: Promise<void> = Promise.resolve();
  #dirty = false;
  #crashed: RegExp | undefined;

  constructor(kube: Kube, subscriber: Subscriber, signal: AbortSignal) {
    super();
    this.#kube = kube;
    this.#signal = signal;
    this.subscriber = subscriber;
    signal.addEventListener("abort", () => {
      for (const { stop } of this.#adapters.values()) stop.abort();
    });
  }

  async start() {
    for (const [kind, objects] of Object.entries(this.#objects)) {
      await this.#kube.mirror(kind, this.#signal, () => this.#reconcileSoon(), objects);
    }
  }

  /** Fires each PingSource now, and resolves to the statuses that its event got. */
  async ping() {
    const pings = [...this.#objects.PingSource.values()].map((source) => {
      const { namespace, name } = source.metadata;
      const attributes = {
        id: randomUUID(),
        type: "dev.knative.sources.ping",
        source: `/apis/v1/namespaces/${namespace}/pingsources/${name}`,
      };
      return this.#publish(source, { attributes });
    });
    return (await Promise.all(pings)).flat();
  }

  async #publish({ metadata: { namespace }, spec: { sink } }, event: SentEvent) {
    this.emit("event", event);
    const broker = this.#objects.Broker.get(`${namespace}/${sink.ref.name}`);
    const isDirect = sink.ref.kind === "Service";
    if (!(broker || isDirect) || this.drop(event)) return [];
    const triggers = isDirect
      ? [{ spec: FROM_SOURCE }]
      : [...this.#objects.Trigger.values()].filter(
          ({ metadata, spec }) =>
            metadata.namespace === namespace && spec.broker === sink.ref.name && passes(spec, event),
        );
    const subscriber: Subscriber = (request) => (this.subscribers.get(namespace) ?? this.subscriber)(request);
    const dispatch = async () =>
      (await Promise.all(triggers.map(({ spec }) => deliver(event, spec, subscriber, this.#signal)))).flat();
    const serial =
      !isDirect && (this.serial ?? broker.metadata.annotations?.["messaging.knative.dev/async-handler"] !== "true");
    this.pending++;
    const delivery = serial ? this.#queue.then(dispatch) : dispatch();
    if (serial) this.#queue = delivery;
    const statuses = await delivery;
    this.pending--;
    this.emit("delivered", event, statuses);
    return statuses;
  }

  #reconcileSoon() {
    if (this.#dirty || this.#signal.aborted) return;
    this.#dirty = true;
    this.#settling = this.#settling.then(async () => {
      this.#dirty = false;
      await this.#reconcile().catch(() => setTimeout(() => this.#reconcileSoon(), 250).unref());
    });
  }

  async #reconcile() {
    const { ApiServerSource, PingSource, Broker, Trigger } = this.#objects;
    this.#stopAdapters((key) => !ApiServerSource.has(key) || this.#crashed?.test(key));
    const hasBroker = ({ metadata, spec }) => Broker.has(`${metadata.namespace}/${spec.broker ?? spec.sink.ref.name}`);
    for (const broker of Broker.values()) await this.#mark("Broker", broker, undefined);
    for (const ping of PingSource.values()) await this.#mark("PingSource", ping, undefined);
    for (const trigger of Trigger.values())
      await this.#mark("Trigger", trigger, hasBroker(trigger) ? undefined : "BrokerDoesNotExist");
    for (const [key, source] of ApiServerSource) {
      if (hasBroker(source)) await this.#runAdapter(key, source);
      await this.#mark("ApiServerSource", source, hasBroker(source) ? undefined : "SinkNotFound");
    }
  }

  #stopAdapters(isOver: (key: string) => boolean) {
    for (const [key, { stop }] of this.#adapters) {
      if (!isOver(key)) continue;
      stop.abort();
      this.#adapters.delete(key);
    }
  }

  async #runAdapter(key: string, source) {
    const namespaces = await namespacesOf(this.#kube, source);
    const identity = JSON.stringify([source.spec, namespaces]);
    if (this.#adapters.get(key)?.identity === identity || this.#crashed?.test(key) || this.#signal.aborted) return;
    this.#adapters.get(key)?.stop.abort();
    const adapter = { identity: "", stop: new AbortController() };
    this.#adapters.set(key, adapter);
    await startAdapter(
      this.#kube,
      source,
      namespaces,
      adapter.stop.signal,
      (event) => void this.#publish(source, event),
    );
    adapter.identity = identity;
    await this.#replaceAdapterPod(source);
  }

  /** Knative runs each adapter as a Pod in its source's namespace, which turns Ready as its watches start. */
  async #replaceAdapterPod({ metadata: { namespace, name } }) {
    const labels = { "eventing.knative.dev/source": "apiserver-source-controller", [SOURCE_LABEL]: name };
    for (const { metadata } of await this.#kube.list("Pod", namespace, `${SOURCE_LABEL}=${name}`)) {
      await this.#kube.delete("Pod", namespace, metadata.name);
    }
    const metadata = { namespace, generateName: "apiserversource-", labels };
    await this.#kube.create({ kind: "Pod", metadata, spec: { containers: [{ name: "adapter", image: "stand-in" }] } });
  }

  /** Stops the adapters whose sources match, while `work` runs. They then send nothing for what they missed. */
  async withoutAdapters<T>(pattern: RegExp, work: () => Promise<T>) {
    this.#crashed = pattern;
    this.#reconcileSoon();
    await this.#settling;
    try {
      return await work();
    } finally {
      this.#crashed = undefined;
      this.#reconcileSoon();
      await this.#settling;
    }
  }

  async #mark(kind: string, { metadata, status }, reason: string | undefined) {
    const ready = { type: "Ready", status: reason ? "False" : "True", reason };
    if (status?.observedGeneration === metadata.generation && status.conditions[0].status === ready.status) return;
    const patch = { status: { observedGeneration: metadata.generation, conditions: [ready] } };
    await this.#kube.patch(kind, metadata.namespace, `${metadata.name}/status`, patch);
  }
}
