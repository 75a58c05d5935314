import type { HeaderEdits } from "../../plan/policy.ts";
import type { RouteConfig } from "../../plan/route.ts";
import { copiedHeaders, unbelievedHeaders, withoutCookies } from "./auth.ts";
import { type Handler, literal } from "./json.ts";

/**
 * Caddy closes an idle connection before the Pod does, since a POST that meets the Pod's close gets 502. Node's servers
 * wait 5 s, and Gunicorn 2 s.
 */
const POOLED = {
  protocol: "http",
  keep_alive: { idle_timeout: "1s", max_idle_conns_per_host: 32, probe_interval: "30s" },
};

/** No authority vouches for a Pod's address, so its certificate is not verified. */
const PROTOCOLS = { https: { tls: { insecure_skip_verify: true } }, h2c: { versions: ["h2c"] } };

/** The proxy to the Pod, but for its upstream. No health checks: one dead Pod would fail every host that shares it. */
export const proxyFor = (config: RouteConfig, streamCloseDelay: string): Handler => ({
  handler: "reverse_proxy",
  transport: { ...POOLED, ...(config.protocol && PROTOCOLS[config.protocol]) },
  stream_close_delay: streamCloseDelay,
  // Set here, headers come after auth has run and after a client's Connection header has removed what it names.
  headers: { request: requestEdits(config), response: edits(config.responseHeaders) },
});

interface Edits {
  set: Record<string, string[]>;
  delete: string[];
}

const edits = ({ set, remove }: HeaderEdits = { set: {}, remove: [] }): Edits => ({
  set: Object.fromEntries(Object.entries(set).map(([name, value]) => [name, [literal(value)]])),
  delete: [...remove],
});

function requestEdits({ auth, requestHeaders, stripCookies, protocol }: RouteConfig): Edits {
  const result = edits(requestHeaders);
  const isEdited = (header: string): boolean =>
    [...Object.keys(result.set), ...result.delete].some((name) => name.toLowerCase() === header.toLowerCase());
  // Caddy would pass on a visitor's X-Forwarded-Host from a trusted balancer, and over TLS send the Pod's address as Host.
  for (const header of ["X-Forwarded-Host", ...(protocol === "https" ? ["Host"] : [])]) {
    if (!isEdited(header)) result.set[header] = ["{http.request.hostport}"];
  }
  if (auth?.basic && !isEdited("Authorization")) result.delete.push("Authorization");
  if (auth?.forward) {
    Object.assign(result.set, Object.fromEntries(copiedHeaders(auth.forward)));
    result.delete.push(...unbelievedHeaders(auth.forward));
  }
  return { ...result, ...withoutCookies(stripCookies) };
}
