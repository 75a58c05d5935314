import { createHash } from "node:crypto";
import type { RouteConfig } from "../../plan/route.ts";
import type { Handler } from "./json.ts";

export const METADATA_ID = "caddy-router:memo";

/**
 * Version 0.1.0 reads format 1, and would write its configs back without what it does not know. So a route with any
 * such config is in format 2, of which that version keeps nothing.
 */
const formatOf = (configs: readonly RouteConfig[]): number =>
  configs.some(
    ({ auth, sleep, protocol }) => sleep ?? protocol ?? auth?.forward?.ownership ?? auth?.forward?.allowPreflight,
  )
    ? 2
    : 1;

/** What we need to know of our own route that its handlers do not tell. */
export interface RouteMetadata {
  /** New with each write. ETags hash content, so without it an old tag would turn valid again. */
  revision: string;
  /** Indexed by a mapping's second output. */
  configs: readonly RouteConfig[];
}

/** Version 0.1.0 needs these fields. They have it look at everything before it builds on a route of ours. */
const FOR_FIRST_RELEASE = { pending: { namespaces: ["*"], keys: [], claims: false }, contests: [] };

const checksumOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 16);

/** Caddy rejects unknown fields, so the metadata travels in a `vars` handler that no request reaches. */
export function renderMetadata({ revision, configs }: RouteMetadata): Handler {
  const state = JSON.stringify({ ...FOR_FIRST_RELEASE, chains: configs });
  return {
    "@id": METADATA_ID,
    handler: "vars",
    format: formatOf(configs),
    revision,
    state,
    checksum: checksumOf(state),
  };
}

/** Nothing comes of metadata that was edited by hand. */
export function parseMetadata(handler: Handler | undefined): RouteMetadata | undefined {
  const { format, revision, state, checksum }: Record<string, unknown> = handler ?? {};
  if ((format !== 1 && format !== 2) || typeof revision !== "string" || typeof state !== "string") return undefined;
  return checksum === checksumOf(state) ? { revision, configs: JSON.parse(state).chains } : undefined;
}
