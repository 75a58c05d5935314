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
  /** Caddy has proved to be 2.11.5 or later, so connections to the table are kept. */
  isRecent: boolean;
}

/** What we need to know of our own config that its handlers do not tell. */
export interface Metadata {
  /** New with each write. ETags hash content, so without it an old tag would turn valid again. */
  revision: string;
  /** Indexed by a row's second output. */
  configs: readonly RouteConfig[];
  lookup?: Lookup;
  /** Only in a host table. */
  resyncDue?: ResyncDue;
}

/**
 * An older function would write a config back without the fields that it does not know, and keeps nothing of a format that
 * it does not know. So each release's fields raise the format. Format 3 has its rows in the host table.
 */
function formatOf({ configs, lookup }: Metadata): number {
  const needs2 = ({ auth, sleep, protocol }: RouteConfig): unknown =>
    sleep ?? protocol ?? auth?.forward?.ownership ?? auth?.forward?.allowPreflight;
  const needs4 = ({ auth, signOutPaths }: RouteConfig): unknown =>
    signOutPaths ?? auth?.forward?.signOutURL ?? auth?.forward?.recheck ?? auth?.forward?.ownership?.deny;
  if (lookup) return 3;
  if (configs.some(needs4)) return 4;
  return configs.some(needs2) ? 2 : 1;
}

/** Version 0.1.0 needs these fields. They have it look at everything before it builds on a route of ours. */
const FOR_FIRST_RELEASE = { pending: { namespaces: ["*"], keys: [], claims: false }, contests: [] };

const checksumOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 16);

/** Caddy rejects unknown fields, so the metadata travels in a `vars` handler that no request reaches. */
export function renderMetadata(metadata: Metadata): CaddyRoute {
  const { revision, configs, lookup, resyncDue } = metadata;
  const state = JSON.stringify({ ...FOR_FIRST_RELEASE, chains: configs, lookup, resyncDue });
  const format = formatOf(metadata);
  return when(NEVER, { "@id": METADATA_ID, handler: "vars", format, revision, state, checksum: checksumOf(state) });
}

/** Nothing comes of metadata that was edited by hand. */
export function parseMetadata(handler: Handler | undefined): Metadata | undefined {
  const { format, revision, state, checksum }: Record<string, unknown> = handler ?? {};
  if (![1, 2, 3, 4].includes(format as number) || typeof revision !== "string" || typeof state !== "string")
    return undefined;
  if (checksum !== checksumOf(state)) return undefined;
  const { chains: configs, lookup, resyncDue } = JSON.parse(state);
  return { revision, configs, lookup, resyncDue };
}
