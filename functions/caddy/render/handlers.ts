import type { RouteConfig } from "../../plan/route.ts";
import { basicAuth, forwardAuth } from "./auth.ts";
import { holdingProxy } from "./hold.ts";
import { type Handler, noneOf, subroute, VARS, variable, when } from "./json.ts";
import { CHECK_OWNERSHIP } from "./ownership.ts";
import { page, waitingPage } from "./pages.ts";
import { proxyFor } from "./pod-proxy.ts";

export interface HandlerOptions {
  streamCloseDelay: string;
  functionUrl: string | undefined;
}

type Stage = (config: RouteConfig, options: HandlerOptions) => Handler[];

const present = (...handlers: Array<Handler | undefined | false | 0>): Handler[] =>
  handlers.filter((handler): handler is Handler => Boolean(handler));

const admit: Stage = ({ allowCIDRs, auth }) =>
  present(
    allowCIDRs && subroute(when(noneOf({ client_ip: { ranges: allowCIDRs } }), page("wrongAddress"))),
    auth?.basic && basicAuth(auth.basic),
    auth?.forward && forwardAuth(auth.forward),
  );

const checkOwnership: Stage = ({ auth }) => present(auth?.forward?.ownership && CHECK_OWNERSHIP);

const answer: Stage = (config, { streamCloseDelay, functionUrl }) => {
  if (config.answer === "blocked") return [page("closed")];
  if (config.answer === "starting") return [waitingPage(config, "starting")];
  const { maxRequestBody, sleep } = config;
  const proxy = proxyFor(config, streamCloseDelay);
  return present(
    maxRequestBody && { handler: "request_body", max_size: maxRequestBody },
    ...(sleep && functionUrl
      ? holdingProxy(proxy, { ...config, sleep }, functionUrl)
      : [{ ...proxy, upstreams: [{ dial: variable(VARS.upstream) }] }]),
  );
};

/**
 * What a request meets, in order. Route configs that agree on a stage share its handlers, so Caddy compiles the
 * ownership check once at each reload, however many policies there are.
 */
export const STAGES: readonly Stage[] = [admit, checkOwnership, answer];
