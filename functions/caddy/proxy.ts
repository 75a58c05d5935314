import type { HeaderEdits, Policy } from "../plan/policy.ts";
import { copiedHeaders, unbelievedHeaders, withoutCookies } from "./auth.ts";
import { type Handler, literal } from "./json.ts";

/** The proxy to the Pod, but for its upstream. No health checks: one dead Pod would fail every host that shares it. */
export const proxyFor = (policy: Policy, streamCloseDelay: string): Handler => ({
  handler: "reverse_proxy",
  stream_close_delay: streamCloseDelay,
  // Set here, headers come after auth has run and after a client's Connection header has removed what it names.
  headers: { request: requestEdits(policy), response: edits(policy.responseHeaders) },
});

interface Edits {
  set: Record<string, string[]>;
  delete: string[];
}

const edits = ({ set, remove }: HeaderEdits = { set: {}, remove: [] }): Edits => ({
  set: Object.fromEntries(Object.entries(set).map(([name, value]) => [name, [literal(value)]])),
  delete: [...remove],
});

function requestEdits({ auth, requestHeaders, stripCookies }: Policy): Edits {
  const result = edits(requestHeaders);
  const replacesCredentials = Object.keys(result.set).some((name) => name.toLowerCase() === "authorization");
  if (auth?.basic && !replacesCredentials) result.delete.push("Authorization");
  if (auth?.forward) {
    Object.assign(result.set, Object.fromEntries(copiedHeaders(auth.forward)));
    result.delete.push(...unbelievedHeaders(auth.forward));
  }
  return { ...result, ...withoutCookies(stripCookies) };
}
