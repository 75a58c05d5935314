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
import { fail, failEach, named, notChecked, ok, some, type Verdict, warn } from "../output.ts";
import { NO_RESYNC, type ReplicaView, type Snapshot, staleHostsIn } from "../snapshot.ts";
import { ownPods } from "./function.ts";

const HTTP2_RISK =
  'Without a host table, an HTTP/2 connection can keep old upstreams and old auth for good. Leave out HTTP2, or set "protocols h1" in your Caddyfile';

const OLD_CADDY =
  "Caddy is older than 2.11. It answers 404 to a Host with capitals, and nothing sleeps. The oldest that does everything is 2.11.2";

const NO_TOKEN = "The Admin API answers without a token, so any Pod that reaches it controls Caddy";

const NO_CATCH_ALL = "An unknown host gets an empty 200. Add a site without a host that responds 404";

export async function checkCaddy(context: Context, { replicas, errors }: Snapshot): Promise<Verdict[]> {
  if (replicas.length === 0) return [fail(errors[0] ?? "There is no Caddy")];
  return (await Promise.all(replicas.map((replica) => checkReplica(replica, context)))).flat();
}

async function checkReplica(replica: ReplicaView, { settings }: Context): Promise<Verdict[]> {
  const { name, url, caddy, caddyState, error = "", cause } = replica;
  if (cause instanceof TableDown) return [named("host-table", fail(error))];
  if (!caddyState && !(cause instanceof NoSuchServer)) return [fail(error)];

  const isSupported = await caddy.admin.isAtLeast("2.10");
  const isOpen = await new AdminApi(url).get("/config/admin").catch(() => false);
  const obstacle = error || caddyState?.proxy.obstacle;
  const verdicts: Record<string, Verdict | Verdict[]> = {
    "admin-api": ok("Reachable"),
    "admin-token": isOpen ? fail(NO_TOKEN) : ok("Required"),
    abilities: isSupported ? ok("All that our route needs") : fail("Caddy must be 2.10 or later"),
    version: isSupported && !(await caddy.admin.isAtLeast("2.11")) ? warn(OLD_CADDY) : [],
    "server-name": obstacle ? fail(obstacle) : ok(`Has the server ${settings.caddyServerName}`),
    ...(caddyState && checkServer(caddyState, settings.baseDomain)),
  };
  return Object.entries(verdicts).flatMap(([check, found]) =>
    [found].flat().map(({ result, detail }) => named(check, { result, detail: `${name}: ${detail}` })),
  );
}

function checkServer(caddyState: CaddyState, baseDomain: string): Record<string, Verdict | Verdict[]> {
  const { proxy, table } = caddyState;
  const withHttp2 = table ? ok("On, which the host table makes safe") : warn(HTTP2_RISK);
  return {
    "catch-all": hasCatchAll(proxy.server, baseDomain) ? ok("Answers unknown hosts") : fail(NO_CATCH_ALL),
    "host-table": checkTable(caddyState),
    http2: servesHttp2(proxy) ? withHttp2 : ok("Off"),
    "server-options": missingOptions(proxy.server).map((line) =>
      warn(`The Caddyfile's global option "servers" needs ${line}`),
    ),
  };
}

function checkTable(caddyState: CaddyState): Verdict {
  const { proxy, table } = caddyState;
  if (!table) return ok("None, so each change reloads Caddy");
  if (!proxy.lookup) return notChecked("The function has not filled it yet");
  const stale = staleHostsIn(caddyState);
  if (stale.length > 0) return fail(`It has closed ${some(stale)}. ${NO_RESYNC}`);
  return ok(proxy.isRecent ? "In use" : "In use, with a connection for each lookup. Caddy 2.11.5 needs none");
}

export async function checkCaddyPods({ kube, home, settings }: Context): Promise<Verdict[]> {
  const { caddyPodSelector, caddyNamespace = home } = settings;
  const service = await kube.get<V1Service>(pathOf(RESOURCES.services, home, CADDY));
  // Through a port-forward there is no selector, but the stock Caddy's is known.
  const selector = caddyPodSelector ? formatSelector(caddyPodSelector) : service && formatLabels(CADDY_LABELS);
  if (!selector) return [notChecked("Caddy is known by its URL alone")];
  const pods = await ownPods(kube, caddyNamespace, selector);
  const isPending = service?.spec?.type === "LoadBalancer" && !service.status?.loadBalancer?.ingress?.length;
  const faults =
    pods.length > 0 ? pods.filter(({ ready }) => !ready).map(({ complaint }) => complaint) : ["Caddy has no Pod"];
  const pending = `Service ${CADDY} has no address from a load balancer yet. Without one, set CADDY_SERVICE_TYPE: NodePort`;
  return [...failEach(faults, "Ready"), ...(isPending ? [warn(pending)] : [])];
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
