import type { V1Deployment } from "@kubernetes/client-node";
import type { Caddy, CaddyState } from "../caddy/admin/caddy.ts";
import { toDeployment } from "../kube/objects.ts";
import { pathOf, RESOURCES } from "../kube/resources.ts";
import { hasSleepConditions } from "../kube/sleep-conditions.ts";
import { statusIsCurrent, writeStatus } from "../kube/status.ts";
import { keyOf } from "../plan/model.ts";
import { messageOf } from "../runtime/errors.ts";
import { forgetSleep, wake } from "../sleep/store.ts";
import { type Context, lookAtCaddy } from "./context.ts";
import type { Printout } from "./output.ts";

const ATTEMPTS = 8;

interface Released {
  deployments: string[];
  woken: string[];
}

export async function cleanup(context: Context, keepRoute: boolean): Promise<Printout> {
  const { looks, errors }: Awaited<ReturnType<typeof lookAtCaddy>> = keepRoute
    ? { looks: [], errors: [] }
    : await lookAtCaddy(context);
  const replicas: string[] = [];
  const { deployments, woken }: Released = { deployments: [], woken: [] };
  const noting = (work: Promise<unknown>): Promise<unknown> => work.catch((error) => errors.push(messageOf(error)));

  for (const { name, caddy } of looks.filter(({ caddyState }) => caddyState && hasRoutes(caddyState))) {
    await noting(removeRoute(caddy).then(() => replicas.push(name)));
  }
  for (const namespace of context.settings.namespaces)
    await noting(release(context, namespace, { deployments, woken }));

  const lines = [
    ...replicas.map((name) => `route removed from ${name}`),
    ...woken.map((key) => `woke ${key}`),
    ...deployments.map((key) => `annotations removed from ${key}`),
  ];
  return {
    json: { replicas, deployments, woken, errors },
    text: lines.join("\n") || (errors.length > 0 ? "" : "Nothing to remove."),
    errors,
  };
}

const hasRoutes = ({ proxy, table }: CaddyState): boolean => Boolean(proxy.placement.ours ?? table?.revision);

async function removeRoute(caddy: Caddy): Promise<void> {
  let cause = "its config keeps changing";
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const caddyState = await caddy.read();
    if (!hasRoutes(caddyState)) return;
    const result = await caddy.remove(caddyState);
    if ("message" in result) cause = result.message;
  }
  throw new Error(`Caddy at ${caddy.admin.url} kept our route: ${cause}`);
}

/** Wakes what we put to sleep, and removes our annotations and conditions. */
async function release({ kube, settings }: Context, namespace: string, done: Released): Promise<void> {
  const path = pathOf(RESOURCES.deployments, namespace);
  const { items } = await kube.list(path, (raw: V1Deployment) => ({
    deployment: toDeployment(raw, settings),
    hasConditions: hasSleepConditions(raw),
  }));
  for (const { deployment, hasConditions } of items) {
    if (deployment.sleep && (await wake(kube, deployment))) done.woken.push(keyOf(deployment));
    if (deployment.sleep ?? hasConditions) await forgetSleep(kube, deployment);
    if (statusIsCurrent(deployment, {})) continue;
    await writeStatus(kube, deployment, {});
    done.deployments.push(keyOf(deployment));
  }
}
