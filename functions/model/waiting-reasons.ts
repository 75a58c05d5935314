import type { Pod, Workload } from "./objects.ts";

/** Kubernetes' reasons why a Pod cannot start, each in plain words. Visitors' pages show no other reason. */
export const WAITING_REASONS = {
  CrashLoopBackOff: "its container keeps exiting",
  OOMKilled: "its container keeps running out of memory",
  ImagePullBackOff: "its image cannot be pulled",
  InvalidImageName: "its image has no valid name",
  CreateContainerConfigError: "a Secret or ConfigMap that it needs is missing, or its settings are wrong",
  CreateContainerError: "its container cannot be created",
  Unschedulable: "no node can take it",
  FailedCreate: "Kubernetes refuses to create it, as over a quota",
  NotStarted: "its containers have not started for minutes, as when an image, a volume or an init container is slow",
  NotReady: "its app has run for minutes, and still fails its readiness probe",
} as const;

export type WaitingReason = keyof typeof WAITING_REASONS;

/** These two are our own. The Pod is overdue, and may yet start. */
export const SLOW: readonly WaitingReason[] = ["NotStarted", "NotReady"];

export const causeOf = (reason: WaitingReason): string => `${reason}: ${WAITING_REASONS[reason]}.`;

export const newestFirst = (pods: readonly Pod[]): Pod[] =>
  pods.filter(({ terminating }) => !terminating).sort((a, b) => b.createdAt - a.createdAt);

/** Uses the newest Pod's reason, since an older Pod may be about to be replaced. */
export function waitingReasonOf(workload: Workload, pods: readonly Pod[]): WaitingReason | undefined {
  const [newest] = newestFirst(pods);
  return newest ? newest.waitingReason : workload.waitingReason;
}

/** Returns the waiting reason, unless an autoscaler may still add a node for the Pod. */
export const whyStuck = (workload: Workload, pods: readonly Pod[]): WaitingReason | undefined =>
  newestFirst(pods)[0]?.awaitsNode ? undefined : waitingReasonOf(workload, pods);
