import { keyOf } from "../../plan/model.ts";
import { uncheckedHostsOf } from "../../plan/result.ts";
import { type Check, fail, named, ok } from "../check.ts";
import type { Context } from "../context.ts";
import type { Snapshot } from "../snapshot.ts";

/** It judges by the plan, so before an upgrade it lists the hosts that the new version would close. */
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
