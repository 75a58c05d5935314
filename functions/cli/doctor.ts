import { hasStatus } from "../kube/client.ts";
import { messageOf } from "../runtime/errors.ts";
import { checkCaddy, checkCaddyPods } from "./checks/caddy.ts";
import { checkResync, checkSources, checkTriggers } from "./checks/eventing.ts";
import { checkFunction } from "./checks/function.ts";
import { checkCrd, checkInstallations, checkRbac } from "./checks/installation.ts";
import {
  checkAuthServices,
  checkCertificates,
  checkOwners,
  checkPolicies,
  checkRoutes,
  checkServices,
  checkShares,
} from "./checks/routes.ts";
import { checkSleep, checkTogether } from "./checks/sleep.ts";
import { checkVersions } from "./checks/versions.ts";
import type { Context } from "./context.ts";
import { checksTable, fail, named, notChecked, type Printout, type Verdict } from "./output.ts";
import { type Snapshot, takeSnapshot } from "./snapshot.ts";

/** Each verdict is shown under its key here, unless it is a `Check` with a name of its own. */
const CHECKS: Record<string, (context: Context, snapshot: Snapshot) => Promise<Verdict[]> | Verdict[]> = {
  versions: checkVersions,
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
  "auth-services": checkAuthServices,
  certificates: checkCertificates,
  sleep: checkSleep,
  "sleep-together": checkTogether,
  resync: checkResync,
};

export async function doctor(context: Context): Promise<Printout> {
  const found = await takeSnapshot(context);
  let forbidden = 0;
  const verdictOn = (error: unknown): Verdict[] => {
    if (!hasStatus(error, 403)) return [fail(messageOf(error))];
    forbidden++;
    return [notChecked(messageOf(error))];
  };
  const runs = Object.entries(CHECKS).map(async ([name, run]) => {
    const verdicts = await (async () => run(context, found))().catch(verdictOn);
    return verdicts.map(({ fix, detail, ...rest }) =>
      named(name, { ...rest, detail: fix ? `${detail}. ${fix}` : detail }),
    );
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
