import type { V1Pod } from "@kubernetes/client-node";
import type { KubeClient } from "../../kube/client.ts";
import { pathOf, RESOURCES } from "../../kube/resources.ts";
import { detailsOf } from "../../kube/waiting-reasons.ts";
import { pathToWorkload } from "../../kube/workloads.ts";
import { newestFirst, WAITING_REASONS, type WaitingReason, waitingReasonOf } from "../../model/waiting-reasons.ts";
import type { Result } from "../../plan/result.ts";
import { fail, ok, type Verdict } from "../output.ts";
import { kubectl } from "./port.ts";

export async function checkPod(
  kube: KubeClient,
  { workload, pods, sleep }: Pick<Result, "workload" | "pods" | "sleep">,
): Promise<Verdict> {
  if (workload.sleep === "asleep") {
    return sleep
      ? ok("It sleeps, and its next request wakes it")
      : fail("It sleeps, and no policy has Caddy wake it", `${kubectl("scale", workload)} --replicas=1`);
  }
  const ready = newestFirst(pods).find((pod) => pod.ready);
  if (ready) return ok(`${ready.name} is Ready`);

  const [pod] = newestFirst(pods);
  const { namespace, name } = pod ?? workload;
  const describe = pod ? `kubectl -n ${namespace} describe pod/${name}` : kubectl("describe", workload);
  const waitingReason = waitingReasonOf(workload, pods);
  if (!waitingReason)
    return fail(
      pod ? `${name} is not Ready. It is starting, or fails its readiness probe` : "There is no Pod yet",
      describe,
    );
  const path = pod ? pathOf(RESOURCES.pods, namespace, name) : pathToWorkload(workload);
  const details = detailsOf((await kube.get<V1Pod>(path).catch(() => undefined)) ?? {});
  const fixes: Partial<Record<WaitingReason, string>> = {
    CrashLoopBackOff: `kubectl -n ${namespace} logs pod/${name} --previous`,
    OOMKilled: `Raise its memory limit. For more, ${describe}`,
    CreateContainerConfigError: `Create what is missing in namespace ${namespace}. For more, ${describe}`,
  };
  return fail(
    `${waitingReason}: ${WAITING_REASONS[waitingReason]}${details ? `. ${details}` : ""}`,
    fixes[waitingReason] ?? describe,
  );
}
