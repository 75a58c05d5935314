import { routePolicyCrd } from "../../../eventing/generator/crd.ts";
import { type Grant, grantsFor, resourceOf } from "../../../eventing/generator/rbac.ts";
import { hasStatus } from "../../kube/client.ts";
import { pathOf } from "../../kube/resources.ts";
import { ALL, keyOf, type Named } from "../../model/objects.ts";
import { managerOf } from "../../plan/installations.ts";
import type { Context } from "../context.ts";
import { fail, failEach, notChecked, ok, some, type Verdict, warn } from "../output.ts";
import type { Snapshot } from "../snapshot.ts";

/** Asks the API server about each right that the manifests grant. */
export async function checkRbac(context: Context): Promise<Verdict[]> {
  const faults = new Map<string, string[]>();
  for (const grant of grantsFor(context.settings, context.home)) {
    const allowed = await Promise.all(grant.verbs.map((verb) => isAllowed(context, grant, verb)));
    const denied = grant.verbs.filter((_, index) => !allowed[index]);
    const who = `${grant.account} ${grant.namespace === ALL ? "cluster-wide" : `in namespace ${grant.namespace}`}`;
    if (denied.length > 0) faults.set(who, [...(faults.get(who) ?? []), `${denied.join("/")} ${resourceOf(grant)}`]);
  }
  const details = [...faults].map(
    ([who, rights]) => `ServiceAccount ${who} cannot ${rights.join(", ")}. Apply the manifests again`,
  );
  return failEach(details, "The function and its sources have the rights they need");
}

async function isAllowed({ kube, home }: Context, grant: Grant, verb: string): Promise<boolean> {
  const { account, namespace, resource, subresource, names = [undefined] } = grant;
  const reviews = names.map((name) =>
    kube.create<{ status: { allowed: boolean } }>("/apis/authorization.k8s.io/v1/subjectaccessreviews", {
      spec: {
        user: `system:serviceaccount:${home}:${account}`,
        groups: ["system:authenticated", "system:serviceaccounts", `system:serviceaccounts:${home}`],
        resourceAttributes: {
          namespace: namespace === ALL ? undefined : namespace,
          group: resource.group,
          resource: resource.plural,
          subresource,
          name,
          verb,
        },
      },
    }),
  );
  return (await Promise.all(reviews)).every(({ status }) => status.allowed);
}

/** Reports workloads that another installation selects too, and policies whose status it leaves out of date. */
export function checkInstallations({ settings }: Context, { plan, results }: Snapshot): Verdict[] {
  const cleanupAdvice = (installation: string | undefined, objects: readonly Named[]): string => {
    const namespaces = [...new Set(objects.map(({ namespace }) => namespace))].join();
    return `If it is gone or no longer lists them, run caddy-router cleanup -n ${installation} --base-domain ${settings.baseDomain} --namespaces ${namespaces} --keep-route`;
  };
  const twice = [...new Set(results.flatMap(({ rivals }) => rivals))].map((rival) => {
    const workloads = results.filter(({ rivals }) => rivals.includes(rival)).map(({ workload }) => workload);
    return fail(
      `The installation in namespace ${rival} also selects ${some(workloads.map(keyOf))}, which therefore cannot sleep. Narrow the settings of one. ${cleanupAdvice(rival, workloads)}`,
    );
  });
  const stale = plan.policies
    .filter(({ role, source }) => role === "second" && source.conditions[0]?.observedGeneration !== source.generation)
    .map(({ source }) => {
      const manager = managerOf(source.marks);
      return warn(
        `The status of RoutePolicy ${keyOf(source)} is out of date, and the installation in namespace ${manager} writes it. ${cleanupAdvice(manager, [source])}`,
      );
    });
  const found = [...twice, ...stale];
  return found.length > 0 ? found : [ok("No other selects our workloads")];
}

interface Schema {
  properties?: Record<string, Schema>;
  items?: Schema;
}

const fieldsIn = ({ properties = {}, items }: Schema): string[] =>
  Object.entries(items?.properties ?? properties).flatMap(([name, field]) => [
    name,
    ...fieldsIn(field).map((inner) => `${name}.${inner}`),
  ]);

const fieldsOf = (crd: object): string[] => fieldsIn(Object(crd).spec.versions[0].schema.openAPIV3Schema);

/** All installations share the CRD. If it lacks a field that guards a host, the API server hides that field. */
export async function checkCrd({ kube }: Context): Promise<Verdict[]> {
  const ours = routePolicyCrd();
  const resource = { group: "apiextensions.k8s.io", version: "v1", plural: "customresourcedefinitions" };
  const found = await kube
    .get<object>(pathOf(resource, ALL, ours.metadata.name))
    .catch((error) => (hasStatus(error, 403) ? null : Promise.reject(error)));
  if (found === null) return [notChecked("You may not read CustomResourceDefinitions")];
  const fix = "Apply the manifests of the newest installation again, and give the others CRD: false";
  if (!found)
    return [
      warn(`There is no RoutePolicy CRD, so hosts with an owner are closed, and nothing guards the others. ${fix}`),
    ];
  const missing = fieldsOf(ours).filter((field) => !fieldsOf(found).includes(field));
  const older = `The RoutePolicy CRD is an older version's, which hides ${some(missing)}. ${fix}`;
  return [missing.length > 0 ? fail(older) : ok("It has every field")];
}
