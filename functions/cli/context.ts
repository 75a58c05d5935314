import { DEFAULT_NAMESPACE } from "../../eventing/generator/options.ts";
import { AdminApi, Unreachable } from "../caddy/admin.ts";
import { Caddy, type Snapshot } from "../caddy/caddy.ts";
import { hasStatus, KubeApi, pathOf } from "../cluster/api.ts";
import { connectToCluster } from "../cluster/credentials.ts";
import { NAME } from "../cluster/lease.ts";
import { type Endpoint, findReplicas, noReplicas } from "../cluster/replicas.ts";
import { messageOf } from "../runtime/errors.ts";
import { sender } from "../runtime/http.ts";
import { LOCAL, type Settings } from "../settings/definitions.ts";
import { localLayers, parseSettings } from "../settings/load.ts";
import { type Layer, lookUp, SettingsError } from "../settings/schema.ts";

/** An installation, as a command sees it. */
export interface Context {
  api: KubeApi;
  settings: Settings;
  /** The function's namespace. */
  home: string;
}

/** What is set here overrides what is installed in the cluster. */
export async function connect(flags: Layer, context: string | undefined): Promise<Context> {
  const local = localLayers(flags);
  const home = lookUp(local, "ROUTER_NAMESPACE")?.toLowerCase() ?? DEFAULT_NAMESPACE;
  const serviceAccountDir = lookUp(local, "SERVICE_ACCOUNT_DIR") ?? String(LOCAL.serviceAccountDir.fallback);
  const api = new KubeApi(
    await connectToCluster({ kubeconfig: lookUp(local, "KUBECONFIG"), serviceAccountDir, context }),
  );

  const [installed, secret] = await Promise.all([readData(api, "configmaps", home), readData(api, "secrets", home)]);
  if (!installed && !lookUp(local, "BASE_DOMAIN")) {
    throw new SettingsError([
      `There is no readable ConfigMap ${NAME} in namespace ${home}. Name its namespace with -n, or give --base-domain and --namespaces`,
    ]);
  }
  const token = Buffer.from(secret?.CADDY_ADMIN_TOKEN ?? "", "base64").toString();
  return { api, home, settings: parseSettings([...local, installed ?? {}, { CADDY_ADMIN_TOKEN: token }]) };
}

async function readData(api: KubeApi, plural: string, home: string): Promise<Layer | undefined> {
  try {
    return (await api.get<{ data?: Layer }>(pathOf({ group: "", version: "v1", plural }, home, NAME)))?.data;
  } catch (error) {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
}

/** One replica, with either what it holds or why that could not be read. */
export interface Look extends Endpoint {
  caddy: Caddy;
  snapshot?: Snapshot;
  error?: string;
  cause?: unknown;
}

export async function lookAtCaddy({ api, settings }: Context): Promise<{ looks: Look[]; errors: string[] }> {
  const endpoints = await findReplicas(api, settings).catch(messageOf);
  if (typeof endpoints === "string") return { looks: [], errors: [endpoints] };
  const looks = await Promise.all(
    endpoints.map(async (endpoint): Promise<Look> => {
      const caddy = new Caddy(new AdminApi(endpoint.url, settings.caddyAdminToken, sender(endpoint.url)), settings);
      return caddy.read().then(
        (snapshot) => ({ ...endpoint, caddy, snapshot }),
        (cause) => ({
          ...endpoint,
          caddy,
          cause,
          error: messageOf(cause) + portForwardAdvice(cause, endpoint, settings),
        }),
      );
    }),
  );
  return { looks, errors: looks.length > 0 ? looks.flatMap(({ error }) => error ?? []) : [noReplicas(settings)] };
}

function portForwardAdvice(error: unknown, { name, url }: Endpoint, settings: Settings): string {
  if (!(error instanceof Unreachable)) return "";
  const { hostname, port } = new URL(url);
  const [, service, namespace] = /^([^.]+)\.([^.]+)(\.svc(\..*)?)?$/.exec(hostname) ?? [];
  const target = settings.caddyPodSelector
    ? `-n ${settings.caddyNamespace} port-forward pod/${name}`
    : `-n ${namespace ?? "<namespace>"} port-forward ${service ? `service/${service}` : "pod/<caddy>"}`;
  return `\nFrom outside the cluster, run\n  kubectl ${target} 2019:${port || 80}\nand add --caddy-admin-url http://localhost:2019`;
}
