import { isDeepStrictEqual } from "node:util";
import { hasStatus, type KubeClient } from "../kube/client.ts";
import { type ClusterAccess, connectToCluster, usualNamespace } from "../kube/connect.ts";
import { PART_OF_SELECTOR } from "../kube/objects.ts";
import { NAME, pathOf, type Resource } from "../kube/resources.ts";
import { isDnsLabel, splitList } from "../model/names.ts";
import { ALL, DEFAULT_NAMESPACE } from "../model/objects.ts";
import { LOCAL, type Settings } from "../settings/definitions.ts";
import { localLayers, parseSettings } from "../settings/load.ts";
import { type Layer, lookUp, SettingsError, variableOf } from "../settings/schema.ts";

/** An installation, as a command sees it. */
export interface Context {
  kube: KubeClient;
  settings: Settings;
  /** The settings without what the command overrides. Absent if nothing is installed, and `unknown` if we cannot tell. */
  installed: Settings | "unknown" | undefined;
  /** The function's namespace. */
  home: string;
}

/** Reaches the cluster, whether or not anything is installed there. */
export async function connectOnly(flags: Layer, context: string | undefined): Promise<Pick<Context, "kube" | "home">> {
  const local = localLayers(flags);
  const home = lookUp(local, "ROUTER_NAMESPACE")?.toLowerCase() ?? DEFAULT_NAMESPACE;
  return { home, kube: await connectToCluster(accessIn(local, context)) };
}

const accessIn = (local: readonly Layer[], context: string | undefined): ClusterAccess => ({
  kubeconfig: lookUp(local, "KUBECONFIG"),
  serviceAccountDir: lookUp(local, "SERVICE_ACCOUNT_DIR") ?? String(LOCAL.serviceAccountDir.fallback),
  context,
});

/** For a user who may not read the installed settings and has no files with them, their own namespace. */
export async function connectAsTenant(
  flags: Layer,
  context: string | undefined,
): Promise<(Pick<Context, "kube" | "home"> & { namespace: string }) | undefined> {
  const local = localLayers(flags);
  const { kube, home } = await connectOnly(flags, context);
  if (lookUp(local.slice(2), "BASE_DOMAIN") || (await readData(kube, "configmaps", home)) !== null) return undefined;
  const [listed] = splitList(lookUp(local, "NAMESPACES")?.toLowerCase() ?? "").filter(isDnsLabel);
  return { kube, home, namespace: listed ?? (await usualNamespace(accessIn(local, context))) };
}

/** The settings that choose which workloads are ours. */
export const SELECTION = ["namespaces", "namespaceSelector", "labelSelector"] as const;

/** How the command differs from the installation in any of these settings, if it does or may. */
export function differenceIn(
  { settings, installed, home }: Context,
  keys: ReadonlyArray<keyof Settings>,
): string | undefined {
  if (installed === "unknown") {
    return `The installed settings cannot be read in namespace ${home}. Name the installation with -n, or get the right to read its ConfigMap`;
  }
  const differing = keys
    .filter((key) => installed && !isDeepStrictEqual(installed[key], settings[key]))
    .map(variableOf);
  return differing.length > 0
    ? `This command differs in ${differing.join(" and ")} from the installation in namespace ${home}`
    : undefined;
}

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
  return { kube, home, installed, settings: { ...settings, routerNamespace: home } };
}

function parseInstalled(layers: readonly Layer[]): Settings | "unknown" {
  try {
    return parseSettings(layers);
  } catch {
    return "unknown";
  }
}

export const core = (plural: string): Resource => ({ group: "", version: "v1", plural });

/** Resolves to `null` if we may not read it. */
async function readData(kube: KubeClient, plural: string, home: string): Promise<Layer | null | undefined> {
  try {
    return (await kube.get<{ data?: Layer }>(pathOf(core(plural), home, NAME)))?.data;
  } catch (error) {
    if (hasStatus(error, 403)) return null;
    throw error;
  }
}

/** Without this, a forgotten or wrong -n would look like a cluster with no installation, where `sync` takes any settings. */
const isInstalledAnywhere = (kube: KubeClient): Promise<boolean> =>
  kube
    .list(pathOf(core("configmaps"), ALL), () => true, { labelSelector: PART_OF_SELECTOR, metadataOnly: true })
    .then(
      ({ items }) => items.length > 0,
      () => false,
    );
