import { isDeepStrictEqual } from "node:util";
import { ALL, type Rules, type Workload } from "../model/objects.ts";
import { mapParallel } from "../runtime/concurrency.ts";
import { CALLS_PER_KIND } from "../runtime/limits.ts";
import { hasStatus, type KubeClient } from "./client.ts";
import type { HasMetadata } from "./objects.ts";
import { keptLabels } from "./objects.ts";
import { MANY_NAMESPACES, pathOf, RESOURCES } from "./resources.ts";
import { pathToWorkload } from "./workloads.ts";

const nameIfActive = (raw: HasMetadata | undefined): string | undefined =>
  raw?.metadata?.deletionTimestamp ? undefined : raw?.metadata?.name;

/**
 * Those of these namespaces that are being deleted, or are gone. It rejects if it cannot tell. An operator may have deleted
 * the ClusterRoleBinding that lets us ask, so a 403 counts as an active namespace.
 */
export async function terminatingAmong(kube: KubeClient, namespaces: readonly string[]): Promise<Set<string>> {
  const names = [...new Set(namespaces)].filter((name) => name !== ALL);
  const options = { metadataOnly: true };
  const ifForbidden =
    <T>(instead: () => T) =>
    (error: unknown): T => {
      if (hasStatus(error, 403)) return instead();
      throw error;
    };
  const getEach = (): Promise<Array<string | undefined>> =>
    mapParallel(names, CALLS_PER_KIND, (name) =>
      kube.get<HasMetadata>(pathOf(RESOURCES.namespaces, ALL, name), options).then(
        nameIfActive,
        ifForbidden(() => name),
      ),
    );
  const active = new Set(
    names.length <= MANY_NAMESPACES
      ? await getEach()
      : await kube
          .list(pathOf(RESOURCES.namespaces, ALL), nameIfActive, options)
          .then(({ items }) => items, ifForbidden(getEach)),
  );
  return new Set(names.filter((name) => !active.has(name)));
}

/** For more workloads than this, a list is cheaper than a GET of each. */
const MOST_GETS = 100;

/** Those of these workloads that are not known to be still there, with the labels by which policies selected them. */
export async function perhapsOutdated(
  kube: KubeClient,
  workloads: readonly Workload[],
  rules: Rules,
): Promise<Workload[]> {
  const stays = (workload: Workload): Promise<boolean> =>
    kube.get<HasMetadata>(pathToWorkload(workload), { metadataOnly: true }).then(
      (raw) =>
        raw?.metadata?.uid === workload.uid &&
        !raw.metadata.deletionTimestamp &&
        isDeepStrictEqual(keptLabels(raw, rules), workload.labels),
      () => false,
    );
  const staying = workloads.length > MOST_GETS ? [] : await Promise.all(workloads.map(stays));
  return workloads.filter((_, index) => !staying[index]);
}
