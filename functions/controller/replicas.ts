import { AdminApi } from "../caddy/admin/api.ts";
import { Caddy } from "../caddy/admin/caddy.ts";
import type { CaddyOptions } from "../caddy/admin/proxy.ts";
import type { CaddyPods, Endpoint } from "../kube/caddy-pods.ts";
import type { Send } from "../runtime/http.ts";
import type { DatedPlan } from "./planner.ts";
import { type Depth, Replica, type ReplicaDependencies, type Sync } from "./replica.ts";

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
  /** Kept while Caddy's Pods cannot be listed, since a replica knows which revisions are our own. */
  #known = new Map<string, Replica>();

  constructor(pods: CaddyPods, dependencies: ReplicasDependencies) {
    this.#pods = pods;
    this.#dependencies = dependencies;
  }

  get all(): Replica[] {
    return this.#members.map(({ replica }) => replica);
  }

  get down(): string[] {
    return this.all.filter(({ error }) => error).map(({ name }) => name);
  }

  get allUp(): boolean {
    return this.#members.length > 0 && this.down.length === 0;
  }

  /** Brings the members in line with Caddy's Pods. Rejects when there is none. */
  async find(): Promise<void> {
    const endpoints = await this.#pods.endpoints().catch((error) => {
      this.#members = [];
      throw error;
    });
    const idOf = ({ name, url }: Endpoint): string => `${name} ${url}`;
    this.#members = endpoints.map((one) => ({ ...one, replica: this.#known.get(idOf(one)) ?? this.#create(one) }));
    this.#known = new Map(this.#members.map((member) => [idOf(member), member.replica]));
  }

  /** Notes the revisions of these replicas, or of all. Resolves to whether they have our route. */
  async observe(names?: readonly string[]): Promise<boolean> {
    await this.find().catch(() => {});
    const replicas = this.all.filter(({ name }) => names?.includes(name) ?? true);
    const held = await Promise.all(replicas.map((replica) => !replica.error && replica.observe()));
    return held.length > 0 && held.every(Boolean);
  }

  /** Syncs the replicas that are up, and those that are down if `alsoDown` says so or none is up. */
  sync(plan: DatedPlan, depth: Depth, alsoDown: (name: string) => boolean): Promise<ReplicaSync[]> {
    const asked = this.#members.filter(({ replica }) => !replica.error || alsoDown(replica.name));
    return Promise.all(
      (asked.length > 0 ? asked : this.#members).map(async ({ replica, ...endpoint }) => ({
        ...(await replica.sync(plan, depth)),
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
