import type { HeaderEdits, Policy } from "../plan/policy.ts";
import type { RouteConfig } from "../plan/route.ts";
import { basicAuth, copiedHeaders, forwardAuth, UNDERSCORED, withoutCookies } from "./auth.ts";
import { type Handler, literal, plainAnswer, VARS, variable } from "./json.ts";
import { STARTING_PAGE } from "./starting-page.ts";

/** The handlers for one route config, in the order in which a request meets them. */
export function handlersFor(config: RouteConfig, streamCloseDelay: string): Handler[] {
  const { answer, allowCIDRs, auth, maxRequestBody } = config;
  if (answer === "blocked") return [plainAnswer(503, "This host is closed until its access policy can be applied.")];
  return [
    allowCIDRs &&
      refuseWhen({ not: [{ client_ip: { ranges: allowCIDRs } }] }, 403, "Your address may not use this host."),
    auth?.basic && basicAuth(auth.basic),
    auth?.forward && forwardAuth(auth.forward),
    maxRequestBody && { handler: "request_body", max_size: maxRequestBody },
    answer === "starting" ? STARTING_PAGE : proxy(config, streamCloseDelay),
  ].filter((handler): handler is Handler => Boolean(handler));
}

const refuseWhen = (matcher: Record<string, unknown>, status: number, text: string): Handler => ({
  handler: "subroute",
  routes: [{ match: [matcher], handle: [plainAnswer(status, text)] }],
});

/** No health checks: on a shared proxy, one dead Pod would fail every host. */
const proxy = (policy: Policy, streamCloseDelay: string): Handler => ({
  handler: "reverse_proxy",
  upstreams: [{ dial: variable(VARS.upstream) }],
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
    result.delete.push(UNDERSCORED);
  }
  return { ...result, ...withoutCookies(stripCookies) };
}
