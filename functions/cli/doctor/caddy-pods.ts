import type { V1Service } from "@kubernetes/client-node";
import { CADDY, CADDY_LABELS } from "../../../eventing/generator/names.ts";
import { pathOf, RESOURCES } from "../../kube/resources.ts";
import { formatLabels, formatSelector } from "../../plan/selector.ts";
import { type Check, failEach, named, notChecked, warn } from "../check.ts";
import type { Context } from "../context.ts";
import { ownPods } from "./pods.ts";

export async function checkCaddyPods({ kube, home, settings }: Context): Promise<Check[]> {
  const { caddyPodSelector, caddyNamespace = home } = settings;
  const service = await kube.get<V1Service>(pathOf(RESOURCES.services, home, CADDY));
  // Through a port-forward there is no selector, but the stock Caddy's is known.
  const selector = caddyPodSelector ? formatSelector(caddyPodSelector) : service && formatLabels(CADDY_LABELS);
  if (!selector) return [named("caddy-pods", notChecked("Caddy is known by its URL alone"))];
  const pods = await ownPods(kube, caddyNamespace, selector);
  const isPending = service?.spec?.type === "LoadBalancer" && !service.status?.loadBalancer?.ingress?.length;
  const faults =
    pods.length > 0 ? pods.filter(({ ready }) => !ready).map(({ complaint }) => complaint) : ["Caddy has no Pod"];
  return [
    ...failEach("caddy-pods", faults, "Ready"),
    ...(isPending
      ? [
          named(
            "caddy-pods",
            warn(
              `Service ${CADDY} has no address from a load balancer yet. Without one, use --caddy-service-type NodePort`,
            ),
          ),
        ]
      : []),
  ];
}
