/** What the proxy's Caddyfile and the host table's have in common. */
import { READY_HOST } from "../../functions/render/matchers.ts";
import { PAGES } from "../../functions/render/page-texts.ts";
import { FILL_PATH } from "../../functions/render/staleness.ts";

export const MOUNTS = {
  caddyfile: "/etc/caddy",
  token: "/etc/caddy-token",
  tls: "/etc/caddy-tls",
  sockets: "/run/caddy-table",
} as const;

export const PROXY_ADMIN = "localhost:2019";

export const NOT_FOUND = `respond "${PAGES.nothingHere.line}" 404`;

export const block = (head: string, lines: readonly string[]): string[] => [
  `${head} {`.trim(),
  ...lines.map((line) => `\t${line}`),
  "}",
];

/**
 * Our route answers the readiness probe, so the probe gets this far only in a Caddy that has lost the route. Caddy then
 * asks the function to fill it, passes on nothing of the request, and answers 404 whatever the function says. It counts
 * every reply as a failure, which keeps the calls a second apart however many requests name this host.
 */
export const askToBeFilled = (functionUrl: string): string[] => [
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

export const textOf = (blocks: ReadonlyArray<readonly string[]>): string =>
  `${blocks.map((lines) => lines.join("\n")).join("\n\n")}\n`;
