/** Matchers for our hosts, and for the kinds of request that need special handling. */
import {
  type CaddyRoute,
  type Handler,
  type Matcher,
  noneOf,
  setVars,
  subroute,
  VARS,
  varIs,
  variable,
  varMatches,
  when,
} from "./json.ts";

/** Matched as a header, not as a host, so that Caddy orders no certificate for it. */
export const READY_HOST = "ready.caddy-router.invalid";
export const READY: Matcher = { header: { Host: [READY_HOST] } };

/** Over HTTP/2, a WebSocket is a CONNECT. */
export const SOCKETS: Matcher[] = [{ header: { Upgrade: [] } }, { method: ["CONNECT"] }];

export const GRPC: Matcher = { header: { "Content-Type": ["application/grpc*"] } };

const FETCH_MODE = "{http.request.header.Sec-Fetch-Mode}";

/**
 * A browser that loads a page, and no script's request. Over plain HTTP, browsers send no `Sec-Fetch-Mode`. A load that a service
 * worker passes on has a script's mode, but keeps `Upgrade-Insecure-Requests`.
 */
export const PAGE_LOAD: Matcher = {
  header: { Accept: ["*text/html*"], Upgrade: null },
  ...noneOf(
    noneOf(varIs(FETCH_MODE, "", "navigate"), {
      ...varIs(FETCH_MODE, "same-origin"),
      header: { "Upgrade-Insecure-Requests": ["1"] },
    }),
  ),
};

/** What our route must allow for in the Caddy server that it is part of. */
export interface ServerNeeds {
  /** The server is plain HTTP, and stays so only if automatic HTTPS finds no host in it. */
  hidesHosts?: boolean;
  /** The operator's middleware runs first, and has judged the Host as it was sent. */
  isInvoked?: boolean;
  /** The operator's hosts that contain placeholders, which only Caddy can resolve. Our route leaves them alone. */
  yieldsTo?: readonly string[];
  /** The operator has error pages that may be meant for our hosts. */
  handlesErrors?: boolean;
  /** The server has the named route `FAILED_WAKE`. */
  countsFailedWakes?: boolean;
}

type WithHosts = ReadonlyArray<{ host: string }>;

export const hostsOf = (rows: WithHosts): Matcher => ({ host: [...new Set(rows.map(({ host }) => host))] });

/** Matches our hosts. Automatic HTTPS sees only a top-level host matcher, so two `not`s hide the hosts from it. */
export function ourHosts(rows: WithHosts, { hidesHosts, yieldsTo = [] }: ServerNeeds): Matcher {
  const theirs = yieldsTo.map(operatorHost);
  if (hidesHosts) return noneOf(noneOf(hostsOf(rows)), ...theirs);
  return { ...hostsOf(rows), ...(theirs.length > 0 && noneOf(...theirs)) };
}

/** Matches all hosts but the operator's, since only the host table knows which hosts are ours. */
export const anyHostBut = ({ yieldsTo = [] }: ServerNeeds): Matcher[] =>
  yieldsTo.length > 0 ? [noneOf(...yieldsTo.map(operatorHost))] : [];

/** Matches an operator's host, unless it is a placeholder that holds a wildcard. We may take hosts under a wildcard. */
const operatorHost = (host: string): Matcher => ({
  host: [host],
  ...(/^\{[^{}]*\}$/.test(host) && noneOf(varMatches(host, "[*]"))),
});

/** `ide.example.com.` names the same host as `ide.example.com`, but not to Caddy's host matcher. */
export const dottedHost = (depth: number): Matcher => ({
  header_regexp: { Host: { pattern: `^([^.]+[.]){1,${Math.max(depth, 1)}}(:[0-9]*)?$` } },
});

const editHost = (edit: object): Handler => ({ handler: "headers", request: edit });

export const DROP_DOT: CaddyRoute = when(
  { header: { Host: ["*.", "*.:*"] } },
  setVars({ [VARS.dottedHost]: "{http.request.hostport}" }),
  editHost({ replace: { Host: [{ search_regexp: "[.](:[0-9]*)?$", replace: "$1" }] } }),
);

export const HAD_NO_DOT: Matcher = varIs(VARS.dottedHost, "");

/** Puts the trailing dot back on a host that is not ours, so that the operator's routes get the request unchanged. */
export const RESTORE_DOT: Handler = editHost({ set: { Host: [variable(VARS.dottedHost)] } });

const FORGET_CONFIG: Handler = setVars({ [VARS.config]: "" });

/** Keeps a trailing dot from bypassing the operator's routes or middleware, which match the Host without the dot. */
export function afterDroppedDot({ isInvoked, yieldsTo = [] }: ServerNeeds): CaddyRoute[] {
  const redirect = {
    handler: "static_response",
    status_code: 308,
    headers: { Location: ["//{http.request.hostport}{http.request.uri}"] },
  };
  const steps = [
    ...yieldsTo.map((host) => when(operatorHost(host), FORGET_CONFIG)),
    ...(isInvoked ? [when(noneOf(varIs(VARS.config, "")), redirect)] : []),
  ];
  return steps.length > 0 ? [when(noneOf(HAD_NO_DOT), subroute(...steps))] : [];
}
