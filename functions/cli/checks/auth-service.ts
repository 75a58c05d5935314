import type { V1Pod } from "@kubernetes/client-node";
import type { KubeClient } from "../../kube/client.ts";
import { toPod } from "../../kube/objects.ts";
import { pathOf, RESOURCES } from "../../kube/resources.ts";
import { joinAddress } from "../../plan/addresses.ts";
import { containerPort } from "../../plan/backend.ts";
import { keyOf, type Pod, type Service } from "../../plan/model.ts";
import { formatLabels } from "../../plan/selector.ts";
import { messageOf } from "../../runtime/errors.ts";
import { fail, notChecked, type Outcome, ok } from "../check.ts";
import type { Connection } from "./port.ts";

/** Its Pods are listed here, since the function does not read those of POLICY_NAMESPACE. */
export async function checkAuthService(
  kube: KubeClient,
  service: Service,
  port: number,
  connectTo: (upstream: string) => Promise<Connection>,
): Promise<Outcome> {
  const labelSelector = formatLabels(service.selector);
  const listed = await kube
    .list<V1Pod, Pod>(pathOf(RESOURCES.pods, service.namespace), toPod, { labelSelector })
    .catch(messageOf);
  if (typeof listed === "string") return notChecked(listed);

  const [name, showPods] = [
    `The auth Service ${keyOf(service)}`,
    `kubectl -n ${service.namespace} describe pods -l ${labelSelector}`,
  ];
  const ready = listed.items.find((pod) => pod.ready);
  const waitingReason = listed.items.find((pod) => pod.waitingReason)?.waitingReason;
  if (!ready)
    return fail(
      `${name} has no Ready Pod${waitingReason ? ` (${waitingReason})` : ""}, so every visitor gets 502`,
      listed.items.length > 0
        ? showPods
        : `Start its Deployment. No Pod in ${service.namespace} has the labels ${labelSelector}`,
    );

  const target = service.ports.find((one) => one.port === port)?.target ?? port;
  const number = containerPort(ready.ports, target);
  const connection = number === undefined ? "refused" : await connectTo(joinAddress(ready.address, number));
  if (connection === "refused") {
    return fail(
      `${name} leads to port ${target} of Pod ${ready.name}, where nothing listens`,
      `Correct its targetPort, or have it listen on 0.0.0.0:${target}`,
    );
  }
  return connection === "accepted"
    ? ok(`${name} has a Ready Pod, which accepts a connection`)
    : notChecked(`${name} has a Ready Pod, whose port ${target} cannot be reached from here`);
}
