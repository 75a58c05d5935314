/** What Caddy's calls to the function have in common: a wake, a home page and an overdue resync. */
import { bareGet, type Handler, UNPOOLED } from "./json.ts";

/** The Host header that Knative routes by, and the address to dial. */
export function endpointOf(functionUrl: string): { host: string; address: string } {
  const { host, hostname, port } = new URL(functionUrl);
  return { host, address: `${hostname}:${port || 80}` };
}

interface Call {
  path: string;
  /** The call has these request headers alone, so none of the visitor's can pass for one of them. */
  headers?: Record<string, string[]>;
  /** The headers of the function's answer that the visitor does not get. */
  hides?: string[];
  dialTimeout?: string;
  answerTimeout: string;
}

/** The caller adds `handle_response`, which says what becomes of the answer. */
export function callFunction(functionUrl: string, call: Call): Handler {
  const { path, headers, hides, dialTimeout = "10s", answerTimeout } = call;
  const { host, address } = endpointOf(functionUrl);
  return {
    handler: "reverse_proxy",
    upstreams: [{ dial: address }],
    transport: { ...UNPOOLED, dial_timeout: dialTimeout, response_header_timeout: answerTimeout },
    rewrite: bareGet(path),
    headers: {
      request: { delete: ["*"], set: { Host: [host], ...headers } },
      ...(hides && { response: { delete: hides } }),
    },
  };
}
