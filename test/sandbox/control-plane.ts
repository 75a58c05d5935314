import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { adminOf, startApiServer } from "./api-server.ts";
import { leaseApiServer } from "./pool.ts";
import { flags, LESS_COLLECTING, start } from "./processes.ts";
import { program } from "./programs.ts";

export function writeKubeconfig(path: string, server: string, caFile: string, token: string) {
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "sandbox", cluster: { server, "certificate-authority": caFile } }],
    users: [{ name: "sandbox", user: { token } }],
    contexts: [{ name: "sandbox", context: { cluster: "sandbox", user: "sandbox" } }],
    "current-context": "sandbox",
  };
  writeFileSync(path, JSON.stringify(config));
  return path;
}

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;

/**
 * An API server, from the test run's pool if there is one, and a real kube-controller-manager. The controllers start
 * quickly and are never shared, so that nothing in their queues can reach the next sandbox.
 */
export async function startControlPlane(folder: string, controllerQps: number) {
  const apiServer = await (leaseApiServer() ?? startApiServer());
  const { port, token, caFile, keyFile } = apiServer.access;
  const kube = adminOf(apiServer.access);
  const kubeconfig = writeKubeconfig(join(folder, "kubeconfig"), kube.url, caFile, token);
  const startControllers = () =>
    start(
      program("kube-controller-manager"),
      flags({
        kubeconfig,
        "secure-port": 0,
        "leader-elect": false,
        controllers: "deployment,replicaset,statefulset,disruption,garbagecollector,namespace,serviceaccount",
        "kube-api-qps": controllerQps,
        "kube-api-burst": controllerQps,
      }),
      { env: LESS_COLLECTING },
    );
  let controllers = startControllers();
  return {
    kube,
    kubeconfig,
    caFile,
    port,
    tls: { cert: kube.ca, key: readFileSync(keyFile) },
    stopControllers: () => controllers.stop(),
    async restartApiServer(whileDown = async (): Promise<unknown> => undefined) {
      await apiServer.halt();
      try {
        await whileDown();
      } finally {
        await apiServer.resume();
        // The controllers' watches have backed off by now, and could take a minute to try again.
        if (controllers.running()) {
          await controllers.stop();
          controllers = startControllers();
        }
      }
    },
    async stop() {
      await controllers.stop();
      kube.close();
      await apiServer.release();
    },
  };
}
