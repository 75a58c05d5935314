import type { Deployment, Named, Owner, Pod, ReplicaSet } from "../plan/model.ts";

interface Lookup<T> {
  get(named: Named): T | undefined;
}

/** If two Pods seem to have one address, we have not heard of the first one's end yet, and the later has it. */
export function podsByAddress(pods: readonly Pod[]): Map<string, Pod> {
  const podAt = new Map<string, Pod>();
  for (const pod of pods) {
    if (!pod.address || pod.terminating || pod.hostNetwork) continue;
    if (pod.resourceVersion >= (podAt.get(pod.address)?.resourceVersion ?? 0n)) podAt.set(pod.address, pod);
  }
  return podAt;
}

/**
 * By the Deployment's uid. Ownership goes by uid and stays within a namespace, so a Deployment that was deleted and
 * made again does not inherit the old one's Pods.
 */
export function podsByDeployment(
  pods: readonly Pod[],
  podAt: ReadonlyMap<string, Pod>,
  replicaSets: Lookup<ReplicaSet>,
  deployments: Lookup<Deployment>,
): Map<string, Pod[]> {
  const owned = new Map<string, Pod[]>();
  const ownerOf = <T extends { uid: string }>(
    { namespace }: Pod,
    among: Lookup<T>,
    reference: Owner | undefined,
  ): T | undefined => {
    const owner = reference && among.get({ namespace, name: reference.name });
    return owner?.uid === reference?.uid ? owner : undefined;
  };
  for (const pod of pods) {
    const deployment = ownerOf(pod, deployments, ownerOf(pod, replicaSets, pod.replicaSet)?.deployment);
    const lostAddress = pod.ready && !pod.hostNetwork && podAt.get(pod.address) !== pod;
    if (deployment && !lostAddress) owned.set(deployment.uid, [...(owned.get(deployment.uid) ?? []), pod]);
  }
  return owned;
}
