import { READY_HOST } from "../../functions/caddy/render/matchers.ts";
import { pageHtml } from "../../functions/caddy/render/page-template.ts";
import { PAGES } from "../../functions/caddy/render/pages.ts";
import { FILL_PATH } from "../../functions/http/server.ts";
import { PORTS } from "./names.ts";
import type { Installation } from "./options.ts";

export const MOUNTS = { caddyfile: "/etc/caddy", token: "/etc/caddy-token", tls: "/etc/caddy-tls" } as const;

export const tlsMount = (index: number): string => (index === 0 ? MOUNTS.tls : `${MOUNTS.tls}-${index + 1}`);

/** After SIGTERM, our route asks clients for this long to close their connections. */
export const SHUTDOWN_DELAY_S = 5;

const TOKEN = `{file.${MOUNTS.token}/CADDY_ADMIN_TOKEN}`;
const NOT_FOUND = `respond "${PAGES.nothingHere.line}" 404`;

const block = (head: string, lines: readonly string[]): string[] => [
  `${head} {`.trim(),
  ...lines.map((line) => `\t${line}`),
  "}",
];

/**
 * Our route answers the readiness probe, so the probe gets this far only in a Caddy that has lost it. The function is
 * then asked to fill it, with nothing of the request, and the answer is the same 404 whatever the function says.
 * Every answer counts as a failure, which keeps the calls a second apart however many requests name this host.
 */
const askToBeFilled = (functionUrl: string): string[] => [
  `@empty header Host ${READY_HOST}`,
  ...block("handle @empty", [
    ...block(`reverse_proxy ${functionUrl}`, [
      "method GET",
      `rewrite ${FILL_PATH}?`,
      "header_up -*",
      `header_up Host ${new URL(functionUrl).host}`,
      "unhealthy_request_count 1",
      "unhealthy_status 2xx 3xx 4xx 5xx",
      "fail_duration 1s",
      ...block("transport http", ["keepalive off", "response_header_timeout 2s"]),
      ...block("handle_response", [NOT_FOUND]),
    ]),
  ]),
  ...block("handle_errors", [`@probe header Host ${READY_HOST}`, NOT_FOUND.replace("respond", "respond @probe")]),
];

const NOTHING_HERE = block("(nothing-here)", [
  "@browser header Accept *text/html*",
  ...block("handle @browser", [
    'header Content-Type "text/html; charset=utf-8"',
    `respond \`${pageHtml({ ...PAGES.nothingHere, refresh: "", cause: "" })}\` 404`,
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
    // Strict reads X-Forwarded-For from the right, where a visitor cannot write.
    ...(ranges ? [`trusted_proxies static ${ranges}`, "trusted_proxies_strict"] : []),
    ...(wrappers.length > 0 ? block("listener_wrappers", [...wrappers, "tls"]) : []),
  ];
}

/** No mode contacts a certificate authority. */
export function caddyfile(installation: Installation): string {
  const { tls, tlsSecret, http2, settings } = installation;
  const { baseDomain, caddyServerName, accessLog, functionUrl = "" } = settings;
  const log = accessLog ? ["log"] : [];
  const catchAll = [...log, ...askToBeFilled(functionUrl), "import nothing-here"];
  const certificates = tlsSecret.map((_, index) => `tls ${tlsMount(index)}/tls.crt ${tlsMount(index)}/tls.key`);
  // The kubelet's probe names no server, so it gets the wildcard certificate.
  const withTls = [`https_port ${PORTS.https}`, `default_sni *.${baseDomain}`];
  const redirect = block(`:${PORTS.http}`, ["redir https://{host}{uri} 308"]);
  const { options, sites } = {
    none: { options: ["auto_https off"], sites: [block(`:${PORTS.http}`, catchAll)] },
    internal: {
      options: [...withTls, "auto_https disable_redirects", "local_certs", "skip_install_trust"],
      sites: [block(`*.${baseDomain}`, [...log, "import nothing-here"]), block(`:${PORTS.https}`, catchAll), redirect],
    },
    secret: {
      options: [...withTls, "auto_https off", "ocsp_stapling off"],
      sites: [block(`:${PORTS.https}`, [...certificates, ...catchAll]), redirect],
    },
  }[tls];

  const protocols = ["h1", ...(http2 ? ["h2"] : []), ...(http2 && tls === "none" ? ["h2c"] : [])].join(" ");
  const global = block("", [
    "admin localhost:2019",
    "persist_config off",
    `shutdown_delay ${SHUTDOWN_DELAY_S}s`,
    `http_port ${PORTS.http}`,
    ...options,
    ...block("log", ["exclude admin.api"]),
    ...(accessLog ? ACCESS_LOG : []),
    ...block(`servers :${tls === "none" ? PORTS.http : PORTS.https}`, [
      `name ${caddyServerName}`,
      `protocols ${protocols}`,
      ...behindBalancer(installation, redirectsInPlace(installation) ? ["http_redirect"] : []),
    ]),
    ...(tls !== "none" && installation.proxyProtocol
      ? block(`servers :${PORTS.http}`, behindBalancer(installation, []))
      : []),
  ]);
  const gate = block(`:${PORTS.admin}`, [
    ...block("@admitted", [`header Authorization "Bearer ${TOKEN}"`, `not vars ${TOKEN} ""`]),
    ...block("handle @admitted", [
      ...block("reverse_proxy localhost:2019", [
        "header_up Host localhost:2019",
        "header_up -Authorization",
        ...block("transport http", ["compression off"]),
      ]),
    ]),
    'respond "The admin token is missing or wrong." 401',
  ]);
  return `${[global, NOTHING_HERE, ...sites, gate].map((lines) => lines.join("\n")).join("\n\n")}\n`;
}
