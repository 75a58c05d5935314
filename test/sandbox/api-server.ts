import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "./http.ts";
import { CRDS, Kube } from "./kube.ts";
import { reserveBlock } from "./network.ts";
import { flags, LESS_COLLECTING, type Process, start, temporaryFolder } from "./processes.ts";
import { program } from "./programs.ts";
import { knativeCrds } from "./stand-ins/knative-crds.ts";
import { until } from "./waiting.ts";

/** An API server that has Knative's CRDs and nothing of ours, for one sandbox at a time. */
export interface ApiServer {
  access: { port: number; token: string; caFile: string; keyFile: string };
  /** Kills kube-apiserver, and leaves etcd running. */
  halt(): Promise<unknown>;
  resume(): Promise<unknown>;
  release(): Promise<unknown>;
}

export const adminOf = ({ port, token, caFile }: ApiServer["access"]) =>
  new Kube(`https://127.0.0.1:${port}`, readFileSync(caFile, "utf8"), token);

/** Real etcd and kube-apiserver with RBAC, on loopback. */
export async function startApiServer(): Promise<ApiServer & { etcdUrl: string }> {
  const [folder, block] = [temporaryFolder(), await reserveBlock()];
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
  let server: Process;
  const resume = async () => {
    server = start(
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
    await until(async () => !server.running() || isReady(), { timeoutMs: 120_000, everyMs: 100 });
    if (!server.running()) throw new Error(`kube-apiserver stopped:\n${server.lines.slice(-10).join("\n")}`);
  };
  await resume();

  const access = { port, token, caFile, keyFile: file("certs/apiserver.key") };
  const kube = adminOf(access);
  for (const crd of knativeCrds()) await kube.send("POST", CRDS, crd);
  await skipCrdDelay(kube);
  await until(() => kube.get("Service", "default", "kubernetes"));
  kube.close();
  return {
    access,
    etcdUrl: client,
    halt: () => server.stop(),
    resume,
    release: () => Promise.all([server.stop(), etcd.stop()]).then(block.release),
  };
}

/**
 * Waits until each CRD is established, and backdates that. For the first five seconds of a CRD, the API server
 * delays every create by two seconds, so that other API servers can catch up. The sandbox has no others.
 */
export function skipCrdDelay(kube: Kube) {
  const lastTransitionTime = "2020-01-01T00:00:00Z";
  return until(async () => {
    for (const { metadata, status } of (await kube.send("GET", CRDS)).items) {
      const established = status.conditions?.find(({ type }) => type === "Established");
      if (established?.status !== "True") throw new Error(`${metadata.name} is not established`);
      if (established.lastTransitionTime === lastTransitionTime) continue;
      established.lastTransitionTime = lastTransitionTime;
      await kube.send("PATCH", `${CRDS}/${metadata.name}/status`, { status: { conditions: status.conditions } });
    }
  });
}
