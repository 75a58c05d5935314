import { stringify } from "yaml";
import { NAME } from "../../functions/kube/resources.ts";
import { sha256 } from "../../functions/runtime/hash.ts";
import { stockCaddy } from "./caddy.ts";
import { routePolicyCrd } from "./crd.ts";
import { eventing, servingService } from "./knative.ts";
import { monitoring } from "./monitoring.ts";
import { INVENTORY, type Manifest, manifest } from "./names.ts";
import type { Installation } from "./options.ts";
import { rbac } from "./rbac.ts";

/** Everything but the namespace and the token's Secret, which the operator makes once and keeps. */
export function manifests(installation: Installation): Manifest[] {
  const { namespace, settings, data, image } = installation;
  const before = [...(installation.crd ? [routePolicyCrd()] : []), ...rbac(settings, namespace)];
  const after = [
    manifest("coordination.k8s.io/v1", "Lease", { name: NAME, namespace }),
    ...(installation.stockCaddy ? stockCaddy(installation) : []),
    ...eventing(installation),
    ...(installation.monitoring ? monitoring(installation) : []),
  ];
  const names = [...before, ...after].map(({ kind, metadata }) => [kind, metadata.namespace, metadata.name]);
  const annotations = { [INVENTORY]: sha256(JSON.stringify(names), "hex").slice(0, 16) };
  return [
    ...before,
    manifest("v1", "ConfigMap", { name: NAME, namespace, annotations }, { data }),
    ...after,
    ...(image ? [servingService(namespace, image)] : []),
  ];
}

/** Writes YAML 1.1, as kubectl reads it, so that a string such as `no` or `on` is quoted. */
export const toYaml = (objects: readonly Manifest[]): string =>
  objects
    .map((object) => stringify(object, { version: "1.1", aliasDuplicateObjects: false, lineWidth: 0 }))
    .join("---\n");
