/** The pages that visitors see in place of a Pod's answer. A handler shows one by raising an error with its name. */

import { SLOW } from "../model/waiting-reasons.ts";
import { fillTemplate } from "../settings/page-template.ts";
import { NOTE_WAY_BACK, WAY_BACK } from "./auth.ts";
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
import { PAGE_LOAD } from "./matchers.ts";

export interface Page {
  status: number;
  look: "waiting" | "broken" | "closed";
  title: string;
  /** The next step, for someone who has no access to the cluster. */
  advice: string;
  /** The plain text for a client that is not a browser. */
  line: string;
  /** In seconds. A browser then loads the page again. */
  retryAfter?: number;
  /** HTML that replaces the "Try again" button. */
  link?: string;
  /** It names the visitor's account, and offers to switch. */
  namesAccount?: boolean;
  linksHome?: boolean;
  /** An HTTP/2 connection may still use an old Caddy config, so the client must reconnect to get the current one. */
  closesConnection?: boolean;
}

const OPENS_ITSELF = "This page opens it as soon as it is ready.";
const TELL_ADMIN = "send this address to your administrator.";
const START_APP = "Start the app, and have it listen on 0.0.0.0 and not only on localhost.";
const SEE_STATUS = "An administrator can see why with caddy-router status.";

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
  portSilent: {
    status: 503,
    look: "waiting",
    title: "This port does not answer yet",
    advice: `The workspace is awake. ${START_APP} This page keeps trying for a while.`,
    line: "This workspace is awake, but this port does not answer yet.",
    retryAfter: 2,
  },
  slowStart: {
    status: 503,
    look: "broken",
    title: "This workspace is taking too long to start",
    advice: `Undo its last change, or ${TELL_ADMIN} This page opens it if it does start.`,
    line: `This workspace is taking too long to start. ${SEE_STATUS}`,
    retryAfter: 10,
  },
  asleep: {
    status: 503,
    look: "closed",
    title: "This workspace is asleep or still starting",
    advice: "This address neither wakes it nor waits for it, but its main page does.",
    line: "This workspace is not running, and this request does not wake it.",
    link: '<a href="/">Open its main page</a>',
  },
  cannotStart: {
    status: 503,
    look: "broken",
    title: "This workspace cannot start",
    advice: `Undo its last change, or ${TELL_ADMIN} This page opens it once it is fixed.`,
    line: `This workspace cannot start. ${SEE_STATUS}`,
    retryAfter: 10,
  },
  notYours: {
    status: 403,
    look: "closed",
    title: "This workspace is not yours",
    advice: "Ask its owner to share it with you, or sign in with another account.",
    line: "This workspace is not yours.",
    linksHome: true,
    namesAccount: true,
  },
  denied: {
    status: 403,
    look: "closed",
    title: "This account is blocked",
    advice: `If that is a mistake, ${TELL_ADMIN}`,
    line: "This account is blocked.",
    namesAccount: true,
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
    link: '<a href="/">Open the workspace</a>',
  },
  nothingHere: {
    status: 404,
    look: "closed",
    title: "Nothing is running here",
    advice: "Check the address. If it is right, the workspace is stopped or not ready yet.",
    line: "Nothing is running at this host.",
  },
  nothingAtPath: {
    status: 404,
    look: "closed",
    title: "Nothing is running at this path",
    advice: `The part of the site that serves it is stopped, missing or not ready yet. If that lasts, ${TELL_ADMIN}`,
    line: "Nothing is running at this path.",
  },
  wrongPort: {
    status: 404,
    look: "broken",
    title: "This address leads to a wrong port",
    advice: `The workspace has no port of that name, so waiting does not help. Please ${TELL_ADMIN}`,
    line: `This address leads to a port that the workspace does not have. ${SEE_STATUS}`,
  },
  homeDown: {
    status: 503,
    look: "broken",
    title: "The list of workspaces is not available",
    advice: `A workspace's own address may still work. This page keeps trying. If it lasts, ${TELL_ADMIN}`,
    line: "The list of workspaces is not available. An administrator can see why with caddy-router doctor.",
    retryAfter: 10,
  },
  closed: {
    status: 503,
    look: "broken",
    title: "This host is closed",
    advice: `Its access policy cannot be applied, so nobody gets in. Please ${TELL_ADMIN}`,
    line: "This host is closed until its access policy can be applied.",
  },
  ownerless: {
    status: 503,
    look: "broken",
    title: "This workspace has no owner",
    advice: `Nobody gets in until it has one. Ask whoever created it to name one, or ${TELL_ADMIN}`,
    line: "This workspace has no owner, so nobody gets in.",
  },
  unchecked: {
    status: 503,
    look: "broken",
    title: "This workspace is closed to keep it private",
    advice: `Nothing checks who may enter, so nobody gets in. Please ${TELL_ADMIN}`,
    line: `This workspace is closed, since nothing checks who may enter. ${SEE_STATUS}`,
  },
  stale: {
    status: 503,
    look: "broken",
    title: "This workspace is out of reach for now",
    advice: `Its address has not been confirmed for too long, and may be someone else's by now. This page keeps trying. If it lasts, ${TELL_ADMIN}`,
    line: "This workspace is closed until its address is confirmed again. An administrator can see why with caddy-router doctor.",
    retryAfter: 10,
  },
  notAnswering: {
    status: 502,
    look: "broken",
    title: "This workspace is not answering",
    advice: `It is running, but its app does not answer on this port. ${START_APP} If it does, ${TELL_ADMIN}`,
    line: `This workspace is not answering. ${SEE_STATUS}`,
  },
  signInDown: {
    status: 502,
    look: "broken",
    title: "Sign-in is not working",
    advice: `The fault is not in your workspace. Try again in a minute, and if it lasts, ${TELL_ADMIN}`,
    line: `The sign-in service is not answering. ${SEE_STATUS}`,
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

/** With this header, a page's script asks whether its address leads to a Pod by now. The request does not reach the Pod. */
const PROBE = "Caddy-Router-Probe";

export const ANSWER_PROBE: CaddyRoute = when(
  { method: ["HEAD"], header: { [PROBE]: [] } },
  { handler: "static_response", status_code: 204, headers: { [PROBE]: [variable(VARS.answer)] } },
);

const AWAKE = ["Your workspace is awake", "If this link is a download, it has begun, and you can close this page."];
const TRY_AGAIN = '<button onclick="location.reload()">Try again</button>';

/**
 * A page's next step, as HTML. A script reloads it, since a refresh of a URL with a fragment only scrolls. If the reload turns
 * into a download, the browser keeps this page. So the script then waits for a Pod, and replaces the page's words.
 */
export function actionOf({ retryAfter, link, title, advice, look }: Page): string {
  if (!retryAfter) return link ?? TRY_AGAIN;
  const [before, after] = [[title, advice], AWAKE].map((words) => JSON.stringify(words));
  return `<script>setTimeout(async () => {
    location.reload();
    const ask = () => fetch(location.href, { method: "HEAD", headers: { "${PROBE}": "?" }, cache: "no-store" });
    do await new Promise((done) => setTimeout(done, 3000));
    while ((await ask().catch(() => {}))?.headers.get("${PROBE}") !== "proxy");
    for (const element of document.querySelectorAll(":not(script)")) {
      element.classList.replace("${look}", "closed");
      for (const node of element.childNodes)
        if (node.data) ${before}.forEach((words, index) => node.data = node.data.replace(words, ${after}[index]));
    }
  }, ${retryAfter * 1000})</script>`.replace(/\n\s*/g, " ");
}

const HTML_ESCAPES = Object.entries({ "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;" });

export const escapeHtml = (text: string): string =>
  HTML_ESCAPES.reduce((result, [mark, entity]) => result.replaceAll(mark, entity), text);

const errorFor = (name: string): string => `caddy-router: ${name}`;

export const page = (name: keyof typeof PAGES): Handler => ({
  handler: "error",
  status_code: PAGES[name].status,
  error: errorFor(name),
});

/** The variable for one part of the page that is being shown. */
const field = (name: string): string => `caddy_router_page_${name}`;

/** The page for a host without a Pod to go to: `usual`, unless the function or the row tells why there is none. */
export const waitingPage = (usual: "starting" | "waking" | "asleep"): Handler =>
  subroute(
    when(varIs(VARS.wakePage, "portSilent"), page("portSilent")),
    when(varIs(VARS.wakePage, "cannotStart"), tellCause(variable(VARS.wakeCause)), page("cannotStart")),
    when(varIs(COLUMNS.waitingReason, ""), page(usual)),
    always(tellCause(COLUMNS.cause)),
    when(varIs(COLUMNS.waitingReason, ...SLOW), page("slowStart")),
    always(page("cannotStart")),
  );

const tellCause = (cause: string): Handler =>
  subroute(when(noneOf(varIs(VARS.exempt, "true")), setVars({ [field("cause")]: cause })));

const shown = (name: string): string => variable(field(name));

/** Caddy has no placeholder that escapes HTML, but it can edit a header. */
const ACCOUNT = "Caddy-Router-Account";
const ESCAPE_ACCOUNT: Handler = {
  handler: "headers",
  request: {
    set: { [ACCOUNT]: [variable(VARS.user)] },
    replace: { [ACCOUNT]: HTML_ESCAPES.map(([search, replace]) => ({ search, replace })) },
  },
};

/** Adds the URL's fragment to the sign-in's `rd`. Only the browser knows it, and the provider's form would lose it. */
const KEEP_FRAGMENT =
  "if (this.dataset.via) this.href = this.dataset.via + encodeURIComponent(encodeURIComponent(location.href))";
const SWITCH_ACCOUNT = `<a href="${variable(VARS.signOut)}${WAY_BACK}" onclick="${KEEP_FRAGMENT}" data-via="${variable(VARS.signOutVia)}">Switch account</a>`;

const NAME_ACCOUNT: Handler = subroute(
  when(
    noneOf(varIs(VARS.user, "")),
    ESCAPE_ACCOUNT,
    setVars({ [field("account")]: `Signed in as {http.request.header.${ACCOUNT}}` }),
  ),
  when(noneOf(varIs(VARS.signOut, "")), NOTE_WAY_BACK, setVars({ [field("action")]: SWITCH_ACCOUNT })),
);

function fieldsOf(page: Page): Handler[] {
  const { status, look, title, advice, line, retryAfter, namesAccount, linksHome, closesConnection } = page;
  const fields = Object.entries({
    status,
    look,
    title,
    advice,
    line,
    action: literal(actionOf(page)),
    retry: retryAfter ? retryAfter + 3 : "",
  });
  const set = { "Retry-After": [String(retryAfter)], ...(closesConnection && { Connection: ["close"] }) };
  return [
    setVars(Object.fromEntries(fields.map(([name, value]) => [field(name), String(value)]))),
    ...(retryAfter ? [{ handler: "headers", response: { set } }] : []),
    ...(namesAccount ? [NAME_ACCOUNT] : []),
    ...(linksHome ? [setVars({ [field("action")]: variable(VARS.homeLink) + shown("action") })] : []),
  ];
}

/** For a page that loads itself again. */
const RETRYING: Handler = subroute(
  // A reload would send a form a second time, so that is left to the visitor.
  when(
    noneOf({ method: ["GET"] }),
    setVars({
      [field("action")]: TRY_AGAIN,
      [field("advice")]:
        `What you sent has not arrived. A reload sends it once more. If that keeps failing, ${TELL_ADMIN}`,
    }),
  ),
  // Where a template or a browser forbids the script, this header does its job a little later, and loses only the fragment.
  when(
    { method: ["GET"] },
    { handler: "headers", response: { set: { Refresh: [`${shown("retry")}; url=?{http.request.uri.query}`] } } },
  ),
);

const respond = (type: string, body: string): Handler => ({
  handler: "static_response",
  status_code: shown("status"),
  headers: { "Content-Type": [`${type}; charset=utf-8`], "Cache-Control": ["no-store"] },
  body: `${body}\n`,
});

const SLOTS = {
  title: shown("title"),
  advice: shown("advice"),
  detail: shown("cause") + shown("account"),
  action: shown("action"),
  look: shown("look"),
};

/** A backslash before a slot would escape its placeholder. */
const asText = (html: string): string => literal(html).replace(/\\$/, "&#92;");

const PROXY_FAILED: Matcher = {
  ...varIs("{http.error.status_code}", "502", "504"),
  ...noneOf(varIs(VARS.config, ""), varIs(VARS.lookingUp, "true")),
};

const LOG_ERROR: Handler = { handler: "log_append", key: "error", value: "{http.error.message}" };

/** Caddy reports a read timeout as a 502, with the read's error or that of a write to the connection that it closed. */
const READ_TIMED_OUT: Matcher = {
  ...varIs("{http.error.status_code}", "502"),
  ...errorIs("read tcp .*i/o timeout|write tcp .*closed network connection"),
};

const NO_ANSWER: Handler = subroute(
  always(...fieldsOf(PAGES.notAnswering), LOG_ERROR),
  when(varIs(VARS.askingAuth, "true"), ...fieldsOf(PAGES.signInDown)),
  always(setVars({ [field("status")]: "{http.error.status_code}" })),
  when(READ_TIMED_OUT, setVars({ [field("status")]: "504" })),
);

/**
 * The error routes that show every page, so that the config holds the HTML once. Other errors go on to Caddy, and so
 * does a proxy's error if the operator has error pages of their own.
 */
export function pageRoutes({
  handlesErrors,
  pageTemplate,
}: {
  handlesErrors?: boolean;
  pageTemplate?: string;
}): CaddyRoute[] {
  return [
    ...Object.entries(PAGES).map(([name, one]) =>
      when(varIs("{http.error.message}", errorFor(name)), ...fieldsOf(one)),
    ),
    ...(handlesErrors ? [] : [when(PROXY_FAILED, NO_ANSWER)]),
    when(varIs(VARS.lookingUp, "true"), ...fieldsOf(PAGES.unavailable), LOG_ERROR),
    when(varIs(field("status"), ""), RETHROW),
    when(
      PAGE_LOAD,
      subroute(when(noneOf(varIs(field("retry"), "")), RETRYING)),
      respond("text/html", fillTemplate(pageTemplate, SLOTS, asText)),
    ),
    when(varIs(field("cause"), ""), respond("text/plain", shown("line"))),
    always(respond("text/plain", `${shown("line")} ${shown("cause")}`)),
  ];
}
