import { READY_HOST } from "../../functions/caddy/render.ts";
import { FILL_PATH } from "../../functions/http/server.ts";
import { PORTS } from "./names.ts";
import type { Installation } from "./options.ts";

export const MOUNTS = { caddyfile: "/etc/caddy", token: "/etc/caddy-token", tls: "/etc/caddy-tls" } as const;

const TOKEN = `{file.${MOUNTS.token}/CADDY_ADMIN_TOKEN}`;
const NOT_FOUND = 'respond "Nothing is running at this host." 404';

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

/** No mode contacts a certificate authority. */
export function caddyfile({
  tls,
  http2,
  settings: { baseDomain, caddyServerName, functionUrl = "" },
}: Installation): string {
  const catchAll = [...askToBeFilled(functionUrl), NOT_FOUND];
  // The kubelet's probe names no server, so it gets the wildcard certificate.
  const withTls = [`https_port ${PORTS.https}`, `default_sni *.${baseDomain}`];
  const redirect = block(`:${PORTS.http}`, ["redir https://{host}{uri} 308"]);
  const { options, sites } = {
    none: { options: ["auto_https off"], sites: [block(`:${PORTS.http}`, catchAll)] },
    internal: {
      options: [...withTls, "auto_https disable_redirects", "local_certs", "skip_install_trust"],
      sites: [block(`*.${baseDomain}`, [NOT_FOUND]), block(`:${PORTS.https}`, catchAll), redirect],
    },
    secret: {
      options: [...withTls, "auto_https off", "ocsp_stapling off"],
      sites: [block(`:${PORTS.https}`, [`tls ${MOUNTS.tls}/tls.crt ${MOUNTS.tls}/tls.key`, ...catchAll]), redirect],
    },
  }[tls];

  const protocols = ["h1", ...(http2 ? ["h2"] : []), ...(http2 && tls === "none" ? ["h2c"] : [])].join(" ");
  const global = block("", [
    "admin localhost:2019",
    "persist_config off",
    `http_port ${PORTS.http}`,
    ...options,
    ...block("log", ["exclude admin.api"]),
    ...block(`servers :${tls === "none" ? PORTS.http : PORTS.https}`, [
      `name ${caddyServerName}`,
      `protocols ${protocols}`,
    ]),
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
  return `${[global, ...sites, gate].map((lines) => lines.join("\n")).join("\n\n")}\n`;
}
