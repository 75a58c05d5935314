/**
 * What a visitor sees in place of a Pod's answer. A handler asks for a page by raising an error with its name, and one
 * set of error routes shows them all. So the config holds the HTML once, and ordinary requests never pass it.
 */
import {
  always,
  type CaddyRoute,
  COLUMNS,
  errorIs,
  type Handler,
  literal,
  type Matcher,
  noneOf,
  RETHROW,
  setVars,
  subroute,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { pageHtml } from "./page-template.ts";

interface Page {
  status: number;
  look: "waiting" | "broken" | "closed";
  title: string;
  advice: string;
  /** For a client that is no browser. */
  line: string;
  /** In seconds. A browser then loads the page again. */
  retryAfter?: number;
  /** An HTTP/2 connection may be on an old config, which only a new connection leaves. */
  closesConnection?: boolean;
}

const OPENS_ITSELF = "This page opens it as soon as it is ready.";
const ASK_STATUS = "Its owner can see why with caddy-router status.";

export const PAGES = {
  starting: {
    status: 503,
    look: "waiting",
    title: "Your workspace is starting",
    advice: OPENS_ITSELF,
    line: "This workspace is starting. Try again in a few seconds.",
    retryAfter: 2,
  },
  waking: {
    status: 503,
    look: "waiting",
    title: "Your workspace is waking up",
    advice: OPENS_ITSELF,
    line: "This workspace is not ready yet. Try again in a few seconds.",
    retryAfter: 2,
  },
  asleep: {
    status: 503,
    look: "closed",
    title: "This workspace is asleep",
    advice: "This address does not wake it. Open its main page.",
    line: "This workspace is not running, and this request does not wake it.",
  },
  cannotStart: {
    status: 503,
    look: "broken",
    title: "This workspace cannot start",
    advice: `${ASK_STATUS} This page opens it once that is fixed.`,
    line: `This workspace cannot start. ${ASK_STATUS}`,
    retryAfter: 10,
  },
  notYours: {
    status: 403,
    look: "closed",
    title: "This workspace is not yours",
    advice: "Ask its owner to share it with you, or sign in with another account.",
    line: "This workspace is not yours.",
  },
  wrongAddress: {
    status: 403,
    look: "closed",
    title: "Your network may not use this host",
    advice: "Connect from a network that it allows, such as your VPN.",
    line: "Your address may not use this host.",
  },
  wrongOrigin: {
    status: 403,
    look: "closed",
    title: "Another site may not send this request",
    advice: "Open the workspace itself, and try again from there.",
    line: "Another site may not send this request.",
  },
  nothingHere: {
    status: 404,
    look: "closed",
    title: "Nothing is running here",
    advice: "Check the address. If it is right, the workspace is stopped or not ready yet.",
    line: "Nothing is running at this host.",
  },
  closed: {
    status: 503,
    look: "broken",
    title: "This host is closed",
    advice: `Its access policy cannot be applied, so nobody gets in. ${ASK_STATUS}`,
    line: "This host is closed until its access policy can be applied.",
  },
  notAnswering: {
    status: 502,
    look: "broken",
    title: "This workspace is not answering",
    advice: `The app or the sign-in service gave no answer. Try again in a moment. ${ASK_STATUS}`,
    line: `This workspace or its sign-in service is not answering. ${ASK_STATUS}`,
  },
  unavailable: {
    status: 503,
    look: "waiting",
    title: "This address cannot be reached just now",
    advice: "The fault is not in your workspace. This page tries again by itself.",
    line: "This host cannot be looked up just now. Try again in a few seconds.",
    retryAfter: 2,
    closesConnection: true,
  },
} satisfies Record<string, Page>;

const errorFor = (name: string): string => `caddy-router: ${name}`;

export const page = (name: keyof typeof PAGES): Handler => ({
  handler: "error",
  status_code: PAGES[name].status,
  error: errorFor(name),
});

const field = (name: string): string => `caddy_router_page_${name}`;

/** For a host without a Pod. */
export const waitingPage = (usual: "starting" | "waking"): Handler =>
  subroute(
    when(varIs(COLUMNS.waitingReason, ""), page(usual)),
    when(noneOf(varIs(VARS.exempt, "true")), setVars({ [field("cause")]: COLUMNS.cause })),
    always(page("cannotStart")),
  );

function fieldsOf({ status, look, title, advice, line, retryAfter, closesConnection }: Page): Handler[] {
  const fields = Object.entries({ status, look, title, advice, line, refresh: retryAfter ?? "" });
  const set = { "Retry-After": [String(retryAfter)], ...(closesConnection && { Connection: ["close"] }) };
  return [
    setVars(Object.fromEntries(fields.map(([name, value]) => [field(name), String(value)]))),
    ...(retryAfter ? [{ handler: "headers", response: { set } }] : []),
  ];
}

const shown = (name: string): string => variable(field(name));

const respond = (type: string, body: string): Handler => ({
  handler: "static_response",
  status_code: shown("status"),
  headers: { "Content-Type": [`${type}; charset=utf-8`], "Cache-Control": ["no-store"] },
  body: `${body}\n`,
});

const HTML = pageHtml(
  {
    title: shown("title"),
    advice: shown("advice"),
    look: shown("look"),
    refresh: shown("refresh"),
    cause: shown("cause"),
  },
  literal,
);

const PROXY_FAILED: Matcher = {
  ...varIs("{http.error.status_code}", "502", "504"),
  ...noneOf(varIs(VARS.config, ""), varIs(VARS.lookingUp, "true")),
};

const LOG_ERROR: Handler = { handler: "log_append", key: "error", value: "{http.error.message}" };

/** Caddy calls this a 502. It shows as the read's own error, or as that of a write on the connection that it closed. */
const READ_TIMED_OUT: Matcher = {
  ...varIs(field("status"), "502"),
  ...errorIs("read tcp .*i/o timeout|write tcp .*closed network connection"),
};

/** Any other error goes on to Caddy. So does a proxy's, if the operator has error pages of their own. */
export function pageRoutes(operatorHandlesErrors: boolean): CaddyRoute[] {
  const notAnswering = when(
    PROXY_FAILED,
    ...fieldsOf(PAGES.notAnswering),
    setVars({ [field("status")]: "{http.error.status_code}" }),
    LOG_ERROR,
  );
  return [
    ...Object.entries(PAGES).map(([name, one]) =>
      when(varIs("{http.error.message}", errorFor(name)), ...fieldsOf(one)),
    ),
    ...(operatorHandlesErrors ? [] : [notAnswering, when(READ_TIMED_OUT, setVars({ [field("status")]: "504" }))]),
    when(varIs(VARS.lookingUp, "true"), ...fieldsOf(PAGES.unavailable), LOG_ERROR),
    when(varIs(field("status"), ""), RETHROW),
    when({ header: { Accept: ["*text/html*"] } }, respond("text/html", HTML)),
    when(varIs(field("cause"), ""), respond("text/plain", shown("line"))),
    always(respond("text/plain", `${shown("line")} ${shown("cause")}`)),
  ];
}
