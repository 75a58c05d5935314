import type { V1ContainerStatus, V1Deployment, V1Pod } from "@kubernetes/client-node";
import { WAITING_REASONS, type WaitingReason } from "../model/waiting-reasons.ts";

/** Folds the states that a failing container cycles through into one reason, or each change would reload Caddy. */
function waitingReasonOfContainer(
  { restartCount, state, lastState }: V1ContainerStatus,
  unreadySince: number,
): WaitingReason | undefined {
  const waiting = state?.waiting?.reason?.replace("ErrImagePull", "ImagePullBackOff") ?? "";
  if (Object.hasOwn(WAITING_REASONS, waiting)) return waiting as WaitingReason;
  const end = state?.terminated ?? lastState?.terminated;
  // Ignore an exit from before the Pod was last Ready, and a clean exit such as an init container's.
  const hasFailed = end && end.exitCode !== 0 && new Date(end.finishedAt ?? 0).getTime() > unreadySince;
  return hasFailed && restartCount > 1 ? "CrashLoopBackOff" : undefined;
}

const containersOf = ({ status }: V1Pod): V1ContainerStatus[] => [
  ...(status?.initContainerStatuses ?? []),
  ...(status?.containerStatuses ?? []),
];

/** How long a cluster autoscaler gets to add a node. */
const NODE_WAIT_MS = 5 * 60_000;

/** Whether an autoscaler may still add a node. No event marks the end of that wait, so the next resync notices it. */
export const awaitsNode = ({ status }: V1Pod): boolean | undefined =>
  status?.conditions?.some(
    ({ reason, lastTransitionTime = 0 }) =>
      reason === "Unschedulable" && Date.now() < new Date(lastTransitionTime).getTime() + NODE_WAIT_MS,
  );

/** Why a Pod that is not Ready will not become so by waiting. */
export function waitingReasonOfPod(raw: V1Pod): WaitingReason | undefined {
  if (raw.status?.conditions?.some(({ reason }) => reason === "Unschedulable")) return "Unschedulable";
  const { lastTransitionTime = 0 } = raw.status?.conditions?.find(({ type }) => type === "Ready") ?? {};
  return containersOf(raw)
    .map((container) => waitingReasonOfContainer(container, new Date(lastTransitionTime).getTime()))
    .find(Boolean);
}

export const waitingReasonOfDeployment = ({ status }: V1Deployment): WaitingReason | undefined =>
  status?.conditions?.some(({ reason, status }) => reason === "FailedCreate" && status === "True")
    ? "FailedCreate"
    : undefined;

/** Kubernetes' own message about the waiting reason. It changes too often to be cached. */
export function detailsOf(raw: V1Pod | V1Deployment): string | undefined {
  const conditions = (raw.status?.conditions ?? []).filter(({ reason = "" }) => Object.hasOwn(WAITING_REASONS, reason));
  const containers = containersOf(raw as V1Pod)
    .filter((container) => waitingReasonOfContainer(container, 0))
    .map(({ name, state, lastState }) => {
      const end = state?.terminated ?? lastState?.terminated;
      return end ? `Container ${name} exited with code ${end.exitCode} (${end.reason})` : state?.waiting?.message;
    });
  return [...conditions.map(({ message }) => message), ...containers]
    .find(Boolean)
    ?.replace(/\p{Cc}+/gu, " ")
    .replace(/\.$/, "");
}
