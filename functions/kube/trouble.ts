import type { V1ContainerStatus, V1Deployment, V1Pod } from "@kubernetes/client-node";
import { TROUBLES, type Trouble } from "../plan/trouble.ts";

/** A container that keeps failing passes through several states. They count as one, or each would reload Caddy. */
function troubleOfContainer(
  { restartCount, state, lastState }: V1ContainerStatus,
  unreadySince: number,
): Trouble | undefined {
  const waiting = state?.waiting?.reason?.replace("ErrImagePull", "ImagePullBackOff") ?? "";
  if (Object.hasOwn(TROUBLES, waiting)) return waiting as Trouble;
  const end = state?.terminated ?? lastState?.terminated;
  // An exit from before the Pod was last Ready is history, and so is an init container's clean one.
  const hasFailed = end && end.exitCode !== 0 && new Date(end.finishedAt ?? 0).getTime() > unreadySince;
  return hasFailed && restartCount > 1 ? "CrashLoopBackOff" : undefined;
}

const containersOf = ({ status }: V1Pod): V1ContainerStatus[] => [
  ...(status?.initContainerStatuses ?? []),
  ...(status?.containerStatuses ?? []),
];

/** Why a Pod that is not Ready will not become so by waiting. */
export function troubleOfPod(raw: V1Pod): Trouble | undefined {
  if (raw.status?.conditions?.some(({ reason }) => reason === "Unschedulable")) return "Unschedulable";
  const { lastTransitionTime = 0 } = raw.status?.conditions?.find(({ type }) => type === "Ready") ?? {};
  return containersOf(raw)
    .map((container) => troubleOfContainer(container, new Date(lastTransitionTime).getTime()))
    .find(Boolean);
}

export const troubleOfDeployment = ({ status }: V1Deployment): Trouble | undefined =>
  status?.conditions?.some(({ reason, status }) => reason === "FailedCreate" && status === "True")
    ? "FailedCreate"
    : undefined;

/** What Kubernetes itself says of the trouble. It changes too often to be cached. */
export function detailsOf(raw: V1Pod | V1Deployment): string | undefined {
  const conditions = (raw.status?.conditions ?? []).filter(({ reason = "" }) => Object.hasOwn(TROUBLES, reason));
  const containers = containersOf(raw as V1Pod)
    .filter((container) => troubleOfContainer(container, 0))
    .map(({ name, state, lastState }) => {
      const end = state?.terminated ?? lastState?.terminated;
      return end ? `Container ${name} exited with code ${end.exitCode} (${end.reason})` : state?.waiting?.message;
    });
  return [...conditions.map(({ message }) => message), ...containers]
    .find(Boolean)
    ?.replace(/\p{Cc}+/gu, " ")
    .replace(/\.$/, "");
}
