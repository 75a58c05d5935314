import { existsSync } from "node:fs";
import type { Agent } from "node:http";
import type { RequestOptions } from "node:https";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { messageOf } from "../runtime/errors.ts";
import { POOL, type Send, sender } from "../runtime/http.ts";

export function fromKubeconfig(paths: string | undefined, context: string | undefined): Send {
  const wanted = paths ?? join(homedir(), ".kube", "config");
  const config = load(wanted);
  if (context) config.setCurrentContext(context);
  const server = config.getCurrentCluster()?.server.replace(/\/+$/, "");
  if (!server) throw new Error(`KUBECONFIG: ${wanted} has no cluster for context "${config.getCurrentContext()}"`);

  let pooled: { certificate: string; send: Send } | undefined;
  return async (request) => {
    // Asked on each call, because an exec plugin's token or certificate expires.
    const options: RequestOptions = { headers: {} };
    await config.applyToHTTPSOptions(options);
    if (pooled?.certificate !== String(options.cert)) {
      const agent = Object.assign(options.agent as Agent, { keepAlive: true, maxSockets: POOL.maxSockets });
      pooled = { certificate: String(options.cert), send: sender(server, agent) };
    }
    const headers = Object.entries(options.headers ?? {}).map(([name, value]) => [name.toLowerCase(), String(value)]);
    return pooled.send({ ...request, headers: { ...request.headers, ...Object.fromEntries(headers) } });
  };
}

/** As in kubectl, the first file to define a name wins, and a missing file is passed over. */
function load(paths: string): KubeConfig {
  const files = paths
    .split(delimiter)
    .filter((path) => existsSync(path))
    .map(loadFile);
  if (files.length === 0) throw new Error(`KUBECONFIG: ${paths} does not exist, and there is no service account token`);
  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: files.flatMap(({ clusters }) => clusters),
    users: files.flatMap(({ users }) => users),
    contexts: files.flatMap(({ contexts }) => contexts),
    currentContext: files.find(({ currentContext }) => currentContext)?.currentContext ?? "",
  });
  return config;
}

function loadFile(path: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(path);
  } catch (error) {
    // The lines after the first quote the file, which holds credentials.
    throw new Error(`KUBECONFIG: ${path} cannot be read: ${messageOf(error).split("\n")[0]}`);
  }
  return config;
}
