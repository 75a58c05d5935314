import { existsSync, readFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { joinAddress } from "../plan/addresses.ts";
import { POOL, type Send, sender } from "../runtime/http.ts";

export interface Credentials {
  kubeconfig: string | undefined;
  serviceAccountDir: string;
  context?: string;
}

/** An authenticated way to the API server. client-node is large, so it is loaded only for a kubeconfig. */
export async function connectToCluster({ kubeconfig, serviceAccountDir, context }: Credentials): Promise<Send> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  const tokenFile = join(serviceAccountDir, "token");
  if (kubeconfig || context || !host || !existsSync(tokenFile)) {
    const { fromKubeconfig } = await import("./kubeconfig.ts");
    return fromKubeconfig(kubeconfig, context);
  }
  const agent = new https.Agent({
    ...POOL,
    secureContext: createSecureContext({ ca: readFileSync(join(serviceAccountDir, "ca.crt")) }),
  });
  const send = sender(`https://${joinAddress(host, Number(port ?? 443))}`, agent);
  // The kubelet replaces the token while we run.
  return async (request) =>
    send({
      ...request,
      headers: { ...request.headers, authorization: `Bearer ${readFileSync(tokenFile, "utf8").trim()}` },
    });
}
