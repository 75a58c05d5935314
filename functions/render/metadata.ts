import type { Policy } from "../plan/policy/policy.ts";
import type { HostState, RouteConfig } from "../plan/route.ts";
import type { ResyncDue } from "../plan/staleness.ts";
import { sha256 } from "../runtime/hash.ts";
import { type CaddyRoute, type Handler, NEVER, when } from "./json.ts";

export const METADATA_ID = "caddy-router:memo";

/** All that a route which uses the host table is rendered from. */
export interface Lookup {
  /** By config id, the most recently used first. */
  policies: ReadonlyArray<readonly [id: string, policy: Policy]>;
  reloads?: ReloadAccount;
}

/** What `routing/reload-budget.ts` has noted at the proxy's last reload. */
export interface ReloadAccount {
  /** By namespace: when its reloads will have been paid for. */
  paidUpAt: Readonly<Record<string, number>>;
  /** Changes with each edit of a policy in POLICY_NAMESPACE. */
  clusterPolicies: string;
}

/** What each write to a proxy notes. */
export interface Stamp {
  /** New with each write. An ETag is a hash of the content, so without this a config that returns would revive an old ETag. */
  revision: string;
  /** Caddy had proved to be 2.11.5 or later. */
  isRecent: boolean;
}

/** What we need to know of our own config that its handlers do not tell. */
export interface Metadata extends Partial<Stamp> {
  revision: string;
  /** Only in an inline map, where a row's second output is an index into it. */
  configs?: readonly RouteConfig[];
  /** Only in a proxy that has a table. */
  lookup?: Lookup;
  /** A table's configs. Their policies can be large, so only the proxy has those, which seldom reloads. */
  states?: ReadonlyArray<readonly [configId: string, state: HostState]>;
  /** Only in a host table. */
  resyncDue?: ResyncDue;
}

/** Caddy's config is only a cache, so nothing is reused of one in another format. Raise this when rows or configs change shape. */
const FORMAT = 6;

const checksumOf = (text: string): string => sha256(text, "hex").slice(0, 16);

/** Caddy rejects unknown fields, so the metadata travels in a `vars` handler that no request reaches. */
export function renderMetadata({ revision, ...rest }: Metadata): CaddyRoute {
  const state = JSON.stringify(rest);
  const fields = { format: FORMAT, revision, state, checksum: checksumOf(state) };
  return when(NEVER, { "@id": METADATA_ID, handler: "vars", ...fields });
}

/** Returns nothing for metadata that is in another format, or was edited by hand. */
export function parseMetadata(handler: Handler | undefined): Omit<Metadata, "revision"> | undefined {
  const { format, state, checksum }: Record<string, unknown> = handler ?? {};
  const isOurs = format === FORMAT && typeof state === "string" && checksum === checksumOf(state);
  return isOurs ? JSON.parse(state) : undefined;
}
