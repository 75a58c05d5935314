import { isDeepStrictEqual } from "node:util";
import { AdminApi, Unreachable } from "../caddy/api.ts";
import { Caddy, type CaddyState } from "../caddy/caddy.ts";
import { CaddyPods, type Endpoint } from "../kube/caddy-pods.ts";
import { hasStatus, type KubeClient } from "../kube/client.ts";
import { connectToCluster } from "../kube/connect.ts";
import { PART_OF_SELECTOR } from "../kube/objects.ts";
import { NAME, pathOf, type Resource } from "../kube/resources.ts";
import { ALL, DEFAULT_NAMESPACE, type Rules } from "../model/objects.ts";
import { messageOf } from "../runtime/errors.ts";
import { LOCAL, type Settings } from "../settings/definitions.ts";
import { localLayers, parseSettings } from "../settings/load.ts";
import { type Layer, lookUp, SettingsError } from "../settings/schema.ts";

/** An installation, as a command sees it. */
export interface Context {
  kube: KubeClient;
  settings: Settings & Pick<Rules, "partial">;
  /** The settings without what the command overrides. Absent if nothing is installed. */
  installed: Settings | "unknown" | undefined;
  /** The function's namespace. */
  home: string;
}

/** Reaches the cluster, whether or not anything is installed there. */
export async function connectOnly(flags: Layer, context: string | undefined): Promise<Pick<Context, "kube" | "home">> {
  const local = localLayers(flags);
  const home = lookUp(local, "ROUTER_NAMESPACE")?.toLowerCase() ?? DEFAULT_NAMESPACE;
  const serviceAccountDir = lookUp(local, "SERVICE_ACCOUNT_DIR") ?? String(LOCAL.serviceAccountDir.fallback);
  return {
    home,
    kube: await connectToCluster({ kubeconfig: lookUp(local, "KUBECONFIG"), serviceAccountDir, context }),
  };
}

const SELECTION = ["namespaces", "namespaceSelector", "labelSelector"] as const;

/** Whether the command may have other values for these than the installation has. */
export const overrides = (
  { settings, installed }: Pick<Context, "settings" | "installed">,
  keys: ReadonlyArray<keyof Settings>,
): boolean =>
  installed === "unknown" || keys.some((key) => installed && !isDeepStrictEqual(installed[key], settings[key]));

/** What is set here overrides what is installed in the cluster. */
export async function connect(flags: Layer, context: string | undefined): Promise<Context> {
  const local = localLayers(flags);
  const { kube, home } = await connectOnly(flags, context);
  const [configMap, secret] = await Promise.all([readData(kube, "configmaps", home), readData(kube, "secrets", home)]);
  if (!configMap && !lookUp(local, "BASE_DOMAIN")) {
    throw new SettingsError([
      `There is no readable ConfigMap ${NAME} in namespace ${home}. Name its namespace with -n, or give --base-domain and --namespaces`,
    ]);
  }
  const token = Buffer.from(secret?.CADDY_ADMIN_TOKEN ?? "", "base64").toString();
  const settings = parseSettings([...local, configMap ?? {}, { CADDY_ADMIN_TOKEN: token }], true);

  // In the function's own Pod, the ConfigMap arrives as files.
  const [, , ...files] = local;
  const layers = configMap ? [configMap] : files;
  const mayBeHidden = async (): Promise<boolean> => configMap === null || isInstalledAnywhere(kube);
  const installed = lookUp(layers, "BASE_DOMAIN")
    ? parseInstalled(layers)
    : (await mayBeHidden())
      ? "unknown"
      : undefined;
  return {
    kube,
    home,
    installed,
    settings: { ...settings, routerNamespace: home, partial: overrides({ settings, installed }, SELECTION) },
  };
}

function parseInstalled(layers: readonly Layer[]): Settings | "unknown" {
  try {
    return parseSettings(layers);
  } catch {
    return "unknown";
  }
}

const core = (plural: string): Resource => ({ group: "", version: "v1", plural });

/** Resolves to `null` if we may not read it. */
async function readData(kube: KubeClient, plural: string, home: string): Promise<Layer | null | undefined> {
  try {
    return (await kube.get<{ data?: Layer }>(pathOf(core(plural), home, NAME)))?.data;
  } catch (error) {
    if (hasStatus(error, 403)) return null;
    throw error;
  }
}

/** A forgotten or a wrong -n must not pass for a cluster without an installation. */
const isInstalledAnywhere = (kube: KubeClient): Promise<boolean> =>
  kube
    .list(pathOf(core("configmaps"), ALL), () => true, { labelSelector: PART_OF_SELECTOR, metadataOnly: true })
    .then(
      ({ items }) => items.length > 0,
      () => false,
    );

/** One replica, with either what it holds or why that could not be read. */
export interface ReplicaView extends Endpoint {
  caddy: Caddy;
  caddyState?: CaddyState;
  error?: string;
  cause?: unknown;
}

export async function lookAtCaddy({ kube, settings }: Context): Promise<{ looks: ReplicaView[]; errors: string[] }> {
  const endpoints = await new CaddyPods(settings, { kube, onChange: () => {} }).endpoints().catch(messageOf);
  if (typeof endpoints === "string") return { looks: [], errors: [endpoints] };
  const looks = await Promise.all(
    endpoints.map(async (endpoint): Promise<ReplicaView> => {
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
