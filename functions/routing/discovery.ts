import { AdminApi } from "../caddy/api.ts";
import { Caddy } from "../caddy/caddy.ts";
import { type CaddyPods, type Endpoint, NoReplicas } from "../kube/caddy-pods.ts";
import type { Send } from "../runtime/http.ts";
import type { Settings } from "../settings/definitions.ts";
import type { Replica } from "./replica.ts";

interface ReplicasDependencies {
  settings: Settings;
  pods: CaddyPods;
  signal: AbortSignal;
  connect?(url: string): Send;
  /** The signal aborts once that Caddy's Pod is gone. */
  create(name: string, caddy: Caddy, signal: AbortSignal): Replica;
}

/** Keeps one replica for each of Caddy's Pods that has an address. */
export class Replicas {
  /** None while the Pods cannot be listed. */
  current: readonly Replica[] = [];

  readonly #dependencies: ReplicasDependencies;
  /** By name and URL. They outlast a failed list of Caddy's Pods, since each knows which of its writes may yet land. */
  readonly #known = new Map<string, { replica: Replica; removed: AbortController }>();

  constructor(dependencies: ReplicasDependencies) {
    this.#dependencies = dependencies;
  }

  /** Brings the replicas in line with Caddy's Pods. Rejects when there is none. */
  async refresh(): Promise<void> {
    const endpoints = await this.#dependencies.pods.endpoints().catch((error) => {
      this.current = [];
      if (error instanceof NoReplicas) this.#dropRemoved();
      throw error;
    });
    this.current = endpoints.map((endpoint) => Object.assign(this.#at(endpoint), { leaving: endpoint.leaving }));
    this.#dropRemoved();
  }

  #dropRemoved(): void {
    for (const [key, { replica, removed }] of this.#known) {
      if (this.current.includes(replica)) continue;
      // Its address may pass to a tenant's Pod, which must not get our token.
      removed.abort(new Error("Its Pod is gone"));
      replica.leaving = true;
      this.#known.delete(key);
    }
  }

  #at({ name, url }: Endpoint): Replica {
    const key = `${name} ${url}`;
    const known = this.#known.get(key);
    if (known) return known.replica;
    const { settings, connect, create } = this.#dependencies;
    const removed = new AbortController();
    const signal = AbortSignal.any([this.#dependencies.signal, removed.signal]);
    const admin = new AdminApi(url, { token: settings.caddyAdminToken, signal, send: connect?.(url) });
    const replica = create(name, new Caddy(admin, settings), signal);
    this.#known.set(key, { replica, removed });
    return replica;
  }
}
