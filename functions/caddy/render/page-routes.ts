/** One set of error routes shows every page. So the config holds the HTML once, and ordinary requests never pass it. */
import {
  always,
  type CaddyRoute,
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
import { fillTemplate } from "./page-template.ts";
import { actionOf, errorFor, field, HTML_ESCAPES, PAGES, type Page } from "./pages.ts";
import { NOTE_WAY_BACK, WAY_BACK } from "./way-back.ts";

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

/** Only the browser knows the link's fragment, and the provider's form would lose one that is not in the sign-in's `rd`. */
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
  const { status, look, title, advice, line, retryAfter, namesAccount, closesConnection } = page;
  const fields = Object.entries({ status, look, title, advice, line, action: actionOf(page) });
  const set = { "Retry-After": [String(retryAfter)], ...(closesConnection && { Connection: ["close"] }) };
  return [
    setVars(Object.fromEntries(fields.map(([name, value]) => [field(name), String(value)]))),
    ...(retryAfter ? [{ handler: "headers", response: { set } }] : []),
    ...(namesAccount ? [NAME_ACCOUNT] : []),
  ];
}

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

/** Caddy calls this a 502. It shows as the read's own error, or as that of a write on the connection that it closed. */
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

/** Any other error goes on to Caddy. So does a proxy's, if the operator has error pages of their own. */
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
    when(PAGE_LOAD, respond("text/html", fillTemplate(pageTemplate, SLOTS, asText))),
    when(varIs(field("cause"), ""), respond("text/plain", shown("line"))),
    always(respond("text/plain", `${shown("line")} ${shown("cause")}`)),
  ];
}
