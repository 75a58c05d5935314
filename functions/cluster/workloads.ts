import type { V1Deployment, V1Service } from "@kubernetes/client-node";
import { type Key, keyOf, nameOf, namespaceOf, type Service, type Workload } from "../plan/model.ts";
import { isObjectName } from "../plan/names.ts";
import { formatSelector, labelValue, type Requirement } from "../plan/selector.ts";
import type { Versions } from "../plan/view.ts";
import { type KubeApi, pathOf, RESOURCES } from "./api.ts";
import {
  controllerOf,
  type HasMetadata,
  type OwnedPod,
  type SelectingWorkload,
  toPod,
  toService,
  toWorkload,
} from "./objects.ts";
import { DEPLOYMENT, POD } from "./protobuf.ts";

/** Up to this many objects are fetched by name; for more, a list is cheaper. */
export const MAX_BY_NAME = 32;

/** Deployments and Pods as they were read, before `withPods` gives each Pod to its owner. */
export interface Found {
  deployments: Workload[];
  pods: OwnedPod[];
  /** Those that are known so far. */
  ownerships: Ownership[];
  versions?: Versions;
}

/** A ReplicaSet's uid, and its Deployment's. */
type Ownership = [string | undefined, string | undefined];

const toOwnership = (raw: HasMetadata): Ownership => [raw.metadata?.uid, controllerOf(raw, "Deployment")?.uid];

/** Every Deployment of a namespace, or of `ALL`. */
export async function listWorkloads(api: KubeApi, namespace: string): Promise<Found> {
  const [deployments, replicaSets] = await Promise.all([
    api.list(pathOf(RESOURCES.deployments, namespace), toWorkload, { message: DEPLOYMENT }),
    api.list(pathOf(RESOURCES.replicaSets, namespace), toOwnership, { metadataOnly: true }),
  ]);
  // Pods change fastest, so they come last. A new one's ReplicaSet may then be missing from its list.
  const pods = await api.list(pathOf(RESOURCES.pods, namespace), toPod, { message: POD });
  return {
    deployments: deployments.items,
    pods: pods.items,
    ownerships: replicaSets.items,
    versions: { Deployment: deployments.version, Pod: pods.version },
  };
}

/** The named Deployments of one namespace, as far as they exist. */
export async function getWorkloads(api: KubeApi, namespace: string, names: readonly string[]): Promise<Found> {
  const found = await Promise.all(
    names.map((name) => api.get<V1Deployment>(pathOf(RESOURCES.deployments, namespace, name))),
  );
  const deployments = found.flatMap((raw) => (raw ? [toWorkload(raw)] : []));
  const running = deployments.filter(({ replicas }) => replicas > 0);
  if (running.length === 0) return { deployments, pods: [], ownerships: [] };

  const { items: pods } = await api.list(pathOf(RESOURCES.pods, namespace), toPod, {
    message: POD,
    labelSelector: jointSelector(running),
  });
  return { deployments, pods, ownerships: [] };
}

/** Selects at least the Pods of all these Deployments, so that one list serves them all. */
function jointSelector(deployments: readonly SelectingWorkload[]): string {
  const requirements = Object.keys(deployments[0]?.matchLabels ?? {}).flatMap((key): Requirement[] => {
    const values = deployments.map(({ matchLabels }) => labelValue(matchLabels, key) ?? "");
    return values.includes("") ? [] : [{ key, operator: "In", values: [...new Set(values)] }];
  });
  return formatSelector(requirements);
}

/** Ownership goes by uid: a Deployment that was deleted and made again does not inherit the old one's Pods. */
export async function withPods(api: KubeApi, { deployments, pods, ownerships }: Found): Promise<Workload[]> {
  const deploymentOf = new Map(ownerships);
  const unknown = pods.filter((pod) => !deploymentOf.has(pod.replicaSet?.uid));
  for (const ownership of await getOwners(api, unknown)) deploymentOf.set(...ownership);

  const byUid = new Map<string | undefined, Workload>(deployments.map((deployment) => [deployment.uid, deployment]));
  for (const pod of pods) {
    const owner = pod.replicaSet && byUid.get(deploymentOf.get(pod.replicaSet.uid));
    if (owner?.namespace === pod.namespace) owner.pods.push(pod);
  }
  return deployments;
}

async function getOwners(api: KubeApi, pods: readonly OwnedPod[]): Promise<Ownership[]> {
  const keys = pods.flatMap(({ ready, namespace, replicaSet }) =>
    // An owner reference may name anything, and a name that no object can have would fail the read.
    ready && replicaSet && isObjectName(replicaSet.name) ? [keyOf({ namespace, name: replicaSet.name })] : [],
  );
  return (await getEach<HasMetadata>(api, "replicaSets", keys, true)).map(toOwnership);
}

export async function getServices(api: KubeApi, keys: readonly Key[]): Promise<Service[]> {
  return (await getEach<V1Service>(api, "services", keys, false)).map(toService);
}

/** At least the objects with these keys that exist. */
async function getEach<Raw>(
  api: KubeApi,
  kind: keyof typeof RESOURCES,
  keys: readonly Key[],
  metadataOnly: boolean,
): Promise<Raw[]> {
  const reads = [...namesByNamespace(keys)].map(async ([namespace, names]): Promise<Array<Raw | undefined>> => {
    if (names.length > MAX_BY_NAME) {
      return (await api.list(pathOf(RESOURCES[kind], namespace), (raw: Raw) => raw, { metadataOnly })).items;
    }
    return Promise.all(names.map((name) => api.get<Raw>(pathOf(RESOURCES[kind], namespace, name), { metadataOnly })));
  });
  return (await Promise.all(reads)).flat().filter((raw) => raw !== undefined);
}

export function namesByNamespace(keys: Iterable<Key>): Map<string, string[]> {
  const names = new Map<string, string[]>();
  for (const key of new Set(keys)) {
    const list = names.get(namespaceOf(key)) ?? [];
    list.push(nameOf(key));
    names.set(namespaceOf(key), list);
  }
  return names;
}
