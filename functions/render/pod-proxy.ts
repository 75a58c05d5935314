import { secondsIn } from "../model/names.ts";
import type { Protocol } from "../plan/backend.ts";
import type { HeaderEdits } from "../plan/policy/fields.ts";
import type { Policy } from "../plan/policy/policy.ts";
import { copiedHeaders, unbelievedHeaders } from "./auth.ts";
import {
  always,
  type CaddyTraits,
  type Handler,
  LIMITED_HEADERS,
  literal,
  POOLED,
  subroute,
  VARS,
  varIs,
  when,
} from "./json.ts";
import { ONLY_KNOWN_STATUSES } from "./status-codes.ts";
import { VISITORS_VIA } from "./transparency.ts";

export interface PodProxyOptions extends CaddyTraits {
  streamCloseDelay: string;
  /** How long a WebSocket lasts from its start, unless its policy has `recheck`. */
  streamTimeout?: string;
  /** The protocols that a row may name. Each adds a `reverse_proxy` handler to the config. */
  protocols: readonly Protocol[];
}

/** No authority vouches for a Pod's address, so its certificate is not verified. */
const TRANSPORTS = { https: { tls: { insecure_skip_verify: true } }, h2c: { versions: ["h2c"] } };

const DEFAULT_RECHECK = "15m";

/** Under `ownership` a share can be removed, so a socket must pass auth again even if the policy has no `recheck`. */
function socketLifetimeOf({ auth }: Policy, { streamTimeout }: PodProxyOptions): string | undefined {
  const { recheck, ownership } = auth?.forward ?? {};
  if (recheck) return `${recheck}s`;
  const endsSooner = streamTimeout !== undefined && secondsIn(streamTimeout) < secondsIn(DEFAULT_RECHECK);
  return ownership && !endsSooner ? DEFAULT_RECHECK : streamTimeout;
}

/** The proxy to the upstream in `fields`. It has no health checks, with which one dead Pod would fail every host. */
export function podProxy(policy: Policy, options: PodProxyOptions, fields: object): Handler {
  const { streamCloseDelay, isRecent, hasMetrics, protocols } = options;
  const streamTimeout = socketLifetimeOf(policy, options);
  const speaking = (protocol?: Protocol): Handler => ({
    handler: "reverse_proxy",
    // With compression, Go would ask for gzip on the visitor's behalf and unpack the answer.
    transport: { ...POOLED, ...LIMITED_HEADERS, compression: false, ...(protocol && TRANSPORTS[protocol]) },
    stream_close_delay: streamCloseDelay,
    ...(streamTimeout && { stream_timeout: streamTimeout }),
    // Each of a WebSocket's two buffers would have 32 KiB. Caddy 2.11.2 rejects this option.
    ...(isRecent && { stream_buffer_size: 4_096 }),
    ...(hasMetrics && { handle_response: ONLY_KNOWN_STATUSES }),
    // Edit headers inside the proxy: auth has run by then, and a visitor's Connection header cannot remove them.
    headers: { request: requestEdits(policy, protocol), response: edits(policy.responseHeaders) },
    ...fields,
  });
  const others = protocols.map((protocol) => when(varIs(VARS.protocol, protocol), speaking(protocol)));
  return others.length > 0 ? subroute(...others, always(speaking())) : speaking();
}

interface Edits {
  set: Record<string, string[]>;
  delete: string[];
}

const edits = ({ set, remove }: HeaderEdits = { set: {}, remove: [] }): Edits => ({
  set: Object.fromEntries(Object.entries(set).map(([name, value]) => [name, [literal(value)]])),
  delete: [...remove],
});

function requestEdits({ auth, requestHeaders }: Policy, protocol: Protocol | undefined): Edits {
  const result = edits(requestHeaders);
  const isEdited = (header: string): boolean =>
    [...Object.keys(result.set), ...result.delete].some((name) => name.toLowerCase() === header.toLowerCase());
  // Caddy would pass on a visitor's X-Forwarded-Host from a trusted balancer, and over TLS send the Pod's IP as Host.
  for (const header of ["X-Forwarded-Host", ...(protocol === "https" ? ["Host"] : [])]) {
    if (!isEdited(header)) result.set[header] = ["{http.request.hostport}"];
  }
  if (!isEdited("Via")) {
    result.set.Via = [VISITORS_VIA.value];
    result.delete.push(VISITORS_VIA.nameIfEmpty);
  }
  if (auth?.basic && !isEdited("Authorization")) result.delete.push("Authorization");
  if (auth?.forward) {
    Object.assign(result.set, Object.fromEntries(copiedHeaders(auth.forward)));
    result.delete.push(...unbelievedHeaders(auth.forward));
  }
  return result;
}

/** The Pod's proxy removes headers only from the Pod's answer. This removes those that Caddy or the auth service has added before. */
export const removeAddedHeaders = ({ responseHeaders }: Policy): Handler[] =>
  responseHeaders?.remove.length ? [{ handler: "headers", response: { delete: responseHeaders.remove } }] : [];

/**
 * Sets a policy's CORS, `X-`, Vary and HSTS headers on answers that are not the Pod's, and removes those of Caddy's own that
 * it names. Another header, such as a CSP, could break our pages.
 */
export function setOnOwnAnswers({ responseHeaders }: Policy, more: object = {}): Handler[] {
  const suits = ([name]: [string, unknown]): boolean =>
    /^(access-control-|x-|vary$|strict-transport-security$)/i.test(name);
  const set = Object.entries(edits(responseHeaders).set).filter(suits);
  const removed = (responseHeaders?.remove ?? []).filter((name) => /^(server|via|alt-svc)$/i.test(name));
  const response = { set: Object.fromEntries(set), delete: removed, ...more };
  return set.length + removed.length > 0 ? [{ handler: "headers", response }] : [];
}
