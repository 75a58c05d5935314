import { X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { checkServerIdentity, createSecureContext, type PeerCertificate } from "node:tls";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { Agent, ProxyAgent } from "undici";
import { joinAddress } from "../model/addresses.ts";
import { type Send, sendVia } from "../runtime/http.ts";
import { KUBERNETES_CONNECTIONS, KUBERNETES_TIMEOUT_MS } from "../runtime/limits.ts";
import { now } from "../runtime/time.ts";
import { KubeClient } from "./client.ts";
import type { LoadedConfig } from "./kubeconfig.ts";

/** Idle connections close before a server or load balancer would drop them unannounced. */
const KEEP_ALIVE_MS = 30_000;
const RENEW_AFTER_MS = 1_000;

/** Returns a client with the credentials that KubeConfig finds. It loads them once, and again after a 401. */
export async function connectToCluster(access: ClusterAccess): Promise<KubeClient> {
  const loaded = await loadConfig(access);
  let current: { send: Promise<Send>; since: number } | undefined;
  const connect = (config: Promise<LoadedConfig> | LoadedConfig): NonNullable<typeof current> => {
    const send = Promise.resolve(config).then(authenticatedSend);
    send.catch(() => {
      current = undefined;
    });
    return { send, since: now() };
  };

  return new KubeClient(async (request) => {
    current ??= connect(loaded);
    const used = current;
    const response = await (await used.send)(request);
    if (response.statusCode !== 401) return response;
    // The kubelet has replaced the token, or an exec plugin's credential has expired.
    if (current === used && now() - used.since < RENEW_AFTER_MS) return response;
    await response.body.text();
    if (!current || current === used) current = connect(loadConfig(access));
    return (await current.send)(request);
  });
}

async function authenticatedSend({ config, impersonation }: LoadedConfig): Promise<Send> {
  const options: RequestOptions = { headers: {} };
  await config.applyToHTTPSOptions(options);
  const { ca, cert, key, servername, rejectUnauthorized, auth } = options;
  const { server = "", proxyUrl } = config.getCurrentCluster() ?? {};
  const credentials = {
    ...Object.fromEntries(Object.entries(options.headers ?? {}).map(([name, value]) => [name, String(value).trim()])),
    ...(auth && { authorization: `Basic ${Buffer.from(auth).toString("base64")}` }),
    ...impersonation,
  };
  const tls = {
    secureContext: createSecureContext({ ca, cert, key }),
    servername,
    rejectUnauthorized: rejectUnauthorized ?? true,
    checkServerIdentity: checkIdentity,
    timeout: KUBERNETES_TIMEOUT_MS,
  };
  const sendOver = (connections: number | null): Send => {
    const pool = { connections, keepAliveTimeout: KEEP_ALIVE_MS };
    const agent = proxyUrl
      ? new ProxyAgent({ ...pool, uri: proxyUrl, requestTls: tls })
      : new Agent({ ...pool, connect: tls });
    return sendVia(agent, server);
  };
  // A watch keeps its connection, so watches must not use up those of the calls.
  const [call, watch] = [sendOver(KUBERNETES_CONNECTIONS), sendOver(null)];
  return (request) =>
    (request.path.includes("?watch=") ? watch : call)({ ...request, headers: { ...request.headers, ...credentials } });
}

/** Node 24.18 cannot match a certificate against an IPv6 address (nodejs/node#64144). */
function checkIdentity(host: string, certificate: PeerCertificate): Error | undefined {
  if (isIP(host) && new X509Certificate(certificate.raw).checkIP(host)) return undefined;
  return checkServerIdentity(host, certificate);
}

export interface ClusterAccess {
  kubeconfig: string | undefined;
  serviceAccountDir: string;
  context?: string;
}

/** The namespace that kubectl would use. */
export async function usualNamespace(access: ClusterAccess): Promise<string> {
  const { config } = await loadConfig(access);
  return config.getContextObject(config.getCurrentContext())?.namespace ?? "default";
}

/** The kubeconfig that is named, else the Pod's service account, else ~/.kube/config. */
async function loadConfig({ kubeconfig, serviceAccountDir, context }: ClusterAccess): Promise<LoadedConfig> {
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
