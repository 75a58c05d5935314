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

/** No mode contacts a certificate authority. */
export function caddyfile({ tls, http2, settings: { baseDomain, caddyServerName } }: Installation): string {
  // The kubelet's probe names no server, so it gets the wildcard certificate.
  const withTls = [`https_port ${PORTS.https}`, `default_sni *.${baseDomain}`];
  const redirect = block(`:${PORTS.http}`, ["redir https://{host}{uri} 308"]);
  const { options, sites } = {
    none: { options: ["auto_https off"], sites: [block(`:${PORTS.http}`, [NOT_FOUND])] },
    internal: {
      options: [...withTls, "auto_https disable_redirects", "local_certs", "skip_install_trust"],
      sites: [block(`*.${baseDomain}`, [NOT_FOUND]), block(`:${PORTS.https}`, [NOT_FOUND]), redirect],
    },
    secret: {
      options: [...withTls, "auto_https off", "ocsp_stapling off"],
      sites: [block(`:${PORTS.https}`, [`tls ${MOUNTS.tls}/tls.crt ${MOUNTS.tls}/tls.key`, NOT_FOUND]), redirect],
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
