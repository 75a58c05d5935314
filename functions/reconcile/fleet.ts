import { AdminApi } from "../caddy/admin.ts";
import { Caddy, type CaddyOptions } from "../caddy/caddy.ts";
import { type Discovery, type Endpoint, findReplicas } from "../cluster/replicas.ts";
import type { Send } from "../runtime/http.ts";
import { sharedCall } from "../runtime/shared-call.ts";
import { Replica, type ReplicaSurroundings } from "./replica.ts";

export type FleetSettings = Discovery & CaddyOptions & { caddyAdminToken: string | undefined };

export interface Member extends Endpoint {
  replica: Replica;
}

const RECENT_MS = 1_000;

/** The Caddy replicas. No list of them is kept for long: a Pod's address passes to others, and it gets our token. */
export class Fleet {
  members: readonly Member[] = [];

  readonly #settings: FleetSettings;
  readonly #around: ReplicaSurroundings;
  readonly #connect: (url: string) => Send;
  #latest: { startedAt: number; members: Promise<readonly Member[]> } | undefined;

  constructor(settings: FleetSettings, around: ReplicaSurroundings, connect: (url: string) => Send) {
    this.#settings = settings;
    this.#around = around;
    this.#connect = connect;
  }

  /** The replicas as of some moment after this call. */
  readonly fresh = sharedCall(async (): Promise<readonly Member[]> => {
    this.#latest = { startedAt: Date.now(), members: this.#find() };
    return this.#latest.members.catch((error) => {
      this.#latest = undefined;
      throw error;
    });
  });

  recent(): Promise<readonly Member[]> | undefined {
    return this.#latest && Date.now() - this.#latest.startedAt < RECENT_MS ? this.#latest.members : undefined;
  }

  async #find(): Promise<readonly Member[]> {
    const endpoints = await findReplicas(this.#around.api, this.#settings);
    this.members = endpoints.map((endpoint) => {
      const known = this.members.find(({ name, url }) => name === endpoint.name && url === endpoint.url);
      return { ...endpoint, replica: known?.replica ?? this.#create(endpoint) };
    });
    return this.members;
  }

  #create({ name, url }: Endpoint): Replica {
    const admin = new AdminApi(url, this.#settings.caddyAdminToken, this.#connect(url));
    return new Replica(name, new Caddy(admin, this.#settings), this.#around);
  }
}
