import type { IncomingMessage } from "node:http";
import { isHome } from "../../plan/home.ts";
import { beforeQuery } from "../../render/auth.ts";
import { HOME } from "../../render/home.ts";
import type { RoutingLoop } from "../../routing/loop.ts";
import { isSameSecret } from "../../runtime/http.ts";
import { type Reply, textReply } from "../reply.ts";
import { tokenIn } from "../wake.ts";
import { workspacesIn } from "./list.ts";
import { homePage, matching } from "./page.ts";
import { standingOf } from "./visitor.ts";

/** Answers Caddy's call for a home page. Only Caddy has the token, so only Caddy can say who the visitor is. */
export async function home({ headers }: IncomingMessage, routing: RoutingLoop): Promise<Reply> {
  // Node reads a header's bytes as Latin-1.
  const header = (name: string): string => Buffer.from(String(headers[name.toLowerCase()] ?? ""), "latin1").toString();
  const current = await routing.current().catch(() => undefined);
  if (!current) return textReply(503, "The cluster cannot be read");

  const { plan, results } = current;
  const token = tokenIn(header(HOME.token));
  const route = [...plan.homes.values()].find((one) => isHome(one) && isSameSecret(token, one.token));
  const auth = route?.config.auth?.forward;
  const visitor = { user: header(HOME.user), groups: header(HOME.groups), address: header(HOME.address) };
  if (!auth || !visitor.user || !URL.canParse(header(HOME.url))) return textReply(403, "The token is missing or wrong");

  const { protocol, port, searchParams } = new URL(header(HOME.url));
  const urlOf = (host: string): string => `${protocol}//${host}${port && `:${port}`}/`;
  const query = searchParams.get("q")?.trim().slice(0, 200) ?? "";
  const all = workspacesIn(results, { holders: plan.holders, standingAt: standingOf(visitor, auth), urlOf });
  const data = {
    user: visitor.user,
    signOutURL: auth.signOutURL && `${beforeQuery(auth.signOutURL)}rd=${encodeURIComponent(urlOf(route.host))}`,
    complete: plan.state.failures.length === 0,
    workspaces: matching(all, query),
  };
  const [type, body] = /^\s*application\/json/i.test(header("Accept"))
    ? ["application/json", `${JSON.stringify(data)}\n`]
    : ["text/html; charset=utf-8", homePage(data, query, routing.settings.pageTemplate)];
  const always = { "cache-control": "no-store", "x-content-type-options": "nosniff", [HOME.page]: "true" };
  return { status: 200, headers: { "content-type": type, ...always }, body };
}
