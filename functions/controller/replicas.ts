import { AdminApi } from "../caddy/admin.ts";
import { Caddy, type CaddyOptions } from "../caddy/caddy.ts";
import type { CaddyPods, Endpoint } from "../kube/caddy-pods.ts";
import type { Send } from "../runtime/http.ts";
import type { DatedPlan } from "./planner.ts";
import { type Check, Replica, type ReplicaDependencies, type Sync } from "./replica.ts";

export interface ReplicasDependencies extends ReplicaDependencies {
  settings: CaddyOptions & { caddyAdminToken: string | undefined };
  /** For tests: another way to reach a Caddy. */
  connect?(url: string): Send;
}

export type ReplicaSync = Sync & Endpoint;

/** The Caddy replicas. One that is down holds up only those who ask for it. */
export class Replicas {
  readonly #pods: CaddyPods;
  readonly #dependencies: ReplicasDependencies;
  #members: ReadonlyArray<Endpoint & { replica: Replica }> = [];

  constructor(pods: CaddyPods, dependencies: ReplicasDependencies) {
    this.#pods = pods;
    this.#dependencies = dependencies;
  }

  get all(): Replica[] {
    return this.#members.map(({ replica }) => replica);
  }

  get allUp(): boolean {
    return this.#members.length > 0 && !this.all.some(({ error }) => error);
  }

  /** Brings the members in line with Caddy's Pods. Rejects when there is none. */
  async find(): Promise<void> {
    const endpoints = await this.#pods.endpoints().catch((error) => {
      this.#members = [];
      throw error;
    });
    this.#members = endpoints.map((endpoint) => {
      const known = this.#members.find(({ name, url }) => name === endpoint.name && url === endpoint.url);
      return { ...endpoint, replica: known?.replica ?? this.#create(endpoint) };
    });
  }

  /** Notes each replica's revision. Resolves to whether all have our route. */
  async observe(): Promise<boolean> {
    await this.find().catch(() => {});
    const held = await Promise.all(this.all.map((replica) => !replica.error && replica.observe()));
    return held.length > 0 && held.every(Boolean);
  }

  /** Syncs the replicas that are up, and those that are down if `alsoDown` says so or none is up. */
  sync(plan: DatedPlan, check: Check, alsoDown: (name: string) => boolean): Promise<ReplicaSync[]> {
    const asked = this.#members.filter(({ replica }) => !replica.error || alsoDown(replica.name));
    return Promise.all(
      (asked.length > 0 ? asked : this.#members).map(async ({ replica, ...endpoint }) => ({
        ...(await replica.sync(plan, check)),
        ...endpoint,
      })),
    );
  }

  #create({ name, url }: Endpoint): Replica {
    const { settings, signal, connect } = this.#dependencies;
    const admin = new AdminApi(url, { token: settings.caddyAdminToken, signal, send: connect?.(url) });
    return new Replica(name, new Caddy(admin, settings), this.#dependencies);
  }
}
