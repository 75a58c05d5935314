import { RESOURCES } from "../../functions/kube/resources.ts";
import { SPEC } from "../../functions/plan/policy/fields.ts";
import { type Manifest, manifest } from "./names.ts";

const CONDITION = {
  type: "object",
  properties: {
    ...Object.fromEntries(["type", "status", "reason", "message"].map((field) => [field, { type: "string" }])),
    observedGeneration: { type: "integer", format: "int64" },
    lastTransitionTime: { type: "string", format: "date-time" },
  },
  required: ["type", "status"],
};

const SCHEMA = {
  description: "Access rules, headers and sleep for the routes of Deployments",
  type: "object",
  properties: {
    spec: SPEC.crd,
    status: { type: "object", properties: { conditions: { type: "array", items: CONDITION, maxItems: 8 } } },
  },
  required: ["spec"],
};

const ACCEPTED = '.status.conditions[?(@.type=="Accepted")]';
const COLUMNS = [
  { name: "Target", type: "string", jsonPath: ".spec.targetRefs[*].name" },
  { name: "Enforce", type: "boolean", jsonPath: ".spec.enforce" },
  { name: "Accepted", type: "string", jsonPath: `${ACCEPTED}.status` },
  { name: "Reason", type: "string", jsonPath: `${ACCEPTED}.reason` },
  { name: "Overridden", type: "string", jsonPath: '.status.conditions[?(@.type=="Overridden")].status' },
  { name: "Message", type: "string", jsonPath: `${ACCEPTED}.message`, priority: 1 },
  { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
];

/** Deleting the CRD deletes every installation's policies, which closes the hosts with an owner and opens the rest. */
const NEVER_PRUNED = {
  "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
  "kustomize.toolkit.fluxcd.io/prune": "disabled",
};

export function routePolicyCrd(): Manifest {
  const { group, version, plural } = RESOURCES.policies;
  const served = {
    name: version,
    served: true,
    storage: true,
    subresources: { status: {} },
    additionalPrinterColumns: COLUMNS,
    schema: { openAPIV3Schema: SCHEMA },
  };
  const names = { kind: "RoutePolicy", plural, singular: "routepolicy" };
  return manifest(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    { name: `${plural}.${group}`, annotations: NEVER_PRUNED },
    {
      spec: { group, scope: "Namespaced", names, versions: [served] },
    },
  );
}
