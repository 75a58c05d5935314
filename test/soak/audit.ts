import type { CaddyProcess } from "../sandbox/caddy.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, until } from "../sandbox/waiting.ts";
import { as } from "../support/login.ts";
import { hostOf, ownerOf } from "./probes.ts";

/** Requests every host on every Caddy, and holds the answer against the Pods in Kubernetes. */
export async function audit(sandbox: Sandbox, caddies: CaddyProcess[], keys: string[]) {
  const running = (await sandbox.kube.list("Deployment")).filter(({ spec }) => spec.replicas === 1);
  const ready = new Map<string, string[]>(
    running.map(({ metadata }) => [`${metadata.namespace}/${metadata.name}`, []]),
  );
  for (const { metadata, status } of await sandbox.kube.list("Pod")) {
    if (status.conditions?.[0].status === "True")
      ready.get(`${metadata.namespace}/${metadata.labels.app}`)?.push(metadata.name);
  }

  const counts = { right: 0, wrong: 0, missing: 0, orphaned: 0 };
  const judge = (pods: string[], { status, headers }) => {
    if (pods.length === 0) return status === 404 ? "right" : "orphaned";
    if (status === 404) return "missing";
    return pods.includes(headers["x-pod"]) ? "right" : "wrong";
  };
  for (const caddy of caddies) {
    await inParallel(keys, 4, async (key) => {
      counts[judge(ready.get(key) ?? [], await until(() => caddy.request(hostOf(key), as(ownerOf(key)))))]++;
    });
  }
  return counts;
}
