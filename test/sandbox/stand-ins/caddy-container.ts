import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { CaddyProcess } from "../caddy.ts";
import { call } from "../http.ts";
import { mustRun } from "../processes.ts";
import { caddyRelease, STOCK_CADDY } from "../programs.ts";
import { until } from "../waiting.ts";
import type { Volumes } from "./volumes.ts";

export const isCaddy = (pod) => pod.spec.containers[0].command?.[0] === "caddy";

/**
 * Part of the kubelet stand-in: real Caddy on the Pod's own Caddyfile, with only addresses and paths changed. An image
 * with a short name, such as `caddy:2.11.2`, runs that very version.
 */
export async function caddyFor(pod, address: string, adminPort: number, volumes: Volumes, functionUrl: string) {
  const [{ volumeMounts, command, image }] = pod.spec.containers;
  const mounts = volumeMounts.flatMap(({ name, mountPath }) => {
    const { configMap, secret } = pod.spec.volumes.find((volume) => volume.name === name);
    const source = (configMap && ["ConfigMap", configMap.name]) ?? (secret && ["Secret", secret.secretName]);
    return source ? [[`${mountPath}/`, `${volumes(source[0], pod.metadata.namespace, source[1])}/`]] : [];
  });
  await until(() => mounts.every(([, folder]) => existsSync(folder)));
  const relocate = (text: string) => mounts.reduce((result, [from, to]) => result.replaceAll(from, to), text);

  const caddyfile = relocate(readFileSync(relocate(command.at(-1)), "utf8"))
    .replaceAll("localhost:2019", `127.0.0.1:${adminPort}`)
    // In place of cluster DNS.
    .replace(/caddy-router\.[\w-]+\.svc(:80)?/g, new URL(functionUrl).host)
    .replaceAll("servers :", `servers ${address}:`)
    .replace("{\n", `{\n\tdefault_bind ${address}\n`);
  const url = caddyfile.includes("https_port") ? `https://${address}:8443` : `http://${address}:8080`;
  const caddy = new CaddyProcess(caddyfile, `http://127.0.0.1:${adminPort}`, url);
  const [, version = STOCK_CADDY] = /^caddy:(.+)/.exec(image) ?? [];
  if (version !== STOCK_CADDY) caddy.program = caddyRelease(version);
  return caddy;
}

/** Runs the Pod's probe until the signal. Only a readiness probe has an effect. */
export async function probeReadiness(
  pod,
  address: string,
  signal: AbortSignal,
  report: (ready: boolean) => Promise<unknown>,
) {
  const [{ readinessProbe, livenessProbe }] = pod.spec.containers;
  const { httpGet, periodSeconds, timeoutSeconds, failureThreshold } = readinessProbe ?? livenessProbe ?? {};
  if (!readinessProbe) await report(true);
  if (!httpGet) return;
  const url = `${httpGet.scheme.toLowerCase()}://${address}:${httpGet.port}${httpGet.path}`;
  const headers = Object.fromEntries(httpGet.httpHeaders.map(({ name, value }) => [name, value]));
  // Like the kubelet, it names no server and verifies no certificate.
  const options = { headers, servername: "", rejectUnauthorized: false, timeout: timeoutSeconds * 1000 };
  for (let failures = 0; !signal.aborted; await sleep(periodSeconds * 1000, undefined, { ref: false })) {
    const passed = await call(url, options).then(
      ({ status }) => status < 400,
      () => false,
    );
    failures = passed ? 0 : failures + 1;
    if (passed || failures >= failureThreshold) await report(passed);
  }
}

/** Runs the Pod's preStop hook, sends SIGTERM, and waits for the end or for the grace period. */
export async function terminate({ spec }, caddy: CaddyProcess) {
  const [command, ...args] = spec.containers[0].lifecycle.preStop.exec.command;
  const gently = mustRun(command, args).then(() => caddy.process.stop("SIGTERM"));
  await Promise.race([gently, sleep(spec.terminationGracePeriodSeconds * 1000, undefined, { ref: false })]);
}
