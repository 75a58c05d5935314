import { createHash } from "node:crypto";
import { type Scope, scopeOf } from "../plan/scope.ts";
import type { Contest, Handling } from "../plan/table.ts";
import type { Handler } from "./json.ts";

export const MEMO_ID = "caddy-router:memo";
const FORMAT = 1;

/** What identifies one write. */
export interface Stamp {
  /** Random. ETags hash content, so without it an old tag would turn valid again. */
  revision: string;
  /** What the write left to be checked by a clean pass. Whoever reads it first makes that pass. */
  pending: Scope;
}

/** What we need to know of our own route that its handlers do not tell. */
export interface Memo extends Stamp {
  /** Indexed by a mapping's second output. */
  chains: readonly Handling[];
  contests: readonly Contest[];
}

const checksumOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 16);

/** Caddy rejects unknown fields, so the memo travels in a `vars` handler that no request reaches. */
export function renderMemo({ revision, pending, chains, contests }: Memo): Handler {
  const state = JSON.stringify({
    pending: { namespaces: [...pending.namespaces], keys: [...pending.keys], claims: pending.claims },
    chains,
    contests,
  });
  return { "@id": MEMO_ID, handler: "vars", format: FORMAT, revision, state, checksum: checksumOf(state) };
}

/** Nothing comes of a memo that was edited by hand. */
export function parseMemo(handler: Handler | undefined): Memo | undefined {
  const { format, revision, state, checksum }: Record<string, unknown> = handler ?? {};
  if (format !== FORMAT || typeof revision !== "string" || typeof state !== "string") return undefined;
  if (checksum !== checksumOf(state)) return undefined;
  const { pending, chains, contests } = JSON.parse(state);
  return { revision, pending: scopeOf(pending), chains, contests };
}
