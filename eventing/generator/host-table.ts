/** The host table's Caddyfile, and what the proxy's Caddyfile needs in order to work with it. */
import { ROUTE_ID } from "../../functions/render/json.ts";
import { LOOKUP_ID, TABLE_VARIABLE } from "../../functions/render/lookup.ts";
import { TABLE } from "../../functions/render/table.ts";
import { askToBeFilled, block, MOUNTS, PROXY_ADMIN, textOf } from "./caddyfile-parts.ts";
import { TABLE_PORTS } from "./names.ts";

const [LOOKUPS, ADMIN] = [`unix/${MOUNTS.sockets}/lookup.sock`, `unix/${MOUNTS.sockets}/admin.sock`];

/** The Pod says that it has a table, and not the ConfigMap, which an older Pod also reads if it restarts. */
export const TABLE_ENV = { name: "CADDY_ROUTER_TABLE", value: LOOKUPS };

/** Until the function has filled it, it has no row for any host, and the proxy takes that for a fault. */
export const tableCaddyfile = (functionUrl: string): string =>
  textOf([
    block("", [
      `admin ${ADMIN}`,
      "persist_config off",
      "auto_https off",
      "storage_check off",
      "storage_clean_interval off",
      ...block("log", ["exclude admin.api"]),
      ...block(`servers ${LOOKUPS}`, [`name ${TABLE.server}`, "protocols h1"]),
    ]),
    block("http://", [`bind ${LOOKUPS}`, ...askToBeFilled(functionUrl), 'respond "The host table is empty." 503']),
    block(`:${TABLE_PORTS.alive}`, ['respond "alive"']),
  ]);

/** Each call has a connection of its own, since a reload closes them, and since another proxy may follow it. */
const call = (address: string, lines: readonly string[]): string[] =>
  block(`reverse_proxy ${address}`, [...lines, ...block("transport http", ["keepalive off", "compression off"])]);

/** A read of the proxy's config that has nothing of the request. */
const readProxy = (path: string, lines: readonly string[] = []): string[] =>
  call(PROXY_ADMIN, [
    "method GET",
    `rewrite ${path}?`,
    "header_up -*",
    `header_up Host ${PROXY_ADMIN}`,
    "lb_try_duration 1s",
    "lb_try_interval 20ms",
    ...lines,
  ]);

/** An older function writes an inline route, and the table's rows are then stale. */
const ifTableIsInUse = (then: readonly string[], otherwise: readonly string[]): string[] =>
  readProxy(`/id/${LOOKUP_ID}/handler`, [
    "@inUse status 200",
    ...block("handle_response @inUse", then),
    ...block("handle_response", otherwise),
  ]);

/** For the site that checks the token. `toProxy` passes a request to the proxy's own Admin API. */
export function adminOfBoth(toProxy: readonly string[]): string[] {
  // Each of the table's reloads can drop a connection. Caddy repeats only a GET, or a call that it could not dial.
  const toTable = call(ADMIN, ["header_up Host localhost", "header_up -Authorization", "lb_retries 3"]);
  return [
    `vars ${TABLE_VARIABLE} "{$${TABLE_ENV.name}}"`,
    ...block(`handle_path ${TABLE.adminPath}/*`, toTable),
    ...block("handle /id/k8s-*", ifTableIsInUse(toTable, toProxy)),
    ...block("handle", toProxy),
  ];
}

export const TABLE_METRICS = call(ADMIN, [
  "method GET",
  "rewrite /metrics?",
  "header_up -*",
  "header_up Host localhost",
  "lb_retries 3",
]);

export const ON_DEMAND_TLS = block("on_demand_tls", [`ask http://127.0.0.1:${TABLE_PORTS.ask}/ask`]);

/** Only a template can look into the body of an answer, which here is the inline route's list of hosts. */
const IS_INLINE_HOST = `{{if not (contains (printf "%q" (.Req.URL.Query.Get "domain")) (httpInclude "/hosts"))}}{{httpError 404}}{{end}}`;

/** Says whether a host has a route, and so may have a certificate. `exceptions` come first. */
export const askSite = (exceptions: readonly string[]): string[] =>
  block(`:${TABLE_PORTS.ask}`, [
    "bind 127.0.0.1",
    ...exceptions,
    ...block("handle /hosts", readProxy(`/id/${ROUTE_ID}/match/0/host`)),
    ...block(
      "handle",
      ifTableIsInUse(call(LOOKUPS, ["header_up Host {query.domain}", "lb_try_duration 2s", "lb_try_interval 20ms"]), [
        "templates",
        `respond \`${IS_INLINE_HOST}\``,
      ]),
    ),
  ]);
