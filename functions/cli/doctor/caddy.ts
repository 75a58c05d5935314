import { AdminApi } from "../../caddy/admin/api.ts";
import type { Snapshot } from "../../caddy/admin/caddy.ts";
import { hasCatchAll, isBefore211, missingAbility, servesHttp2 } from "../../caddy/admin/inspect.ts";
import { NoSuchServer } from "../../caddy/admin/proxy.ts";
import { TableDown } from "../../caddy/admin/table.ts";
import type { Context, Look } from "../context.ts";
import type { Survey } from "../survey.ts";
import { type Finding, findings, warning } from "./finding.ts";

const HTTP2_RISK =
  'Without a host table, an HTTP/2 connection can keep old upstreams and old auth for good. Render without --http2, or set "protocols h1" in your Caddyfile';

const TABLE_UNUSED =
  "The proxy does not use its host table. Either the table is down, or the function is older than Caddy's manifests or has not run";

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
  if (cause instanceof TableDown) return findings("host-table", [error], "");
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
    ...check("server-name", error || snapshot?.proxy.obstacle, `Has the server ${settings.caddyServerName}`),
    ...(snapshot
      ? check(
          "catch-all",
          !hasCatchAll(snapshot.proxy.server, settings.baseDomain) && noCatchAll,
          "Answers unknown hosts",
        )
      : []),
    ...checkTable(name, snapshot),
    ...checkHttp2(name, snapshot),
  ];
}

function checkTable(name: string, snapshot: Snapshot | undefined): Finding[] {
  if (!snapshot) return [];
  const { lookup, options } = snapshot.proxy;
  if (!lookup && "tableAddress" in options) return [warning("host-table", `${name}: ${TABLE_UNUSED}`)];
  const inUse = lookup?.isRecent ? "In use" : "In use, with a connection for each lookup. Caddy 2.11.5 needs none";
  return findings("host-table", [], `${name}: ${lookup ? inUse : "None, so each change reloads Caddy"}`);
}

function checkHttp2(name: string, snapshot: Snapshot | undefined): Finding[] {
  const isOn = snapshot && servesHttp2(snapshot.proxy);
  if (isOn && !snapshot.proxy.lookup) return [warning("http2", `${name}: ${HTTP2_RISK}`)];
  return findings("http2", [], `${name}: ${isOn ? "On, which the host table makes safe" : "Off"}`);
}
