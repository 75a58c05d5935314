import { createHash } from "node:crypto";
import type { Policy } from "../plan/policy/policy.ts";
import type { RouteConfig } from "../plan/route.ts";
import type { ResyncDue } from "../plan/staleness.ts";
import { type CaddyRoute, type Handler, NEVER, when } from "./json.ts";

export const METADATA_ID = "caddy-router:memo";

/** All that a route which uses the host table is rendered from. */
export interface Lookup {
  /** By config id, the most recently used first. */
  policies: ReadonlyArray<readonly [id: string, policy: Policy]>;
  /**
   * Caddy has proved to be 2.11.5 or later, so connections to the table are pooled. Before that version, a pooled connection
   * can end up at a Pod, which could then answer with any row (caddyserver/caddy#7859).
   */
  isRecent: boolean;
}

/** What we need to know of our own config that its handlers do not tell. */
export interface Metadata {
  /** New with each write. An ETag is a hash of the content, so without this a config that returns would revive an old ETag. */
  revision: string;
  /** Indexed by a row's second output. */
  configs: readonly RouteConfig[];
  lookup?: Lookup;
  /** Only in a host table. */
  resyncDue?: ResyncDue;
}

/** Caddy's config is only a cache, so nothing is reused of one in another format. Raise this when rows or configs change shape. */
const FORMAT = 5;

const checksumOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 16);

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
