import type { V1ContainerStatus, V1Deployment, V1Pod } from "@kubernetes/client-node";
import { WAITING_REASONS, type WaitingReason } from "../model/waiting-reasons.ts";

/** Folds the states that a failing container cycles through into one reason, or each change would reload Caddy. */
function waitingReasonOfContainer(
  { restartCount, state, lastState }: V1ContainerStatus,
  unreadySince: number,
): WaitingReason | undefined {
  const waiting = state?.waiting?.reason?.replace("ErrImagePull", "ImagePullBackOff") ?? "";
  const end = state?.terminated ?? lastState?.terminated;
  const crash = end?.reason === "OOMKilled" ? "OOMKilled" : "CrashLoopBackOff";
  if (waiting === "CrashLoopBackOff") return crash;
  if (Object.hasOwn(WAITING_REASONS, waiting)) return waiting as WaitingReason;
  // Ignore an exit from before the Pod was last Ready, and a clean exit such as an init container's.
  const hasFailed = end && end.exitCode !== 0 && new Date(end.finishedAt ?? 0).getTime() > unreadySince;
  return hasFailed && restartCount > 1 ? crash : undefined;
}

const containersOf = ({ status }: V1Pod): V1ContainerStatus[] => [
  ...(status?.initContainerStatuses ?? []),
  ...(status?.containerStatuses ?? []),
];

/** How long a cluster autoscaler gets to add a node, and how long a Pod gets to turn Ready. */
const PATIENCE_MS = 5 * 60_000;

/** Whether an autoscaler may still add a node. No event marks the end of that wait, so the next resync notices it. */
export const awaitsNode = ({ status }: V1Pod): boolean | undefined =>
  status?.conditions?.some(
    ({ reason, lastTransitionTime = 0 }) =>
      reason === "Unschedulable" && Date.now() < new Date(lastTransitionTime).getTime() + PATIENCE_MS,
  );

/** Why a Pod is not Ready, if it is not just starting. As above, only a resync notices that one is overdue. */
export function waitingReasonOfPod(raw: V1Pod): WaitingReason | undefined {
  if (raw.status?.conditions?.some(({ reason }) => reason === "Unschedulable")) return "Unschedulable";
  const { lastTransitionTime } = raw.status?.conditions?.find(({ type }) => type === "Ready") ?? {};
  const reasons = containersOf(raw).map((one) =>
    waitingReasonOfContainer(one, new Date(lastTransitionTime ?? 0).getTime()),
  );
  const since = lastTransitionTime ?? raw.metadata?.creationTimestamp;
  const isOverdue = since && Date.now() > new Date(since).getTime() + PATIENCE_MS;
  const slow = raw.status?.phase === "Running" ? "NotReady" : "NotStarted";
  return reasons.find(Boolean) ?? (isOverdue ? slow : undefined);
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
