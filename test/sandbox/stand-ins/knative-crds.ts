import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { apiVersionOf, pluralOf } from "../kube.ts";

function standInCrd(kind: string) {
  const [group, name] = apiVersionOf(kind).split("/");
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
export function knativeCrds() {
  if (!process.env.KNATIVE_FIXTURES)
    return ["ApiServerSource", "PingSource", "Broker", "Trigger"].map(standInCrd).join("\n");
  const folder = join(process.env.KNATIVE_FIXTURES, "schemas");
  const files = readdirSync(folder).filter((file) => file.endsWith(".crd.yaml"));
  return files.map((file) => readFileSync(join(folder, file), "utf8")).join("\n---\n");
}
