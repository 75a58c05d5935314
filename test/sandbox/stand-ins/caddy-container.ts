import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { CaddyProcess } from "../caddy.ts";
import { call } from "../http.ts";
import { mustRun, temporaryFolder } from "../processes.ts";
import { releaseOf, STOCK_CADDY } from "../programs.ts";
import { until } from "../waiting.ts";
import type { Volumes } from "./volumes.ts";

export const isCaddy = (pod) => pod.spec.containers[0].command?.[0] === "caddy";

/**
 * Part of the kubelet stand-in: real Caddy for each container, on the Pod's own Caddyfiles, with only addresses and paths
 * changed. An image with a short name, such as `caddy:2.11.2`, runs that very version.
 */
export async function caddyFor(pod, address: string, adminPort: number, volumes: Volumes, functionUrl: string) {
  const folders = new Map<string, string>(
    pod.spec.volumes.map(({ name, configMap, secret }) => {
      const source = (configMap && ["ConfigMap", configMap.name]) ?? (secret && ["Secret", secret.secretName]);
      return [name, source ? volumes(source[0], pod.metadata.namespace, source[1]) : temporaryFolder()];
    }),
  );
  await until(() => [...folders.values()].every((folder) => existsSync(folder)));

  const claim = pod.spec.volumes.find((volume) => volume.persistentVolumeClaim)?.persistentVolumeClaim;

  const processFor = async ({ volumeMounts, command, image, env = [] }) => {
    const relocate = (text: string) =>
      volumeMounts
        .filter(({ mountPath }) => /^\/(etc|run)\//.test(mountPath))
        .reduce((result, { name, mountPath }) => result.replaceAll(`${mountPath}/`, `${folders.get(name)}/`), text);
    const caddyfile = relocate(await until(() => readFileSync(relocate(command.at(-1)), "utf8")))
      // Each Pod has a loopback of its own.
      .replace(/(?<=bind |ask http:\/\/)127\.0\.0\.1/g, address)
      .replaceAll("localhost:2019", `127.0.0.1:${adminPort}`)
      // In place of cluster DNS.
      .replace(/caddy-router\.[\w-]+\.svc(:80)?/g, new URL(functionUrl).host)
      .replaceAll("servers :", `servers ${address}:`)
      .replace("{\n", `{\n\tdefault_bind ${address}\n`);
    const [, socket] = /admin unix\/(\S+)/.exec(caddyfile) ?? [];
    const url = caddyfile.includes("https_port") ? `https://${address}:8443` : `http://${address}:8080`;
    const variables = Object.fromEntries(env.map(({ name, value }) => [name, relocate(value)]));
    if (claim) variables.XDG_DATA_HOME = volumes("PersistentVolumeClaim", pod.metadata.namespace, claim.claimName);
    const caddy = new CaddyProcess(caddyfile, socket ?? `http://127.0.0.1:${adminPort}`, url, variables);
    const [, version = STOCK_CADDY] = /^caddy:(.+)/.exec(image) ?? [];
    if (version !== STOCK_CADDY) caddy.program = releaseOf("caddy", version);
    return caddy;
  };
  const [sidecar] = pod.spec.initContainers ?? [];
  return Object.assign(await processFor(pod.spec.containers[0]), { table: sidecar && (await processFor(sidecar)) });
}

/** Like the kubelet, it names no server and verifies no certificate. */
export function passes({ httpGet: { scheme, port, path, httpHeaders = [] }, timeoutSeconds }, address: string) {
  const headers = Object.fromEntries(httpHeaders.map(({ name, value }) => [name, value]));
  const options = { headers, servername: "", rejectUnauthorized: false, timeout: timeoutSeconds * 1000 };
  return call(`${scheme.toLowerCase()}://${address}:${port}${path}`, options).then(
    ({ status }) => status < 400,
    () => false,
  );
}

/** Runs a probe until the signal, and reports each pass and each failure from the threshold on. */
async function probe(spec, address: string, signal: AbortSignal, report: (passed: boolean) => Promise<unknown>) {
  for (let failures = 0; !signal.aborted; await sleep(spec.periodSeconds * 1000, undefined, { ref: false })) {
    const passed = await passes(spec, address);
    failures = passed ? 0 : failures + 1;
    if (!signal.aborted && (passed || failures >= spec.failureThreshold)) await report(passed);
  }
}

/** What a test may change about the way in which sidecars are run. */
export interface SidecarControls {
  restartsSidecars: boolean;
  sidecarsListenAfter: Promise<unknown> | undefined;
}

/** Starts the sidecar again if it has ended, or if it fails its liveness probe after the probe's initial delay. */
async function keepAlive(sidecar, table: CaddyProcess, address: string, signal: AbortSignal, kubelet: SidecarControls) {
  const { livenessProbe } = sidecar;
  let startedAt = Date.now();
  await probe(livenessProbe, address, signal, async (passed) => {
    const isSpared = table.process.running() && Date.now() - startedAt < livenessProbe.initialDelaySeconds * 1000;
    if (passed || isSpared || !kubelet.restartsSidecars) return;
    await table.stop();
    if (!signal.aborted) await table.start();
    startedAt = Date.now();
  });
}

/** Starts the proxy and its sidecar, if it has one. The proxy waits for the sidecar only if that has a startup probe. */
export async function startCaddy(
  { spec },
  caddy: CaddyProcess,
  address: string,
  signal: AbortSignal,
  kubelet: SidecarControls,
) {
  const [sidecar] = spec.initContainers ?? [];
  if (!sidecar) return caddy.start();
  const delay = kubelet.sidecarsListenAfter;
  const listening = Promise.resolve(delay).then(() => (signal.aborted ? undefined : caddy.table.start()));
  listening.then(() => keepAlive(sidecar, caddy.table, address, signal, kubelet)).catch(() => {});
  if (sidecar.startupProbe) await until(() => passes(sidecar.startupProbe, address));
  await Promise.all([caddy.start(), delay ? undefined : listening]);
  return caddy;
}

/** Runs the proxy's probe until the signal. Only a readiness probe has an effect. */
export async function probeReadiness(
  pod,
  address: string,
  signal: AbortSignal,
  report: (ready: boolean) => Promise<unknown>,
) {
  const [{ readinessProbe, livenessProbe }] = pod.spec.containers;
  if (!readinessProbe) await report(true);
  if (readinessProbe ?? livenessProbe) await probe(readinessProbe ?? livenessProbe, address, signal, report);
}

/** Runs the Pod's preStop hook, sends SIGTERM, and waits for the end or for the grace period. A sidecar stops after that. */
export async function terminate({ spec }, caddy: CaddyProcess) {
  const [command, ...args] = spec.containers[0].lifecycle.preStop.exec.command;
  const gently = mustRun(command, args).then(() => caddy.process.stop("SIGTERM"));
  await Promise.race([gently, sleep(spec.terminationGracePeriodSeconds * 1000, undefined, { ref: false })]);
}
