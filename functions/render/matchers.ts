/** Which requests are ours. */
import type { Route } from "../plan/route.ts";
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

/** A browser that loads a page, and no script's request. Over plain HTTP, browsers send no `Sec-Fetch-Mode`. */
export const PAGE_LOAD: Matcher = {
  header: { Accept: ["*text/html*"], Upgrade: null },
  ...varIs("{http.request.header.Sec-Fetch-Mode}", "", "navigate"),
};

/** What the server around our route asks of it. */
export interface ServerNeeds {
  /** The server is plain HTTP, and stays so only if automatic HTTPS finds no host in it. */
  hidesHosts?: boolean;
  /** The operator's middleware runs first, and has judged the Host as it was sent. */
  isInvoked?: boolean;
  /** The operator's hosts whose value only Caddy knows. */
  yieldsTo?: readonly string[];
  /** The operator has error pages that may be meant for our hosts. */
  handlesErrors?: boolean;
  /** The server has the named route `FAILED_WAKE`. */
  countsFailedWakes?: boolean;
}

export const hostsOf = (routes: readonly Route[]): Matcher => ({ host: [...new Set(routes.map(({ host }) => host))] });

/** Automatic HTTPS only sees hosts in a top-level matcher. */
export function ourHosts(routes: readonly Route[], { hidesHosts, yieldsTo = [] }: ServerNeeds): Matcher {
  const theirs = yieldsTo.map(operatorHost);
  if (hidesHosts) return noneOf(noneOf(hostsOf(routes)), ...theirs);
  return { ...hostsOf(routes), ...(theirs.length > 0 && noneOf(...theirs)) };
}

/** With a host table, any host may be ours. */
export const anyHostBut = ({ yieldsTo = [] }: ServerNeeds): Matcher[] =>
  yieldsTo.length > 0 ? [noneOf(...yieldsTo.map(operatorHost))] : [];

/** A placeholder that is the whole host may hold a wildcard, under which hosts are ours to take. */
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

/** For a host that turns out not to be ours, and goes on to the operator's routes as it came. */
export const RESTORE_DOT: Handler = editHost({ set: { Host: [variable(VARS.dottedHost)] } });

const FORGET_CONFIG: Handler = setVars({ [VARS.config]: "" });

/** Once the dot is gone, the Host may be one that the operator's routes or middleware would have matched. */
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
