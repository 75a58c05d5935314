import { AdminApi } from "../../caddy/admin/api.ts";
import { NoSuchServer } from "../../caddy/admin/caddy.ts";
import { hasCatchAll, isBefore211, missingAbility, servesHttp2 } from "../../caddy/admin/inspect.ts";
import type { Context, Look } from "../context.ts";
import type { Survey } from "../survey.ts";
import { type Finding, findings, warning } from "./finding.ts";

const HTTP2_RISK =
  'An HTTP/2 connection can keep old upstreams and old auth for good. Render without --http2, or set "protocols h1" in your Caddyfile';

const OLD_CADDY =
  "Caddy is older than 2.11. It answers 404 to a Host with capitals, and nothing sleeps. The oldest that does everything is 2.11.2";

export async function checkCaddy(context: Context, { replicas, errors }: Survey): Promise<Finding[]> {
  if (replicas.length === 0) return findings("admin-api", errors.slice(0, 1), "");
  return (await Promise.all(replicas.map((look) => checkReplica(look, context)))).flat();
}

async function checkReplica(
  { name, url, caddy, snapshot, error = "", cause }: Look,
  { settings }: Context,
): Promise<Finding[]> {
  if (!snapshot && !(cause instanceof NoSuchServer)) return findings("admin-api", [error], "");
  const check = (title: string, fault: string | false | undefined, holds: string): Finding[] =>
    findings(title, fault ? [`${name}: ${fault}`] : [], `${name}: ${holds}`);

  const lacks = await missingAbility(caddy.admin);
  const isOpen = await new AdminApi(url).get("/config/admin").then(
    () => true,
    () => false,
  );
  const noCatchAll = "An unknown host gets an empty 200. Add a site without a host that responds 404";
  return [
    ...check("admin-api", false, "Reachable"),
    ...check(
      "admin-token",
      isOpen && "The Admin API answers without a token, so any Pod that reaches it controls Caddy",
      "Required",
    ),
    ...check(
      "abilities",
      lacks && `Caddy must be 2.10 or later, with its standard modules: ${lacks}`,
      "All that our route needs",
    ),
    ...(!lacks && (await isBefore211(caddy.admin)) ? [warning("version", `${name}: ${OLD_CADDY}`)] : []),
    ...check("server-name", error || snapshot?.obstacle, `Has the server ${settings.caddyServerName}`),
    ...(snapshot
      ? check("catch-all", !hasCatchAll(snapshot.server, settings.baseDomain) && noCatchAll, "Answers unknown hosts")
      : []),
    ...(snapshot && servesHttp2(snapshot)
      ? [warning("http2", `${name}: ${HTTP2_RISK}`)]
      : check("http2", false, "Off")),
  ];
}
