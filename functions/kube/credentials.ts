import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { joinAddress } from "../plan/addresses.ts";
import type { LoadedConfig } from "./kubeconfig.ts";

export interface ClusterAccess {
  kubeconfig: string | undefined;
  serviceAccountDir: string;
  context?: string;
}

/** The kubeconfig that is named, else the Pod's service account, else ~/.kube/config. */
export async function loadConfig({ kubeconfig, serviceAccountDir, context }: ClusterAccess): Promise<LoadedConfig> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const tokenFile = join(serviceAccountDir, "token");
  if (kubeconfig || context || !host || !existsSync(tokenFile)) {
    const { loadFiles } = await import("./kubeconfig.ts");
    return loadFiles(kubeconfig ?? join(homedir(), ".kube", "config"), context);
  }
  const config = new KubeConfig();
  const server = `https://${joinAddress(host, Number(port))}`;
  config.loadFromClusterAndUser(
    { name: "in-cluster", server, caFile: join(serviceAccountDir, "ca.crt"), skipTLSVerify: false },
    { name: "service-account", authProvider: { config: { tokenFile } } },
  );
  return { config, impersonation: {} };
}
