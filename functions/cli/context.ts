import { DEFAULT_NAMESPACE } from "../../eventing/generator/options.ts";
import { AdminApi, Unreachable } from "../caddy/admin/api.ts";
import { Caddy, type CaddyState } from "../caddy/admin/caddy.ts";
import { CaddyPods, type Endpoint } from "../kube/caddy-pods.ts";
import { hasStatus, type KubeClient } from "../kube/client.ts";
import { connectToCluster } from "../kube/connect.ts";
import { NAME, pathOf } from "../kube/resources.ts";
import { messageOf } from "../runtime/errors.ts";
import { LOCAL, type Settings } from "../settings/definitions.ts";
import { localLayers, parseSettings } from "../settings/load.ts";
import { type Layer, lookUp, SettingsError } from "../settings/schema.ts";

/** An installation, as a command sees it. */
export interface Context {
  kube: KubeClient;
  settings: Settings;
  /** The function's namespace. */
  home: string;
}

/** Reaches the cluster, whether or not anything is installed there. */
export async function connectOnly(flags: Layer, context: string | undefined): Promise<Omit<Context, "settings">> {
  const local = localLayers(flags);
  const home = lookUp(local, "ROUTER_NAMESPACE")?.toLowerCase() ?? DEFAULT_NAMESPACE;
  const serviceAccountDir = lookUp(local, "SERVICE_ACCOUNT_DIR") ?? String(LOCAL.serviceAccountDir.fallback);
  return {
    home,
    kube: await connectToCluster({ kubeconfig: lookUp(local, "KUBECONFIG"), serviceAccountDir, context }),
  };
}

/** What is set here overrides what is installed in the cluster. */
export async function connect(flags: Layer, context: string | undefined): Promise<Context> {
  const local = localLayers(flags);
  const { kube, home } = await connectOnly(flags, context);
  const [installed, secret] = await Promise.all([readData(kube, "configmaps", home), readData(kube, "secrets", home)]);
  if (!installed && !lookUp(local, "BASE_DOMAIN")) {
    throw new SettingsError([
      `There is no readable ConfigMap ${NAME} in namespace ${home}. Name its namespace with -n, or give --base-domain and --namespaces`,
    ]);
  }
  const token = Buffer.from(secret?.CADDY_ADMIN_TOKEN ?? "", "base64").toString();
  return { kube, home, settings: parseSettings([...local, installed ?? {}, { CADDY_ADMIN_TOKEN: token }]) };
}

async function readData(kube: KubeClient, plural: string, home: string): Promise<Layer | undefined> {
  try {
    return (await kube.get<{ data?: Layer }>(pathOf({ group: "", version: "v1", plural }, home, NAME)))?.data;
  } catch (error) {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
}

/** One replica, with either what it holds or why that could not be read. */
export interface Look extends Endpoint {
  caddy: Caddy;
  caddyState?: CaddyState;
  error?: string;
  cause?: unknown;
}

export async function lookAtCaddy({ kube, settings }: Context): Promise<{ looks: Look[]; errors: string[] }> {
  const endpoints = await new CaddyPods(settings, { kube, onChange: () => {} }).endpoints().catch(messageOf);
  if (typeof endpoints === "string") return { looks: [], errors: [endpoints] };
  const looks = await Promise.all(
    endpoints.map(async (endpoint): Promise<Look> => {
      const caddy = new Caddy(new AdminApi(endpoint.url, { token: settings.caddyAdminToken }), settings);
      return caddy.read().then(
        (caddyState) => ({ ...endpoint, caddy, caddyState }),
        (cause) => ({
          ...endpoint,
          caddy,
          cause,
          error: messageOf(cause) + portForwardAdvice(cause, endpoint, settings),
        }),
      );
    }),
  );
  return { looks, errors: looks.flatMap(({ error }) => error ?? []) };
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
