import type { V1Pod } from "@kubernetes/client-node";
import { joinAddress } from "../model/addresses.ts";
import type { Pod } from "../model/objects.ts";
import { formatSelector, type Selector } from "../model/selector.ts";
import { toPod } from "./objects.ts";
import { type ObjectVersion, Reflector, type ReflectorDependencies } from "./reflector.ts";
import { RESOURCES } from "./resources.ts";

interface Discovery {
  caddyAdminUrl: readonly string[];
  caddyPodSelector: Selector | undefined;
  caddyNamespace: string | undefined;
  caddyAdminPort: number;
}

/** Where one Caddy replica is. */
export interface Endpoint {
  /** Its Pod's name, or its URL. */
  name: string;
  url: string;
  /** Its Pod is terminating: it gets routes while it drains, and may stop answering at any moment. */
  leaving: boolean;
}

/** Finds Caddy's replicas: the Pods that match CADDY_POD_SELECTOR, else the URLs in CADDY_ADMIN_URL. */
export class CaddyPods {
  readonly #settings: Discovery;
  readonly #pods: Reflector<V1Pod, Pod> | undefined;

  constructor(settings: Discovery, dependencies: ReflectorDependencies<Pod>) {
    const { caddyPodSelector, caddyNamespace = "" } = settings;
    const options = { resource: RESOURCES.pods, namespaces: [caddyNamespace], shrink: toPod };
    this.#settings = settings;
    this.#pods =
      caddyPodSelector && new Reflector({ ...options, labelSelector: formatSelector(caddyPodSelector) }, dependencies);
  }

  /**
   * Includes unready Pods, since Caddy turns Ready only once we have filled it. Without a watch it lists every time: a
   * stale address may belong to another tenant's Pod, which would get our token. Rejects when there is no replica.
   */
  async endpoints(): Promise<Endpoint[]> {
    const { caddyAdminUrl, caddyPodSelector = [], caddyNamespace = "", caddyAdminPort } = this.#settings;
    if (!this.#pods) return caddyAdminUrl.map((url) => ({ name: url, url, leaving: false }));
    if (!this.#pods.isWatching(caddyNamespace)) await this.#pods.list();
    const failure = this.#pods.failures.get(caddyNamespace);
    if (failure) throw new Error(failure.message);

    const started = this.#pods.all().filter(({ address }) => address);
    if (started.length === 0) {
      const selector = formatSelector(caddyPodSelector);
      throw new NoReplicas(`No started Pod in namespace ${caddyNamespace} matches CADDY_POD_SELECTOR ${selector}`);
    }
    return started.map(({ name, address, terminating }) => ({
      name,
      url: `http://${joinAddress(address, caddyAdminPort)}`,
      leaving: terminating,
    }));
  }

  /** Waits until the cache has this version of the Pod. If that fails, or no version is given, it lists again. */
  async catchUp(pod?: ObjectVersion): Promise<void> {
    if (!pod?.resourceVersion || pod.deleted || !(await this.#pods?.catchUp(pod))) await this.#pods?.list();
  }
}

export class NoReplicas extends Error {}
