import { MANY_NAMESPACES, NAME, RESOURCES, type Resource } from "../../functions/kube/resources.ts";
import { RESOURCE_OF } from "../../functions/kube/workloads.ts";
import { ALL, kindsIn } from "../../functions/model/objects.ts";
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

const READ = ["get", "list", "watch"];
const reads = (...resources: Resource[]): Need[] => resources.map((resource) => ({ resource, verbs: READ }));

const patches = (subresource: string, ...resources: Resource[]): Need[] =>
  resources.map((resource) => ({ resource, subresource, verbs: ["patch"] }));

export function grantsFor(settings: Settings, home: string): Grant[] {
  const { namespaces, policyNamespace, caddyPodSelector, caddyNamespace } = settings;
  const within = (namespace: string | undefined, needs: Need[], account = NAME): Grant[] =>
    namespace ? needs.map((need) => ({ ...need, account, namespace })) : [];
  // With many namespaces, a watch for each would take thousands of connections. Only reads become cluster-wide.
  const readsClusterWide = namespaces.includes(ALL) || namespaces.length > MANY_NAMESPACES;
  const { replicaSets, pods, services, policies, events } = RESOURCES;
  const workloads = kindsIn(settings).map((kind) => RESOURCE_OF[kind]);
  const allReads = reads(...workloads, replicaSets, pods, services, policies);
  const writes = [
    ...patches("status", ...workloads, replicaSets),
    { resource: events, verbs: ["create"] },
    ...patches("status", policies),
    ...(settings.sleep ? patches("scale", ...workloads) : []),
  ];
  const grants = [
    ...namespaces.flatMap((namespace) => within(namespace, [...allReads, ...writes])),
    ...within(policyNamespace, [...reads(services, policies), ...patches("status", policies)]),
    ...within(caddyPodSelector && caddyNamespace, reads(RESOURCES.pods)),
    ...within(home, [{ resource: RESOURCES.leases, verbs: ["get", "create", "patch"], names: [NAME] }]),
    // The function reads a Namespace to see whether it is being deleted, and whether a selector matches its labels.
    ...within(ALL, readsClusterWide ? allReads : []),
    ...within(
      ALL,
      readsClusterWide || policyNamespace
        ? reads(RESOURCES.namespaces)
        : [{ resource: RESOURCES.namespaces, verbs: ["get"], names: namespaces }],
    ),
    ...watchesFor(settings, home).flatMap((watch) =>
      watch.namespaces.flatMap((namespace) =>
        watch.resources.flatMap(({ kind, resource }) =>
          within(kind === "Namespace" ? ALL : namespace, reads(resource), SOURCE_ACCOUNT),
        ),
      ),
    ),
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
