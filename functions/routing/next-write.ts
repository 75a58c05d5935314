/** Decides what one Caddy replica needs next. It is pure: the replica asks again after each write, until it is done. */
import { isDeepStrictEqual } from "node:util";
import { type CaddyState, hasHandlersFor, type Write } from "../caddy/caddy.ts";
import type { Policy } from "../plan/policy/policy.ts";
import { diff, type Routes } from "../plan/route.ts";
import type { ResyncDue } from "../plan/staleness.ts";
import type { Lookup } from "../render/metadata.ts";
import { policiesOf } from "../render/table.ts";

/** What a replica should hold, and how recent our knowledge of that is. */
export interface Wanted {
  routes: Routes;
  resyncDue: ResyncDue;
  /** The routes are no older than a list of everything in Kubernetes that began at this time. */
  listedAt: number;
  /** Kubernetes could not be read in full, so routes may be missing. */
  incomplete: boolean;
  /** Each revision that this instance of the function has written to this replica starts with this. */
  writer: string;
  /** The proxy must reload even if nothing differs, to read a renewed certificate. */
  reload: boolean;
  /** How many policies that no row uses the proxy keeps, so that their next use needs no reload. */
  sparePolicies: number;
  /** What the namespaces owe for reloads, once the proxy has reloaded for these routes. */
  reloads?: Lookup["reloads"];
}

export function nextWrite(observed: CaddyState, wanted: Wanted): Write | "list-first" | "done" {
  const write = observed.table ? nextWithTable(observed, observed.table, wanted) : nextInline(observed, wanted);
  if (!write || wouldServeNothing(observed, wanted)) return "done";
  const processes = observed.table ? [observed.proxy, observed.table] : [observed.proxy];
  return processes.every((process) => mayReplace(process, wanted)) ? write : "list-first";
}

type Process = CaddyState["proxy"] | NonNullable<CaddyState["table"]>;

/**
 * A cache never overwrites a newer one. A revision that we did not write comes from another instance, whose cache may be
 * ahead of ours, and a process without a revision may have lost such a write. Our routes are sure to be at least as new only
 * if we listed Kubernetes after we first saw the process like that.
 */
const mayReplace = ({ revision, firstSeenAt }: Process, { writer, listedAt }: Wanted): boolean =>
  Boolean(revision?.startsWith(writer)) || listedAt >= firstSeenAt;

/** Filling a Caddy makes it Ready, which is wrong if we have no routes only because Kubernetes cannot be read. */
function wouldServeNothing({ intact, routes, proxy, table }: CaddyState, wanted: Wanted): boolean {
  if (intact || proxy.hasUnconfirmedWrite || table?.hasUnconfirmedWrite) return false;
  return wanted.incomplete && wanted.routes.size === 0 && routes.size === 0;
}

/** A write of unknown outcome could land at any later time. Another write changes the ETag, which rules that out. */
const needsRewrite = ({ intact, hasUnconfirmedWrite }: Process): boolean => !intact || hasUnconfirmedWrite;

function nextInline({ proxy }: CaddyState, { routes, reload }: Wanted): Write | undefined {
  return reload || needsRewrite(proxy) || diff(proxy.routes, routes).length > 0 ? { to: "inline", routes } : undefined;
}

/**
 * The function may die after any write, so each one must leave a replica that serves only what is right.
 *
 * - A proxy that already uses the table is written first, so that it has the handlers before any row names them.
 * - Any other proxy is written last, or it would serve whatever stale rows the table still holds.
 */
function nextWithTable(
  { proxy }: CaddyState,
  table: NonNullable<CaddyState["table"]>,
  wanted: Wanted,
): Write | undefined {
  const { routes, resyncDue, reload, reloads } = wanted;
  const tableIsRight =
    !needsRewrite(table) && isDeepStrictEqual(table.resyncDue, resyncDue) && diff(table.routes, routes).length === 0;
  const needed = policiesOf(routes, table.options);
  const proxyIsRight = !needsRewrite(proxy) && !reload && hasHandlersFor(proxy, needed.keys());

  const toTable: Write | undefined = tableIsRight ? undefined : { to: "table", routes, resyncDue };
  const toProxy: Write | undefined = proxyIsRight
    ? undefined
    : { to: "proxy", policies: policiesToKeep(needed, proxy.lookup, table.ids, wanted.sparePolicies), reloads };
  const usesTable = proxy.lookup !== undefined;
  return usesTable ? (toProxy ?? toTable) : (toTable ?? toProxy);
}

/** Each old config that a WebSocket keeps has the spare policies too, so their JSON may be no longer than this. */
const MAX_SPARE_LENGTH = 128 * 1024;

/** The policies that the next rows need, those that the present rows still use, and the most recently used of the rest. */
function policiesToKeep(
  needed: ReadonlyMap<string, Policy>,
  held: Lookup | undefined,
  idsInUse: readonly string[],
  spare: number,
): Lookup["policies"] {
  const inUse = new Set(idsInUse);
  const others = held?.policies.filter(([id]) => !needed.has(id)) ?? [];
  let length = 0;
  const fits = ([, policy]: (typeof others)[number]): boolean => {
    length += JSON.stringify(policy).length;
    return length <= MAX_SPARE_LENGTH;
  };
  const unused = others.filter(([id]) => !inUse.has(id)).slice(0, spare);
  return [...needed, ...others.filter(([id]) => inUse.has(id)), ...unused.filter(fits)];
}
