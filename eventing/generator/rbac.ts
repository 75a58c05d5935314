import { RESOURCES, type Resource } from "../../functions/cluster/api.ts";
import { NAME } from "../../functions/cluster/lease.ts";
import { ALL } from "../../functions/plan/scope.ts";
import type { Settings } from "../../functions/settings/definitions.ts";
import { forNamespace, type Manifest, manifest, SOURCE_ACCOUNT } from "./names.ts";
import { watchesFor } from "./watches.ts";

/** One rule that one ServiceAccount needs in one namespace, or in `ALL`. */
export interface Grant {
  account: string;
  namespace: string;
  resource: Resource;
  subresource?: string;
  verbs: string[];
  names?: readonly string[];
}

type Need = Omit<Grant, "account" | "namespace">;

const FOR_POLICIES: Need[] = [
  { resource: RESOURCES.services, verbs: ["get", "list"] },
  { resource: RESOURCES.policies, verbs: ["list"] },
  { resource: RESOURCES.policies, subresource: "status", verbs: ["patch"] },
];

const FOR_WORKLOADS: Need[] = [
  { resource: RESOURCES.deployments, verbs: ["get", "list"] },
  { resource: RESOURCES.deployments, subresource: "status", verbs: ["patch"] },
  { resource: RESOURCES.replicaSets, verbs: ["get", "list"] },
  { resource: RESOURCES.pods, verbs: ["list"] },
  { resource: RESOURCES.events, verbs: ["create"] },
  ...FOR_POLICIES,
];

export function grantsFor(settings: Settings, home: string): Grant[] {
  const { namespaces, policyNamespace, caddyPodSelector, caddyNamespace } = settings;
  const within = (namespace: string | undefined, needs: Need[], account = NAME): Grant[] =>
    namespace ? needs.map((need) => ({ ...need, account, namespace })) : [];
  const grants = [
    ...namespaces.flatMap((namespace) => within(namespace, FOR_WORKLOADS)),
    ...within(policyNamespace, FOR_POLICIES),
    ...within(caddyPodSelector && caddyNamespace, [{ resource: RESOURCES.pods, verbs: ["list"] }]),
    ...within(home, [{ resource: RESOURCES.leases, verbs: ["get", "patch"], names: [NAME] }]),
    // To tell a deleted namespace from one that forbids us.
    ...within(
      ALL,
      namespaces.includes(ALL) ? [] : [{ resource: RESOURCES.namespaces, verbs: ["get"], names: namespaces }],
    ),
    ...watchesFor(settings).flatMap((watch) => {
      const needs = watch.resources.map(({ resource }) => ({ resource, verbs: ["get", "list", "watch"] }));
      return watch.namespaces.flatMap((namespace) => within(namespace, needs, SOURCE_ACCOUNT));
    }),
  ];
  return [...new Map(grants.map((grant) => [JSON.stringify(grant), grant])).values()];
}

export const resourceOf = ({ resource, subresource }: Need): string =>
  subresource ? `${resource.plural}/${subresource}` : resource.plural;

export function rbac(settings: Settings, home: string): Manifest[] {
  const grants = grantsFor(settings, home);
  return [NAME, SOURCE_ACCOUNT].flatMap((account) => {
    const own = grants.filter((grant) => grant.account === account);
    const namespaces = [...new Set(own.map(({ namespace }) => namespace))];
    return [
      manifest("v1", "ServiceAccount", { name: account, namespace: home }),
      ...namespaces.flatMap((namespace) =>
        role(
          account,
          home,
          namespace,
          own.filter((grant) => grant.namespace === namespace),
        ),
      ),
    ];
  });
}

function role(account: string, home: string, namespace: string, grants: readonly Grant[]): Manifest[] {
  const apiGroup = "rbac.authorization.k8s.io";
  const kind = namespace === ALL ? "ClusterRole" : "Role";
  // The name holds our namespace, so that two installations do not share a role.
  const name = `${account}:${home}`;
  const metadata = namespace === ALL ? { name } : { name, namespace, labels: forNamespace(namespace) };
  const rules = grants.map((grant) => ({
    apiGroups: [grant.resource.group],
    resources: [resourceOf(grant)],
    verbs: grant.verbs,
    resourceNames: grant.names,
  }));
  return [
    manifest(`${apiGroup}/v1`, kind, metadata, { rules }),
    manifest(`${apiGroup}/v1`, `${kind}Binding`, metadata, {
      roleRef: { apiGroup, kind, name },
      subjects: [{ kind: "ServiceAccount", name: account, namespace: home }],
    }),
  ];
}
