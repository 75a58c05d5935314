import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { apiVersionOf, pluralOf } from "../kube.ts";

export function standInCrd(kind: string, apiVersion = apiVersionOf(kind)) {
  const [group, name] = apiVersion.split("/");
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name, served: true, storage: true, subresources: { status: {} }, schema }];
  return JSON.stringify({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${pluralOf(kind)}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural: pluralOf(kind) }, versions },
  });
}

/** Knative's own CRDs if KNATIVE_FIXTURES has them, else stand-ins that accept anything. */
export function knativeCrds(): object[] {
  const serving = (kind: string) => JSON.parse(standInCrd(kind, "serving.knative.dev/v1"));
  if (!process.env.KNATIVE_FIXTURES) {
    const eventing = ["ApiServerSource", "PingSource", "Broker", "Trigger"].map((kind) => JSON.parse(standInCrd(kind)));
    return [...eventing, serving("Service"), serving("Revision"), serving("Route")];
  }
  const folder = join(process.env.KNATIVE_FIXTURES, "schemas");
  const files = readdirSync(folder).filter((file) => file.endsWith(".crd.yaml"));
  const real = files.map((file) => parse(readFileSync(join(folder, file), "utf8"), { merge: true }));
  return [...real, serving("Revision"), serving("Route")];
}
