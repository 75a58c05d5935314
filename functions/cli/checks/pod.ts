import type { V1Deployment, V1Pod } from "@kubernetes/client-node";
import type { KubeClient } from "../../kube/client.ts";
import { pathOf, RESOURCES } from "../../kube/resources.ts";
import { detailsOf } from "../../kube/waiting-reasons.ts";
import type { Result } from "../../plan/result.ts";
import { newestFirst, WAITING_REASONS, type WaitingReason, waitingReasonOf } from "../../plan/waiting-reasons.ts";
import { fail, type Outcome, ok } from "../check.ts";

export async function checkPod(kube: KubeClient, { deployment, pods, sleep }: Result): Promise<Outcome> {
  if (deployment.sleep === "asleep") {
    return sleep
      ? ok("It sleeps, and its next request wakes it")
      : fail(
          "It sleeps, and no policy has Caddy wake it",
          `kubectl -n ${deployment.namespace} scale deployment/${deployment.name} --replicas=1`,
        );
  }
  const ready = newestFirst(pods).find((pod) => pod.ready);
  if (ready) return ok(`${ready.name} is Ready`);

  const [pod] = newestFirst(pods);
  const { namespace, name } = pod ?? deployment;
  const describe = `kubectl -n ${namespace} describe ${pod ? "pod" : "deployment"}/${name}`;
  const waitingReason = waitingReasonOf(deployment, pods);
  if (!waitingReason)
    return fail(
      pod ? `${name} is not Ready. It is starting, or fails its readiness probe` : "There is no Pod yet",
      describe,
    );
  const path = pathOf(pod ? RESOURCES.pods : RESOURCES.deployments, namespace, name);
  const details = detailsOf((await kube.get<V1Pod | V1Deployment>(path).catch(() => undefined)) ?? {});
  const fixes: Partial<Record<WaitingReason, string>> = {
    CrashLoopBackOff: `kubectl -n ${namespace} logs pod/${name} --previous`,
    CreateContainerConfigError: `Create what is missing in namespace ${namespace}. For more, ${describe}`,
  };
  return fail(
    `${waitingReason}: ${WAITING_REASONS[waitingReason]}${details ? `. ${details}` : ""}`,
    fixes[waitingReason] ?? describe,
  );
}
