import type { HeaderEdits, Policy } from "../plan/policy.ts";
import type { RouteConfig } from "../plan/route.ts";
import { basicAuth, copiedHeaders, forwardAuth, unbelievedHeaders, withoutCookies } from "./auth.ts";
import { type Handler, literal, noneOf, plainAnswer, subroute, VARS, variable, when } from "./json.ts";
import { CHECK_OWNERSHIP } from "./ownership.ts";
import { STARTING_PAGE } from "./starting-page.ts";

export interface HandlerOptions {
  streamCloseDelay: string;
}

type Stage = (config: RouteConfig, options: HandlerOptions) => Handler[];

const present = (...handlers: Array<Handler | undefined | false | 0>): Handler[] =>
  handlers.filter((handler): handler is Handler => Boolean(handler));

const admit: Stage = ({ allowCIDRs, auth }) =>
  present(
    allowCIDRs &&
      subroute(
        when(noneOf({ client_ip: { ranges: allowCIDRs } }), plainAnswer(403, "Your address may not use this host.")),
      ),
    auth?.basic && basicAuth(auth.basic),
    auth?.forward && forwardAuth(auth.forward),
  );

const checkOwnership: Stage = ({ auth }) => present(auth?.forward?.ownership && CHECK_OWNERSHIP);

const answer: Stage = (config, { streamCloseDelay }) => {
  if (config.answer === "blocked")
    return [plainAnswer(503, "This host is closed until its access policy can be applied.")];
  if (config.answer === "starting") return [STARTING_PAGE];
  const { maxRequestBody } = config;
  return present(
    maxRequestBody && { handler: "request_body", max_size: maxRequestBody },
    proxy(config, streamCloseDelay),
  );
};

/**
 * What a request meets, in order. Route configs that agree on a stage share its handlers, so Caddy compiles the
 * ownership check once at each reload, however many policies there are.
 */
export const STAGES: readonly Stage[] = [admit, checkOwnership, answer];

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
    result.delete.push(...unbelievedHeaders(auth.forward));
  }
  return { ...result, ...withoutCookies(stripCookies) };
}
