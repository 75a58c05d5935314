import { INVENTORY, type Manifest } from "../../eventing/generator/names.ts";
import { hasStatus, type KubeClient } from "../kube/client.ts";
import { PART_OF_SELECTOR } from "../kube/objects.ts";
import { NAME, pathOf } from "../kube/resources.ts";
import { ALL } from "../model/objects.ts";
import type { Printout } from "./output.ts";

const RBAC = "rbac.authorization.k8s.io";
const MONITORING = "monitoring.coreos.com";

/** The kinds that `prune` deletes, in order. The CRD is left out, since deleting it would delete every policy. */
const KINDS = [
  [MONITORING, "PrometheusRule", "prometheusrules"],
  [MONITORING, "PodMonitor", "podmonitors"],
  ["sources.knative.dev", "ApiServerSource", "apiserversources"],
  ["sources.knative.dev", "PingSource", "pingsources"],
  ["eventing.knative.dev", "Trigger", "triggers"],
  ["eventing.knative.dev", "Broker", "brokers"],
  ["", "Service", "services"],
  ["policy", "PodDisruptionBudget", "poddisruptionbudgets"],
  ["apps", "Deployment", "deployments"],
  ["", "PersistentVolumeClaim", "persistentvolumeclaims"],
  ["networking.k8s.io", "NetworkPolicy", "networkpolicies"],
  ["coordination.k8s.io", "Lease", "leases"],
  ["", "ConfigMap", "configmaps"],
  [RBAC, "RoleBinding", "rolebindings"],
  [RBAC, "Role", "roles"],
  [RBAC, "ClusterRoleBinding", "clusterrolebindings"],
  [RBAC, "ClusterRole", "clusterroles"],
  ["", "ServiceAccount", "serviceaccounts"],
] as const;

interface Installed {
  kind: string;
  metadata: { name: string; namespace?: string; ownerReferences?: unknown[]; annotations?: Record<string, string> };
  path: string;
}

const nameOf = ({ kind, metadata: { namespace, name } }: Pick<Installed, "kind" | "metadata">): string =>
  `${kind} ${namespace ? `${namespace}/` : ""}${name}`;

/** Deletes what this installation has in the cluster and `kept` lacks. Without `kept`, that is everything. */
export async function prune(
  kube: KubeClient,
  home: string,
  kept: Manifest[] | undefined,
  dryRun: boolean,
): Promise<Printout> {
  const installed = await installedIn(kube, home);
  // Refuse settings other than the applied ones, or a forgotten flag would delete objects that are in use.
  if (kept && inventoryOf(kept) !== inventoryOf(installed)) {
    throw new Error(
      "The cluster has other manifests than these settings render. Apply them first, and prune with the same ones",
    );
  }
  const brokers = (kept ?? []).flatMap(({ kind, spec }) =>
    kind === "Trigger" ? [`Broker ${home}/${Object(spec).broker}`] : [],
  );
  const keptNames = new Set([...(kept ?? []).map(nameOf), ...brokers]);
  const leftovers = installed.filter((object) => !keptNames.has(nameOf(object)));
  // One at a time, since the in-memory channel leaks subscribers when Triggers go together.
  for (const { path } of dryRun ? [] : leftovers) await kube.delete(path);
  const pruned = leftovers.map(nameOf);
  const text = pruned.map((name) => `${dryRun ? "would delete" : "deleted"} ${name}`).join("\n");
  return { json: { pruned }, text: text || "Nothing to delete.", errors: [] };
}

const inventoryOf = (objects: ReadonlyArray<Pick<Installed, "metadata">>): string | undefined =>
  objects.map(({ metadata }) => metadata.annotations?.[INVENTORY]).find(Boolean);

/** Skips objects with an owner reference, since Knative copies our label to what it creates for the function. */
async function installedIn(kube: KubeClient, home: string): Promise<Installed[]> {
  const lists = KINDS.map(async ([group, kind, plural]) => {
    const resource = { group, version: "v1", plural };
    const shrink = ({ metadata }: Installed): Installed => ({
      kind,
      metadata,
      path: pathOf(resource, metadata.namespace ?? ALL, metadata.name),
    });
    // A user without the Prometheus Operator may have no rights for its kinds, so a 403 there means there are none.
    const none = group === MONITORING ? [403, 404] : [404];
    const { items } = await kube
      .list(pathOf(resource, group === RBAC ? ALL : home), shrink, { labelSelector: PART_OF_SELECTOR })
      .catch((error) => (hasStatus(error, ...none) ? { items: [] } : Promise.reject(error)));
    return items.filter(
      ({ metadata: { name, ownerReferences } }) =>
        name.startsWith(NAME) && !ownerReferences?.length && (group !== RBAC || name.endsWith(`:${home}`)),
    );
  });
  return (await Promise.all(lists)).flat();
}
