// What several sections do to a sandbox, between their measurements.
import { split } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, until } from "../sandbox/waiting.ts";
import { deployWorkspace } from "./workspace.ts";

export const PATIENT = { timeoutMs: 1_800_000 };

/** Creates these Deployments, and resolves to the moment when the last Pod was Ready. */
export async function populate(
  sandbox: Sandbox,
  keys: string[],
  annotationsOf = (_key: string) => ({}),
  status = undefined,
) {
  const readyAt: number[] = [];
  const onReady = () => readyAt.push(performance.now());
  sandbox.kubelet.on("ready", onReady);
  await inParallel(keys, 16, async (key) => {
    const { metadata } = await deployWorkspace(sandbox, key, { annotations: annotationsOf(key) });
    if (status) await sandbox.kube.patch("Deployment", metadata.namespace, `${metadata.name}/status`, { status });
  });
  await until(() => readyAt.length >= keys.length, PATIENT);
  sandbox.kubelet.off("ready", onReady);
  return readyAt.at(-1);
}

/** Gives the Deployment a new Pod, and resolves to it once no more events come of that. */
export async function replacePod(sandbox: Sandbox, key: string) {
  const old = await sandbox.pod(key);
  await sandbox.rollOut(key);
  const pod = await until(() => sandbox.pod(key, old), PATIENT);
  await sandbox.quiet();
  return pod;
}

/** Runs `work` while the relay delivers nothing but pings. */
export async function withoutEvents<T>({ relay }: Sandbox, work: () => Promise<T>) {
  const { drop } = relay;
  relay.drop = ({ attributes }) => attributes.type !== "dev.knative.sources.ping";
  try {
    return await work();
  } finally {
    relay.drop = drop;
  }
}

/** Wakes the function if need be, and resolves once Caddy holds what Kubernetes says. */
export const catchUp = ({ relay }: Sandbox) =>
  until(async () => (await relay.ping()).at(-1) === 204, { timeoutMs: 600_000 });

/** Resolves once every status is written too, which the function does in its own time. */
export const syncFully = (sandbox: Sandbox) => until(async () => (await sandbox.cli("sync")).code === 0, PATIENT);

/** A new process has no spare heap in which growth could hide, and no policies that are no longer used. */
export async function restartProxy(sandbox: Sandbox) {
  await sandbox.caddy.stop();
  await sandbox.caddy.start();
  await catchUp(sandbox);
}

/** The function's status annotations, without the `gitspace.caddy.` prefix, once they have a URL. */
export const routedStatus = ({ kube }: Sandbox, key: string) =>
  until(
    async () => {
      const { annotations } = (await kube.get("Deployment", ...split(key))).metadata;
      const status = Object.entries<string>(annotations)
        .filter(([name]) => name.startsWith("gitspace.caddy.route."))
        .map(([name, value]) => [name.replace("gitspace.caddy.", ""), value]);
      return "gitspace.caddy.route.url" in annotations && (Object.fromEntries(status) as Record<string, string>);
    },
    { timeoutMs: 600_000 },
  );
