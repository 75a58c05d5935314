import { type Grant, grantsFor, resourceOf } from "../../../eventing/generator/rbac.ts";
import { ALL } from "../../plan/model.ts";
import { type Check, failEach } from "../check.ts";
import type { Context } from "../context.ts";

/** Asks the API server about each right that the manifests grant. */
export async function checkRbac(context: Context): Promise<Check[]> {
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
  return failEach("rbac", details, "The function and its sources have the rights they need");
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
