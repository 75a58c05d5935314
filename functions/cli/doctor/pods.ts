import type { V1Pod } from "@kubernetes/client-node";
import type { KubeClient } from "../../kube/client.ts";
import { toPod } from "../../kube/objects.ts";
import { pathOf, RESOURCES } from "../../kube/resources.ts";
import { detailsOf } from "../../kube/waiting-reasons.ts";
import type { Pod } from "../../plan/model.ts";

export interface OwnPod extends Pod {
  /** Why it is not Ready, as a sentence with the command that tells more. */
  complaint: string;
}

/** Pods of the installation itself, but for those that are terminating. */
export async function ownPods(kube: KubeClient, namespace: string, labelSelector: string): Promise<OwnPod[]> {
  const shrink = (raw: V1Pod): OwnPod => {
    const pod = toPod(raw);
    const state = pod.waitingReason
      ? [pod.waitingReason, detailsOf(raw)].filter(Boolean).join(": ")
      : (raw.status?.phase ?? "Pending");
    return {
      ...pod,
      complaint: `Pod ${pod.name} is not Ready (${state}). See kubectl -n ${namespace} describe pod/${pod.name}`,
    };
  };
  const { items } = await kube.list(pathOf(RESOURCES.pods, namespace), shrink, { labelSelector });
  return items.filter(({ terminating }) => !terminating);
}
