/** These checks judge by the plan, so before an upgrade they list what the new version would close or void. */
import { keyOf } from "../../plan/model.ts";
import { voidsShares } from "../../plan/policy/share.ts";
import { refusalsOf, uncheckedHostsOf } from "../../plan/result.ts";
import { type Check, fail, named, ok, warn } from "../check.ts";
import type { Context } from "../context.ts";
import type { Snapshot } from "../snapshot.ts";

export function checkOwners({ settings }: Context, { results }: Snapshot): Check[] {
  const closed = results.flatMap((result) =>
    uncheckedHostsOf(result).map((host) => `${host} (${keyOf(result.deployment)})`),
  );
  if (closed.length === 0) return [named("owners", ok("No host is closed for want of a policy that checks its owner"))];
  const fix = settings.policyNamespace
    ? "Apply a RoutePolicy with auth.forward.ownership"
    : "Apply a RoutePolicy with auth.forward.ownership, and set POLICY_NAMESPACE if it is in another namespace";
  const heading = `No RoutePolicy checks the owner or the shares of these hosts, which closes them. ${fix}:`;
  return [named("owners", fail([heading, ...closed].join("\n")))];
}

export function checkServices(_: Context, { results }: Snapshot): Check[] {
  const refused = results.flatMap(({ hosts }) =>
    hosts.flatMap(({ claim, refusal }) =>
      refusal?.reason === "ServiceRefused" ? `${claim.host}: ${refusal.message}` : [],
    ),
  );
  const heading = "These hosts in service mode have no route:";
  return refused.length > 0 ? [named("services", warn([heading, ...refused].join("\n")))] : [];
}

export function checkShares(_: Context, { results }: Snapshot): Check[] {
  const voided = results.flatMap((result) =>
    refusalsOf(result)
      .filter(voidsShares)
      .map(({ message }) => `${keyOf(result.deployment)}: ${message}`),
  );
  const heading = "Only the owner gets into these Deployments, since their shares are void:";
  return [named("shares", voided.length > 0 ? warn([heading, ...voided].join("\n")) : ok("None is ambiguous"))];
}
