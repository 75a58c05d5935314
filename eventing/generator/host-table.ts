import { ROUTE_ID } from "../../functions/render/json.ts";
import { TABLE_VARIABLE } from "../../functions/render/lookup.ts";
import { TABLE } from "../../functions/render/table.ts";
import { askToBeFilled, block, MOUNTS, PROXY_ADMIN, textOf } from "./caddyfile-parts.ts";
import { TABLE_PORTS } from "./names.ts";

const [LOOKUPS, ADMIN] = [`unix/${MOUNTS.sockets}/lookup.sock`, `unix/${MOUNTS.sockets}/admin.sock`];

/** This is in the Pod's spec and not in the Caddyfile, since a Pod without a table reads the new Caddyfile too if it restarts. */
export const TABLE_ENV = { name: "CADDY_ROUTER_TABLE", value: LOOKUPS };

/** Until the function has filled the table, it answers each lookup with 503, and so does the proxy. */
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

/** A call to a Caddy process, on a connection of its own, since each reload of that process closes the pooled ones. */
const call = (address: string, lines: readonly string[]): string[] =>
  block(`reverse_proxy ${address}`, [...lines, ...block("transport http", ["keepalive off", "compression off"])]);

/** For the site that checks the token. `toProxy` passes a request to the proxy's own Admin API. */
export function adminOfBoth(toProxy: readonly string[]): string[] {
  // Each of the table's reloads can drop a connection. Caddy repeats only a GET, or a call that it could not dial.
  const toTable = call(ADMIN, ["header_up Host localhost", "header_up -Authorization", "lb_retries 3"]);
  return [
    `vars ${TABLE_VARIABLE} "{$${TABLE_ENV.name}}"`,
    ...block(`handle_path ${TABLE.adminPath}/*`, toTable),
    ...block("handle /id/k8s-*", toTable),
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

const RETRY = ["lb_try_duration 2s", "lb_try_interval 20ms"];
const ASK_TABLE = block("handle", call(LOOKUPS, ["header_up Host {query.domain}", ...RETRY]));
const READ_HOSTS = [
  "method GET",
  `rewrite /id/${ROUTE_ID}/match/0/host?`,
  "header_up -*",
  `header_up Host ${PROXY_ADMIN}`,
];
const ASK_INLINE_MAP = [
  ...block("handle /hosts", call(PROXY_ADMIN, [...READ_HOSTS, ...RETRY])),
  ...block("handle", ["templates", `respond \`${IS_INLINE_HOST}\``]),
];

/** The site that tells Caddy whether a host has a route, and so may have a certificate. `exceptions` come first. */
export const askSite = (exceptions: readonly string[], hostTable: boolean): string[] =>
  block(`:${TABLE_PORTS.ask}`, ["bind 127.0.0.1", ...exceptions, ...(hostTable ? ASK_TABLE : ASK_INLINE_MAP)]);
