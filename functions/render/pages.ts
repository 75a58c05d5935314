/** How Caddy shows a page in place of a Pod's answer. A handler shows one by raising an error with its name. */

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
import { PAGES, type Page, TELL_ADMIN } from "./page-texts.ts";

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
