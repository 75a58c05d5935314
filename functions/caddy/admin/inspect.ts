import { causeIn } from "../../runtime/http.ts";
import type { Server } from "../render/json.ts";
import type { AdminApi } from "./api.ts";
import { operatorRoutes } from "./placement.ts";

/** Without one, Caddy answers an unknown host with an empty 200. Only Caddy knows a placeholder's value, so it may fit. */
export function hasCatchAll(server: Server, baseDomain: string): boolean {
  const mayCover = (host: string): boolean => host === `*.${baseDomain}` || /^\*\..*\{/.test(host);
  return operatorRoutes(server).some(
    ({ match = [] }) =>
      match.length === 0 ||
      match.some(({ host, ...rest }) => Object.keys(rest).length === 0 && (host?.some(mayCover) ?? true)),
  );
}

/** An HTTP/2 connection that is opened across a reload stays on the old config for good. */
export function servesHttp2({ server, tls }: { server: Server; tls: boolean }): boolean {
  const usual = server.protocols ?? ["h2"];
  const protocols = server.listen_protocols?.flatMap((own) => own ?? usual) ?? usual;
  return protocols.includes("h2c") || (protocols.includes("h2") && tls);
}

/** The server options that the stock Caddy has and this server lacks, each as a Caddyfile's line with what its absence costs. */
export const missingOptions = ({ enable_full_duplex, max_header_bytes, read_header_timeout }: Server): string[] =>
  [
    !enable_full_duplex && '"enable_full_duplex", or an upload loses data when its app answers before the end',
    !max_header_bytes && '"max_header_size 32KiB", or a few hundred connections can use up its memory',
    !read_header_timeout && '"timeouts { read_header 10s }", or each of those can stay for a minute',
  ].filter((line) => typeof line === "string");

// The Admin API tells no version, so the `ech` option, which is new in 2.10, stands for it.
const ABILITIES = `{
  ech probe.invalid
}
http://probe.invalid {
  map {host} {upstream} {
    default ""
  }
  @near client_ip 127.0.0.1
  request_body @near {
    max_size 1
  }
  reverse_proxy {upstream} {
    stream_close_delay 1s
  }
}
`;

/** Has Caddy adapt, and not load, a config that needs what our route needs. Resolves to what it lacks. */
export async function missingAbility(admin: AdminApi): Promise<string | undefined> {
  const answer = await admin.adapt(ABILITIES);
  return answer.status === 200 ? undefined : causeIn(answer.status, answer.text);
}

/** This option is new in 2.11. */
export const isBefore211 = async (admin: AdminApi): Promise<boolean> =>
  (await admin.adapt("{\n  servers {\n    trusted_proxies_unix\n  }\n}\n")).status !== 200;

/**
 * Before 2.11.5, a connection in the lookup's pool can end up at a Pod, which could then answer with any row
 * (caddyserver/caddy#7859). This option came with that version.
 */
export const isRecent = async (admin: AdminApi): Promise<boolean> =>
  (await admin.adapt("{\n  servers {\n    timeouts {\n      read_body_idle 1m\n    }\n  }\n}\n")).status === 200;
