import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "./http.ts";
import { Kube } from "./kube.ts";
import type { Block } from "./network.ts";
import { type Process, start } from "./processes.ts";
import { program } from "./programs.ts";
import { until } from "./waiting.ts";

const flags = (values: object) => Object.entries(values).map(([name, value]) => `--${name}=${value}`);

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

/** Go trades memory for CPU, which the control plane shares with what is being tested. */
const LESS_COLLECTING = { GOGC: "400", GOMEMLIMIT: "4GiB" };

/** Real etcd, kube-apiserver with RBAC, and kube-controller-manager, on loopback. */
export async function startControlPlane(folder: string, block: Block, controllerQps: number) {
  const file = (name: string) => join(folder, name);
  const [client, peer] = [`http://127.0.0.1:${await block.freePort()}`, `http://127.0.0.1:${await block.freePort()}`];
  const port = await block.freePort();
  const url = `https://127.0.0.1:${port}`;
  const token = randomUUID();
  writeFileSync(file("tokens.csv"), `${token},admin,admin,system:masters\n`);
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  writeFileSync(file("accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));

  const etcd = start(
    program("etcd"),
    flags({
      "data-dir": file("etcd"),
      "listen-client-urls": client,
      "advertise-client-urls": client,
      "listen-peer-urls": peer,
      "initial-advertise-peer-urls": peer,
      "initial-cluster": `default=${peer}`,
      "unsafe-no-fsync": true,
    }),
  );
  const caFile = file("certs/apiserver.crt");
  const startApiServer = async () => {
    const started = start(
      program("kube-apiserver"),
      flags({
        "etcd-servers": client,
        "cert-dir": file("certs"),
        "secure-port": port,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": `${block.prefix}.255.0/24`,
        "token-auth-file": file("tokens.csv"),
        "authorization-mode": "RBAC",
        "service-account-issuer": url,
        "service-account-key-file": file("accounts.key"),
        "service-account-signing-key-file": file("accounts.key"),
      }),
      { env: LESS_COLLECTING },
    );
    const headers = { authorization: `Bearer ${token}` };
    const isReady = async () => (await call(`${url}/readyz`, { ca: readFileSync(caFile), headers })).status === 200;
    await until(async () => !started.running() || isReady(), { timeoutMs: 120_000, everyMs: 100 });
    if (!started.running()) throw new Error(`kube-apiserver stopped:\n${started.lines.slice(-10).join("\n")}`);
    return started;
  };
  let apiServer = await startApiServer();

  const kubeconfig = writeKubeconfig(file("kubeconfig"), url, caFile, token);
  const controllers: Process = start(
    program("kube-controller-manager"),
    flags({
      kubeconfig,
      "secure-port": 0,
      "leader-elect": false,
      controllers: "deployment,replicaset,disruption,garbagecollector,namespace,serviceaccount",
      "kube-api-qps": controllerQps,
      "kube-api-burst": controllerQps,
    }),
    { env: LESS_COLLECTING },
  );
  const kube = new Kube(url, readFileSync(caFile, "utf8"), token);
  return {
    kube,
    kubeconfig,
    caFile,
    port,
    tls: { cert: kube.ca, key: readFileSync(file("certs/apiserver.key")) },
    stopControllers: () => controllers.stop(),
    async restartApiServer(whileDown = async (): Promise<unknown> => undefined) {
      await apiServer.stop();
      try {
        await whileDown();
      } finally {
        apiServer = await startApiServer();
      }
    },
    async stop() {
      await Promise.all([controllers.stop(), apiServer.stop(), etcd.stop()]);
      kube.close();
    },
  };
}
