import { hasStatus } from "../kube/client.ts";
import { messageOf } from "../runtime/errors.ts";
import { checkCaddy, checkCaddyPods } from "./checks/caddy.ts";
import { checkResync, checkSources, checkTriggers } from "./checks/eventing.ts";
import { checkFunction } from "./checks/function.ts";
import { checkCrd, checkInstallations, checkRbac } from "./checks/installation.ts";
import { checkOwners, checkPolicies, checkRoutes, checkServices, checkShares, checkWay } from "./checks/routes.ts";
import { checkSleep, checkTogether } from "./checks/sleep.ts";
import type { Context } from "./context.ts";
import { type Check, checksTable, failEach, named, notChecked, type Printout } from "./output.ts";
import { type Snapshot, takeSnapshot } from "./snapshot.ts";

const CHECKS: Record<string, (context: Context, snapshot: Snapshot) => Promise<Check[]> | Check[]> = {
  rbac: checkRbac,
  crd: checkCrd,
  "admin-api": checkCaddy,
  "caddy-pods": checkCaddyPods,
  function: checkFunction,
  sources: checkSources,
  triggers: checkTriggers,
  routes: checkRoutes,
  installations: checkInstallations,
  policies: checkPolicies,
  owners: checkOwners,
  services: checkServices,
  shares: checkShares,
  "auth-services": checkWay,
  sleep: checkSleep,
  "sleep-together": checkTogether,
  resync: checkResync,
};

export async function doctor(context: Context): Promise<Printout> {
  const found = await takeSnapshot(context);
  let forbidden = 0;
  const runs = Object.entries(CHECKS).map(async ([name, run]) => {
    try {
      return await run(context, found);
    } catch (error) {
      if (!hasStatus(error, 403)) return failEach(name, [messageOf(error)], "");
      forbidden++;
      return [named(name, notChecked(messageOf(error)))];
    }
  });
  const checks = (await Promise.all(runs)).flat();
  const failures = checks.filter(({ result }) => result === "fail").length;
  return {
    json: { checks },
    text: checksTable("CHECK", checks),
    errors: [
      ...new Set(found.plan.state.failures.map(({ message }) => message)),
      ...(failures > 0 ? [`${failures} of ${checks.length} checks failed`] : []),
      ...(forbidden > 0 ? [`You lack the rights for ${forbidden} of the checks`] : []),
    ],
  };
}
