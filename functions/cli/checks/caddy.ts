import type { V1Service } from "@kubernetes/client-node";
import { CADDY, CADDY_LABELS } from "../../../eventing/generator/names.ts";
import { AdminApi } from "../../caddy/api.ts";
import type { CaddyState } from "../../caddy/caddy.ts";
import { operatorRoutes } from "../../caddy/own/placement.ts";
import { NoSuchServer } from "../../caddy/proxy.ts";
import { TableDown } from "../../caddy/table.ts";
import { pathOf, RESOURCES } from "../../kube/resources.ts";
import { formatLabels, formatSelector } from "../../model/selector.ts";
import type { Server } from "../../render/json.ts";
import type { Context } from "../context.ts";
import { type Check, failEach, named, notChecked, warn } from "../output.ts";
import { NO_RESYNC, type ReplicaView, type Snapshot, staleHostsIn } from "../snapshot.ts";
import { ownPods } from "./function.ts";
import { some } from "./routes.ts";

const HTTP2_RISK =
  'Without a host table, an HTTP/2 connection can keep old upstreams and old auth for good. Render without --http2, or set "protocols h1" in your Caddyfile';

const OLD_CADDY =
  "Caddy is older than 2.11. It answers 404 to a Host with capitals, and nothing sleeps. The oldest that does everything is 2.11.2";

export async function checkCaddy(context: Context, { replicas, errors }: Snapshot): Promise<Check[]> {
  if (replicas.length === 0) return failEach("admin-api", errors.slice(0, 1), "");
  return (await Promise.all(replicas.map((look) => checkReplica(look, context)))).flat();
}

async function checkReplica(
  { name, url, caddy, caddyState, error = "", cause }: ReplicaView,
  { settings }: Context,
): Promise<Check[]> {
  if (cause instanceof TableDown) return failEach("host-table", [error], "");
  if (!caddyState && !(cause instanceof NoSuchServer)) return failEach("admin-api", [error], "");
  const check = (title: string, fault: string | false | undefined, holds: string): Check[] =>
    failEach(title, fault ? [`${name}: ${fault}`] : [], `${name}: ${holds}`);

  const isSupported = await caddy.admin.isAtLeast("2.10");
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
    ...check("abilities", !isSupported && "Caddy must be 2.10 or later", "All that our route needs"),
    ...(isSupported && !(await caddy.admin.isAtLeast("2.11")) ? [named("version", warn(`${name}: ${OLD_CADDY}`))] : []),
    ...check("server-name", error || caddyState?.proxy.obstacle, `Has the server ${settings.caddyServerName}`),
    ...(caddyState
      ? check(
          "catch-all",
          !hasCatchAll(caddyState.proxy.server, settings.baseDomain) && noCatchAll,
          "Answers unknown hosts",
        )
      : []),
    ...checkTable(name, caddyState),
    ...checkHttp2(name, caddyState),
    ...(caddyState ? missingOptions(caddyState.proxy.server) : []).map((line) =>
      named("server-options", warn(`${name}: The Caddyfile's global option "servers" needs ${line}`)),
    ),
  ];
}

function checkTable(name: string, caddyState: CaddyState | undefined): Check[] {
  if (!caddyState) return [];
  const { proxy, table } = caddyState;
  if (table && !proxy.lookup) return [named("host-table", notChecked(`${name}: The function has not filled it yet`))];
  const stale = staleHostsIn(caddyState);
  if (stale.length > 0) return failEach("host-table", [`${name} has closed ${some(stale)}. ${NO_RESYNC}`], "");
  const inUse = proxy.lookup?.isRecent
    ? "In use"
    : "In use, with a connection for each lookup. Caddy 2.11.5 needs none";
  return failEach("host-table", [], `${name}: ${table ? inUse : "None, so each change reloads Caddy"}`);
}

function checkHttp2(name: string, caddyState: CaddyState | undefined): Check[] {
  const isOn = caddyState && servesHttp2(caddyState.proxy);
  if (isOn && !caddyState.table) return [named("http2", warn(`${name}: ${HTTP2_RISK}`))];
  return failEach("http2", [], `${name}: ${isOn ? "On, which the host table makes safe" : "Off"}`);
}

export async function checkCaddyPods({ kube, home, settings }: Context): Promise<Check[]> {
  const { caddyPodSelector, caddyNamespace = home } = settings;
  const service = await kube.get<V1Service>(pathOf(RESOURCES.services, home, CADDY));
  // Through a port-forward there is no selector, but the stock Caddy's is known.
  const selector = caddyPodSelector ? formatSelector(caddyPodSelector) : service && formatLabels(CADDY_LABELS);
  if (!selector) return [named("caddy-pods", notChecked("Caddy is known by its URL alone"))];
  const pods = await ownPods(kube, caddyNamespace, selector);
  const isPending = service?.spec?.type === "LoadBalancer" && !service.status?.loadBalancer?.ingress?.length;
  const faults =
    pods.length > 0 ? pods.filter(({ ready }) => !ready).map(({ complaint }) => complaint) : ["Caddy has no Pod"];
  return [
    ...failEach("caddy-pods", faults, "Ready"),
    ...(isPending
      ? [
          named(
            "caddy-pods",
            warn(
              `Service ${CADDY} has no address from a load balancer yet. Without one, use --caddy-service-type NodePort`,
            ),
          ),
        ]
      : []),
  ];
}

/** Without a catch-all site, Caddy answers an unknown host with an empty 200. A wildcard with a placeholder counts as one. */
function hasCatchAll(server: Server, baseDomain: string): boolean {
  const mayCover = (host: string): boolean => host === `*.${baseDomain}` || /^\*\..*\{/.test(host);
  return operatorRoutes(server).some(
    ({ match = [] }) =>
      match.length === 0 ||
      match.some(({ host, ...rest }) => Object.keys(rest).length === 0 && (host?.some(mayCover) ?? true)),
  );
}

function servesHttp2({ server, tls }: { server: Server; tls: boolean }): boolean {
  const usual = server.protocols ?? ["h2"];
  const protocols = server.listen_protocols?.flatMap((own) => own ?? usual) ?? usual;
  return protocols.includes("h2c") || (protocols.includes("h2") && tls);
}

/** The server options that the stock Caddy has and this server lacks, each as a Caddyfile's line with what its absence costs. */
const missingOptions = ({ enable_full_duplex, max_header_bytes, read_header_timeout }: Server): string[] =>
  [
    !enable_full_duplex && '"enable_full_duplex", or an upload loses data when its app answers before the end',
    !max_header_bytes && '"max_header_size 32KiB", or a few hundred connections can use up its memory',
    !read_header_timeout && '"timeouts { read_header 10s }", or each of those can stay for a minute',
  ].filter((line) => typeof line === "string");
