/** Reads and writes the second Caddy process of a stock Pod, which holds the rows. Visitors do not notice its reloads. */
import { isDeepStrictEqual } from "node:util";
import type { Routes } from "../plan/route.ts";
import type { ResyncDue } from "../plan/staleness.ts";
import type { CaddyRoute } from "../render/json.ts";
import type { LookupOptions } from "../render/lookup.ts";
import type { Lookup } from "../render/metadata.ts";
import { parseRoutes } from "../render/parse.ts";
import { isTableRoute, renderTable, TABLE } from "../render/table.ts";
import { causeIn } from "../runtime/http.ts";
import { memoizer } from "../runtime/memoize.ts";
import { type AdminApi, Unreachable, type WriteResult } from "./api.ts";

export interface TableConfig {
  /** Of its revision or of all its routes, whichever was read. Empty between a write of ours and the next read. */
  etag: string;
  /** Absent when the table is empty. */
  revision: string | undefined;
  routes: Routes;
  resyncDue: ResyncDue | undefined;
  /** The config ids that its rows name. */
  ids: readonly string[];
  /** The proxy lacked a policy that its rows name, so those rows are missing from `routes`. */
  lacksPolicies: boolean;
  /** It holds exactly `rendered`, and then its Caddyfile's routes. */
  intact: boolean;
  /** Our routes as we would render them from what we parsed, with these options. */
  rendered: CaddyRoute[] | undefined;
  options: LookupOptions;
  /** Its Caddyfile's routes, which ask the function to fill the table when ours are gone. */
  fallback: CaddyRoute[];
}

export class TableDown extends Error {}

const ROUTES = `/config/apps/http/servers/${TABLE.server}/routes`;

/** What the rows cannot be read without. */
interface OfProxy {
  options: LookupOptions;
  lookup: Lookup | undefined;
}

/** `proxyAdmin` is the Pod's admin port, which also leads to the table. */
export function readTable(
  proxyAdmin: AdminApi,
  proxy: OfProxy,
  last: TableConfig | undefined,
  depth: "revision" | "config",
): Promise<TableConfig> {
  const known = last?.options === proxy.options && !last.lacksPolicies ? last : undefined;
  return read(proxyAdmin.under(TABLE.adminPath), proxy, known, depth).catch((error) => {
    if (!(error instanceof Unreachable)) throw error;
    throw new TableDown(
      `The host table does not answer, so visitors get 503. See Caddy's container ${TABLE.container}. ${error.message}`,
    );
  });
}

async function read(
  admin: AdminApi,
  { options, lookup }: OfProxy,
  last: TableConfig | undefined,
  depth: "revision" | "config",
): Promise<TableConfig> {
  if (depth === "revision" && last?.revision) {
    const { revision, etag = "" } = await admin.revision();
    if (revision === last.revision) return { ...last, etag: last.etag || etag };
  }
  const { status, etag, text } = await admin.get(ROUTES);
  if (status !== 200 || !etag) {
    const advice = "Reach a stock Caddy on the port that asks for the token";
    throw new Error(`${admin.url} does not lead to Caddy's host table (${causeIn(status, text)}). ${advice}`);
  }
  if (last?.etag === etag) return last;

  const all: CaddyRoute[] = JSON.parse(text) ?? [];
  const fallback = all.filter((route) => !isTableRoute(route));
  const holds = (rendered: CaddyRoute[] | undefined): boolean =>
    rendered !== undefined && isDeepStrictEqual(all, [...rendered, ...fallback]);
  if (last && holds(last.rendered)) return { ...last, etag, fallback, intact: true };
  const policies = new Map(lookup?.policies);
  const { routes, revision, resyncDue, ids } = parseRoutes(all.filter(isTableRoute), policies);
  const lacksPolicies = ids.some((id) => !policies.has(id));
  const rendered = revision && resyncDue ? renderTable({ routes, revision, resyncDue }, options) : undefined;
  return {
    etag,
    revision,
    routes,
    resyncDue,
    ids,
    lacksPolicies,
    intact: holds(rendered),
    rendered,
    options,
    fallback,
  };
}

const memoized = memoizer<string>();

/**
 * Sends all routes, though only changed ones are turned into text again. Caddy parses its whole config for any write, and only a
 * write of the whole list can replace both a part and the revision.
 */
export function writeTable(proxyAdmin: AdminApi, base: TableConfig, routes: CaddyRoute[]): Promise<WriteResult> {
  const texts = [...routes, ...base.fallback].map((route) => memoized(route, [], () => JSON.stringify(route)));
  return proxyAdmin.under(TABLE.adminPath).replace(ROUTES, `[${texts.join()}]`, base.etag);
}
