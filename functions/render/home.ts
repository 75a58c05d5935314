/** Caddy's part of the home page: it signs the visitor in, and then asks the function for the page. */
import { NOTE_SCHEME } from "./auth.ts";
import { callFunction } from "./function-call.ts";
import {
  always,
  type CaddyRoute,
  catching,
  type Handler,
  literal,
  ROW_TOKEN,
  subroute,
  VARS,
  varIs,
  variable,
  when,
} from "./json.ts";
import { page } from "./pages.ts";

/** The call for a home page: its path, and its headers. */
export const HOME = {
  path: "/home",
  token: "X-Home-Token",
  /** These two are as the auth service named them. */
  user: "X-Home-User",
  groups: "X-Home-Groups",
  address: "X-Home-Address",
  /** The scheme, the host and the port by which the visitor came, and their query. */
  url: "X-Home-Url",
  /** Marks the function's own answer. Any other, such as Knative's, is not shown. */
  page: "X-Home-Page",
} as const;

export function askForHome(functionUrl: string): CaddyRoute {
  const headers = {
    Accept: ["{http.request.header.Accept}"],
    [HOME.token]: [ROW_TOKEN],
    [HOME.user]: [variable(VARS.user)],
    [HOME.groups]: [variable(VARS.groups)],
    [HOME.address]: [variable("client_ip")],
    [HOME.url]: [`${variable(VARS.scheme)}://{http.request.hostport}/?{http.request.uri.query}`],
  };
  const call: Handler = {
    ...callFunction(functionUrl, { path: HOME.path, headers, hides: [HOME.page], answerTimeout: "30s" }),
    handle_response: [
      { match: { status_code: [200], headers: { [HOME.page]: [] } }, status_code: 200 },
      { routes: [always(page("homeDown"))] },
    ],
  };
  return when(varIs(VARS.answer, "home"), NOTE_SCHEME, catching([always(call)], [always(page("homeDown"))]));
}

/** On a login host. A sign-in or a sign-out with no way back ends at its bare root, which has nothing to show. */
export const leadHome = (homeUrl: string): Handler =>
  subroute(
    when(
      { method: ["GET"], ...varIs("{http.request.uri}", "/") },
      { handler: "static_response", status_code: 302, headers: { Location: [literal(homeUrl)] } },
    ),
  );
