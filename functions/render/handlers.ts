import type { Policy } from "../plan/policy/policy.ts";
import { basicAuth, forwardAuth, keepTokensBack, stripCookies } from "./auth.ts";
import { askFunction, holding, ignoring, sleepingProxy, watching } from "./hold.ts";
import { askForHome, leadHome } from "./home.ts";
import { always, type CaddyRoute, type Handler, noneOf, split, subroute, VARS, varIs, variable, when } from "./json.ts";
import type { Lookup } from "./metadata.ts";
import { beforeOwnership, checkOwnership, framing } from "./ownership.ts";
import { ANSWER_PROBE, page, waitingPage } from "./pages.ts";
import { type PodProxyOptions, podProxy, removeAddedHeaders, setOnOwnAnswers } from "./pod-proxy.ts";
import { UNDO_ADDITIONS } from "./transparency.ts";

/** The handlers that a request runs once its host's row is found, in the inline map or in the host table. */

export interface HandlerOptions extends PodProxyOptions {
  functionUrl: string | undefined;
  countsFailedWakes?: boolean;
}

const present = (...handlers: Array<Handler | Handler[] | undefined | false | 0 | "">): Handler[] =>
  handlers.flat().filter((handler): handler is Handler => Boolean(handler));

/**
 * The handlers that depend on a policy, by stage. Policies that agree on a stage share its handlers, so Caddy compiles
 * the ownership check once at each reload, however many policies there are.
 */
export function stagesOf(policy: Policy, options: HandlerOptions) {
  const { allowCIDRs, auth, maxRequestBody } = policy;
  const { functionUrl } = options;

  const sleep = functionUrl === undefined ? undefined : policy.sleep;
  const proxyTo = (upstream: object): Handler => podProxy(policy, options, upstream);
  return {
    onPages: setOnOwnAnswers(policy),
    onRefusals: present(auth?.forward && setOnOwnAnswers(policy, { require: { status_code: [3, 4, 5] } })),
    admit: present(
      allowCIDRs && subroute(when(noneOf({ client_ip: { ranges: allowCIDRs } }), page("wrongAddress"))),
      auth?.basic && basicAuth(auth.basic),
      auth?.forward && forwardAuth(auth.forward, options),
    ),
    deny: present(auth?.forward && beforeOwnership(auth.forward)),
    checkOwnership: present(auth?.forward?.ownership && checkOwnership(auth.forward.ownership)),
    hideLogin: present(
      policy.stripCookies && stripCookies(policy.stripCookies),
      policy.signOutPaths && keepTokensBack(policy.signOutPaths),
      policy.homeUrl && leadHome(policy.homeUrl),
    ),
    framing: framing(policy),
    removeHeaders: removeAddedHeaders(policy),
    limitBody: present(maxRequestBody && { handler: "request_body", max_size: maxRequestBody }),
    watch: sleep ? watching(sleep.after) : [],
    ignore: present(sleep && ignoring(sleep, auth?.forward)),
    ask: present(sleep && askFunction(String(functionUrl), sleep.holdFor)),
    proxy: [sleep ? sleepingProxy(proxyTo) : proxyTo({ upstreams: [{ dial: variable(VARS.upstream) }] })],
  };
}

const ANSWERS = {
  blocked: page("closed"),
  ownerless: page("ownerless"),
  unchecked: page("unchecked"),
  stale: page("stale"),
  absent: page("nothingHere"),
  absentPath: page("nothingAtPath"),
  wrongPort: page("wrongPort"),
  starting: waitingPage("starting"),
};

const WITHOUT_POD: CaddyRoute = when(
  varIs(VARS.answer, ...Object.keys(ANSWERS)),
  subroute(...Object.entries(ANSWERS).map(([answer, handler]) => when(varIs(VARS.answer, answer), handler))),
);

interface Serving {
  /** Lets through only the requests that their host's policy admits. */
  admit: CaddyRoute[];
  /** Answers every request that reaches it. */
  answer: CaddyRoute[];
  /** Runs before Caddy shows one of our pages. */
  onPages: CaddyRoute[];
}

export function serve(policies: Lookup["policies"], options: HandlerOptions): Serving {
  const stages = policies.map(([id, policy]) => ({ id, handlers: stagesOf(policy, options) }));
  const stage = (name: keyof ReturnType<typeof stagesOf>): CaddyRoute[] =>
    dispatch(stages.map(({ id, handlers }) => [id, handlers[name]]));
  return {
    admit: [
      // Refuse an unknown config id. Its request would match no stage, and so skip every guard.
      when(noneOf(varIs(VARS.config, ...stages.map(({ id }) => id))), page("unavailable")),
      ...stage("onRefusals"),
      ...stage("admit"),
      ...stage("deny"),
      ...stage("checkOwnership"),
    ],
    answer: [
      WITHOUT_POD,
      ...stage("hideLogin"),
      ...stage("framing"),
      ...stage("removeHeaders"),
      ...(options.functionUrl ? [askForHome(options.functionUrl)] : []),
      ANSWER_PROBE,
      always(...UNDO_ADDITIONS),
      ...stage("limitBody"),
      ...stage("watch"),
      holding(stage("ignore"), stage("ask"), options.countsFailedWakes),
      ...stage("proxy"),
    ],
    onPages: stage("onPages"),
  };
}

/** A subroute costs each request time for every route in it, so more lists than this form a tree. */
const FAN_OUT = 10;

interface Branch {
  ids: string[];
  handlers: Handler[];
}

/** Builds routes that run the handlers for the request's config id. Ids with equal handlers share one route. */
function dispatch(lists: ReadonlyArray<[id: string, handlers: Handler[]]>): CaddyRoute[] {
  const branches = new Map<string, Branch>();
  for (const [id, handlers] of lists) {
    const text = JSON.stringify(handlers);
    const branch = branches.get(text) ?? { ids: [], handlers };
    branch.ids.push(id);
    if (handlers.length > 0) branches.set(text, branch);
  }
  return routesFor([...branches.values()]);
}

function routesFor(branches: readonly Branch[]): CaddyRoute[] {
  const merge = (part: Branch[]): Branch => ({
    ids: part.flatMap(({ ids }) => ids),
    handlers: [subroute(...routesFor(part))],
  });
  const level =
    branches.length > FAN_OUT
      ? split(branches, Math.min(FAN_OUT, Math.ceil(branches.length / FAN_OUT))).map(merge)
      : branches;
  return level.map(({ ids, handlers }) => when(varIs(VARS.config, ...ids), ...handlers));
}
