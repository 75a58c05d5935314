import { ALL } from "../plan/model.ts";
import type { KubeClient } from "./client.ts";
import { MANY_NAMESPACES } from "./resources.ts";

/** The manifests grant the right in all namespaces or in none, so the first that has it speaks for the rest. */
export async function mayScale(kube: KubeClient, namespaces: readonly string[]): Promise<boolean> {
  for (const name of namespaces.slice(0, MANY_NAMESPACES)) {
    const namespace = name === ALL ? undefined : name;
    const resourceAttributes = {
      namespace,
      group: "apps",
      resource: "deployments",
      subresource: "scale",
      verb: "patch",
    };
    const { status } = await kube.create<{ status: { allowed: boolean } }>(
      "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
      { spec: { resourceAttributes } },
    );
    if (status.allowed) return true;
  }
  return false;
}
