import { stringify } from "yaml";
import { NAME } from "../../functions/kube/resources.ts";
import { stockCaddy } from "./caddy.ts";
import { routePolicyCrd } from "./crd.ts";
import { eventing } from "./knative.ts";
import { type Manifest, manifest } from "./names.ts";
import type { Installation } from "./options.ts";
import { rbac } from "./rbac.ts";
import { servingService } from "./serving.ts";

/** Everything but the namespace and the token's Secret, which the operator makes once and keeps. */
export function manifests(installation: Installation): Manifest[] {
  const { namespace, settings, data, image } = installation;
  return [
    routePolicyCrd(),
    ...rbac(settings, namespace),
    manifest("v1", "ConfigMap", { name: NAME, namespace }, { data }),
    manifest("coordination.k8s.io/v1", "Lease", { name: NAME, namespace }),
    ...(installation.stockCaddy ? stockCaddy(installation) : []),
    ...(image ? [servingService(namespace, image)] : []),
    ...eventing(installation),
  ];
}

/** YAML 1.1, which kubectl reads: there a bare `no` or `on` is a boolean. */
export const toYaml = (objects: readonly Manifest[]): string =>
  objects
    .map((object) => stringify(object, { version: "1.1", aliasDuplicateObjects: false, lineWidth: 0 }))
    .join("---\n");
