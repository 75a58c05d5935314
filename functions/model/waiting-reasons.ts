import type { Deployment, Pod } from "./objects.ts";

/** Why a Pod cannot start, in the words of Kubernetes and in plain ones. Only these ever reach a page. */
export const WAITING_REASONS = {
  CrashLoopBackOff: "its container keeps exiting",
  ImagePullBackOff: "its image cannot be pulled",
  InvalidImageName: "its image has no valid name",
  CreateContainerConfigError: "a Secret or ConfigMap that it needs is missing, or its settings are wrong",
  CreateContainerError: "its container cannot be created",
  Unschedulable: "no node can take it",
  FailedCreate: "Kubernetes refuses to create it, as over a quota",
} as const;

export type WaitingReason = keyof typeof WAITING_REASONS;

export const newestFirst = (pods: readonly Pod[]): Pod[] =>
  pods.filter(({ terminating }) => !terminating).sort((a, b) => b.createdAt - a.createdAt);

/** The newest Pod tells, since an older one may be on its way out. */
export function waitingReasonOf(deployment: Deployment, pods: readonly Pod[]): WaitingReason | undefined {
  const [newest] = newestFirst(pods);
  return newest ? newest.waitingReason : deployment.waitingReason;
}

/** The waiting reason, unless waiting may yet cure it. */
export const whyStuck = (deployment: Deployment, pods: readonly Pod[]): WaitingReason | undefined =>
  newestFirst(pods)[0]?.awaitsNode ? undefined : waitingReasonOf(deployment, pods);
