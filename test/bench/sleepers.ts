// What the sections on waking share.
import { once } from "node:events";
import { split } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { catchUp, PATIENT } from "./steps.ts";

/** Pings until every Deployment of these namespaces is at zero. */
export const allFallAsleep = (sandbox: Sandbox, namespaces: string[]) =>
  until(
    async () => {
      await catchUp(sandbox);
      const lists = await Promise.all(namespaces.map((namespace) => sandbox.kube.list("Deployment", namespace)));
      return lists.flat().every(({ spec }) => spec.replicas === 0);
    },
    { ...PATIENT, everyMs: 2_000 },
  );

/** Starts a watch of one Deployment, whose `seen` resolves at the first event that passes the check. */
export async function watchFor(sandbox: Sandbox, key: string, check: (deployment) => boolean) {
  const [namespace, name] = split(key);
  const watching = new AbortController();
  const seen = once(watching.signal, "abort");
  await sandbox.kube.watch("Deployment", {
    namespace,
    signal: watching.signal,
    onEvent: (_type, object) => object.metadata.name === name && check(object) && watching.abort(),
  });
  return { seen };
}

export const isScaledUp = ({ spec }) => spec.replicas === 1;
