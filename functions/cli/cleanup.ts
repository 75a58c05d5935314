import type { Caddy } from "../caddy/caddy.ts";
import { toDeployment } from "../kube/objects.ts";
import { pathOf, RESOURCES } from "../kube/resources.ts";
import { statusIsCurrent, writeStatus } from "../kube/status.ts";
import { keyOf } from "../plan/model.ts";
import { messageOf } from "../runtime/errors.ts";
import { type Context, lookAtCaddy } from "./context.ts";
import type { Printout } from "./output.ts";

const ATTEMPTS = 5;

export async function cleanup(context: Context): Promise<Printout> {
  const { looks, errors } = await lookAtCaddy(context);
  const replicas: string[] = [];
  const deployments: string[] = [];
  const noting = (work: Promise<unknown>): Promise<unknown> => work.catch((error) => errors.push(messageOf(error)));

  for (const { name, caddy } of looks.filter(({ snapshot }) => snapshot?.placement.ours)) {
    await noting(removeRoute(caddy).then(() => replicas.push(name)));
  }
  for (const namespace of context.settings.namespaces) await noting(removeAnnotations(context, namespace, deployments));

  const lines = [
    ...replicas.map((name) => `route removed from ${name}`),
    ...deployments.map((key) => `annotations removed from ${key}`),
  ];
  return {
    json: { replicas, deployments, errors },
    text: lines.join("\n") || (errors.length > 0 ? "" : "Nothing to remove."),
    errors,
  };
}

async function removeRoute(caddy: Caddy): Promise<void> {
  let cause = "its config keeps changing";
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const snapshot = await caddy.read();
    if (!snapshot.placement.ours) return;
    const result = await caddy.remove(snapshot);
    if (result.outcome === "applied") return;
    if ("message" in result) cause = result.message;
  }
  throw new Error(`Caddy at ${caddy.admin.url} kept our route: ${cause}`);
}

async function removeAnnotations({ kube, settings }: Context, namespace: string, cleaned: string[]): Promise<void> {
  const path = pathOf(RESOURCES.deployments, namespace);
  const { items } = await kube.list(path, (raw: object) => toDeployment(raw, settings), { metadataOnly: true });
  for (const deployment of items.filter((one) => !statusIsCurrent(one, {}))) {
    await writeStatus(kube, deployment, {});
    cleaned.push(keyOf(deployment));
  }
}
