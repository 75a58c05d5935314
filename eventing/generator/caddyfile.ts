import { FUNCTION_PROBE } from "../../functions/caddy/own/server.ts";
import { NAME_PATH } from "../../functions/kube/resources.ts";
import { PAGES } from "../../functions/render/page-texts.ts";
import { actionOf } from "../../functions/render/pages.ts";
import { fillTemplate } from "../../functions/settings/page-template.ts";
import { acmeCaddyfile } from "./acme.ts";
import { askToBeFilled, block, MOUNTS, NOT_FOUND, PROXY_ADMIN, textOf } from "./caddyfile-parts.ts";
import { adminOfBoth, askSite, ON_DEMAND_TLS } from "./host-table.ts";
import { FAILED_WAKE_ROUTE, KEEP_FAILED_WAKE_ROUTE, metricsSite } from "./monitoring.ts";
import { PORTS } from "./names.ts";
import type { Installation } from "./options.ts";

export const tlsMount = (index: number): string => (index === 0 ? MOUNTS.tls : `${MOUNTS.tls}-${index + 1}`);

/** After SIGTERM, our route asks clients for this long to close their connections. */
export const SHUTDOWN_DELAY_S = 5;

const TOKEN = `{file.${MOUNTS.token}/CADDY_ADMIN_TOKEN}`;

/** A file beside the Caddyfile, which Caddy reads for each answer. So a new template replaces no Pod. */
export const NOTHING_HERE_FILE = "nothing-here.html";

export const nothingHerePage = ({ settings }: Installation): string =>
  fillTemplate(settings.pageTemplate, { ...PAGES.nothingHere, detail: "", action: actionOf(PAGES.nothingHere) });

const NOTHING_HERE = block("(nothing-here)", [
  // This matches a browser that loads a page, as PAGE_LOAD does in our route.
  ...block("@browser", ["header Accept *text/html*", "header !Upgrade", 'vars {header.Sec-Fetch-Mode} "" navigate']),
  ...block("handle @browser", [
    'header Content-Type "text/html; charset=utf-8"',
    "header Cache-Control no-store",
    `respond {file.${MOUNTS.caddyfile}/${NOTHING_HERE_FILE}} 404`,
  ]),
  NOT_FOUND,
]);

/** Headers and the query are left out whole, since any of them may hold a credential. */
const ACCESS_LOG = block("log access", [
  "output stdout",
  "include http.log.access",
  ...block("format filter", [
    "wrap json",
    "request>headers delete",
    "resp_headers delete",
    'request>uri regexp [?].* ""',
  ]),
]);

/** A node port is not 80 or 443, so only a redirect to the same port works. That port then takes both protocols. */
export const redirectsInPlace = ({ tls, caddyServiceType }: Installation): boolean =>
  tls !== "none" && caddyServiceType === "NodePort";

/** The options of a server that visitors reach. `more` are further listener wrappers. */
function behindBalancer({ trustedProxies, proxyProtocol }: Installation, more: string[]): string[] {
  const ranges = trustedProxies.join(" ");
  const wrappers = [...(proxyProtocol ? block("proxy_protocol", ["timeout 5s", `allow ${ranges}`]) : []), ...more];
  return [
    // The strict mode reads X-Forwarded-For from the right, so a visitor's own entries are not believed.
    ...(ranges ? [`trusted_proxies static ${ranges}`, "trusted_proxies_strict"] : []),
    ...(wrappers.length > 0 ? block("listener_wrappers", [...wrappers, "tls"]) : []),
  ];
}

/** Many small headers take 20 to 40 times their size in memory, and anyone can send them without signing in. */
const headerLimits = ({ maxHeaderSize }: Installation): string[] => [
  `max_header_size ${maxHeaderSize}KiB`,
  ...block("timeouts", ["read_header 10s"]),
];

/** The proxy's Caddyfile. Only with ACME_EMAIL does it contact a certificate authority. */
export function caddyfile(installation: Installation): string {
  const { tls, tlsSecret, http2, hostTable, monitoring, settings } = installation;
  const { baseDomain, caddyServerName, accessLog, functionUrl = "" } = settings;
  const log = accessLog ? ["log"] : [];
  const catchAll = [
    ...log,
    ...(monitoring ? KEEP_FAILED_WAKE_ROUTE : []),
    ...askToBeFilled(functionUrl),
    "import nothing-here",
  ];
  const certificates = tlsSecret.map((_, index) => `tls ${tlsMount(index)}/tls.crt ${tlsMount(index)}/tls.key`);
  // The kubelet's probe names no server, so it gets the wildcard certificate.
  const defaultSni = `default_sni *.${baseDomain}`;
  // Caddy asks permission even for the wildcard, which the probe needs before any host has a route.
  const allowDefault = [`@default query domain=*.${baseDomain}`, ...block("handle @default", ["respond 200"])];
  const fromSecrets = settings.acmeEmail
    ? acmeCaddyfile(installation, certificates, catchAll)
    : { options: [defaultSni], sites: [block(`:${PORTS.https}`, [...certificates, ...catchAll])] };
  const redirect = block(`:${PORTS.http}`, ["redir https://{host}{uri} 308"]);
  // With a table, the proxy's config names no host, so it makes each certificate when a visitor first asks for one.
  const onDemand = hostTable
    ? { options: ON_DEMAND_TLS, tls: block("tls internal", ["on_demand"]), sites: [askSite(allowDefault, true)] }
    : { options: [], tls: [], sites: [] };
  const { options, sites } = {
    none: { options: ["auto_https off"], sites: [block(`:${PORTS.http}`, catchAll)] },
    internal: {
      options: [
        `https_port ${PORTS.https}`,
        defaultSni,
        "auto_https disable_redirects",
        "local_certs",
        "skip_install_trust",
        ...onDemand.options,
      ],
      sites: [
        block(`*.${baseDomain}`, [...log, "import nothing-here"]),
        block(`:${PORTS.https}`, [...onDemand.tls, ...catchAll]),
        redirect,
        ...onDemand.sites,
      ],
    },
    secret: {
      options: [`https_port ${PORTS.https}`, ...fromSecrets.options, "auto_https off", "ocsp_stapling off"],
      sites: [...fromSecrets.sites, redirect],
    },
  }[tls];

  const protocols = ["h1", ...(http2 ? ["h2"] : []), ...(http2 && tls === "none" ? ["h2c"] : [])].join(" ");
  const global = block("", [
    `admin ${PROXY_ADMIN}`,
    "persist_config off",
    `shutdown_delay ${SHUTDOWN_DELAY_S}s`,
    `http_port ${PORTS.http}`,
    ...options,
    ...(monitoring ? ["metrics"] : []),
    ...block("log", ["exclude admin.api"]),
    ...(accessLog ? ACCESS_LOG : []),
    ...block(`servers :${tls === "none" ? PORTS.http : PORTS.https}`, [
      `name ${caddyServerName}`,
      `protocols ${protocols}`,
      // Without it, Go discards up to 256 KiB of an HTTP/1.1 upload once the app begins to answer.
      "enable_full_duplex",
      ...headerLimits(installation),
      ...behindBalancer(installation, redirectsInPlace(installation) ? ["http_redirect"] : []),
    ]),
    ...(tls !== "none" && installation.proxyProtocol
      ? block(`servers :${PORTS.http}`, [...headerLimits(installation), ...behindBalancer(installation, [])])
      : []),
    // Every server that has no block of its own.
    ...block("servers", headerLimits(installation)),
  ]);
  const forPrometheus = monitoring ? [FAILED_WAKE_ROUTE, metricsSite(hostTable)] : [];
  return textOf([global, NOTHING_HERE, ...sites, adminSite(hostTable), ...forPrometheus]);
}

function adminSite(hostTable: boolean): string[] {
  const toProxy = block(`reverse_proxy ${PROXY_ADMIN}`, [
    `header_up Host ${PROXY_ADMIN}`,
    "header_up -Authorization",
    ...block("transport http", ["compression off"]),
  ]);
  const askFunction = block(`reverse_proxy ${FUNCTION_PROBE.dial}`, [
    "method GET",
    `rewrite ${NAME_PATH}?`,
    "header_up -*",
    "header_up Host {query.host}",
    ...block("transport http", ["keepalive off", "dial_timeout 2s"]),
    "@refused status 3xx 4xx 5xx",
    ...block("handle_response @refused", ['respond "status {rp.status_code}"']),
  ]);
  return block(`:${PORTS.admin}`, [
    ...block("@admitted", [`header Authorization "Bearer ${TOKEN}"`, `not vars ${TOKEN} ""`]),
    ...block("handle @admitted", [
      ...block(`handle ${FUNCTION_PROBE.path}`, askFunction),
      ...(hostTable ? adminOfBoth(toProxy) : block("handle", toProxy)),
    ]),
    ...block("handle_errors", [`respond ${FUNCTION_PROBE.path} "error: {err.message}" 200`]),
    'respond "The admin token is missing or wrong." 401',
  ]);
}
