/** What goes wrong when a cluster has several installations. */
import { routePolicyCrd } from "../../../eventing/generator/crd.ts";
import { hasStatus } from "../../kube/client.ts";
import { pathOf } from "../../kube/resources.ts";
import { managerOf } from "../../plan/installations.ts";
import { ALL, keyOf, type Named } from "../../plan/model.ts";
import { type Check, fail, named, notChecked, ok, warn } from "../check.ts";
import type { Context } from "../context.ts";
import type { Snapshot } from "../snapshot.ts";
import { some } from "./routes.ts";

export function checkInstallations({ settings }: Context, { plan, results }: Snapshot): Check[] {
  const ifItIsGone = (installation: string | undefined, objects: readonly Named[]): string => {
    const namespaces = [...new Set(objects.map(({ namespace }) => namespace))].join();
    return `If it is gone or no longer lists them, run caddy-router cleanup -n ${installation} --base-domain ${settings.baseDomain} --namespaces ${namespaces} --keep-route`;
  };
  const twice = [...new Set(results.flatMap(({ rivals }) => rivals))].map((rival) => {
    const deployments = results.filter(({ rivals }) => rivals.includes(rival)).map(({ deployment }) => deployment);
    return fail(
      `The installation in namespace ${rival} also selects ${some(deployments.map(keyOf))}, which therefore cannot sleep. Narrow the settings of one. ${ifItIsGone(rival, deployments)}`,
    );
  });
  const stale = plan.policies
    .filter(({ role, source }) => role === "second" && source.conditions[0]?.observedGeneration !== source.generation)
    .map(({ source }) => {
      const manager = managerOf(source.marks);
      return warn(
        `The status of RoutePolicy ${keyOf(source)} is out of date, and the installation in namespace ${manager} writes it. ${ifItIsGone(manager, [source])}`,
      );
    });
  const found = [...twice, ...stale];
  return (found.length > 0 ? found : [ok("No other selects our Deployments")]).map((one) =>
    named("installations", one),
  );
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

/** All installations share the CRD. Under an older one, the API server hides fields that guard hosts. */
export async function checkCrd({ kube }: Context): Promise<Check[]> {
  const ours = routePolicyCrd();
  const resource = { group: "apiextensions.k8s.io", version: "v1", plural: "customresourcedefinitions" };
  const found = await kube
    .get<object>(pathOf(resource, ALL, ours.metadata.name))
    .catch((error) => (hasStatus(error, 403) ? null : Promise.reject(error)));
  if (found === null) return [named("crd", notChecked("You may not read CustomResourceDefinitions"))];
  const fix = "Apply the manifests of the newest installation again, and give the others --no-crd";
  if (!found)
    return [
      named(
        "crd",
        warn(`There is no RoutePolicy CRD, so hosts with an owner are closed, and nothing guards the others. ${fix}`),
      ),
    ];
  const missing = fieldsOf(ours).filter((field) => !fieldsOf(found).includes(field));
  const older = `The RoutePolicy CRD is an older version's, which hides ${some(missing)}. ${fix}`;
  return [named("crd", missing.length > 0 ? fail(older) : ok("It has every field"))];
}
