import { hasStatus } from "../../kube/client.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Context } from "../context.ts";
import { type Printout, paintResult, table } from "../output.ts";
import { type Survey, survey } from "../survey.ts";
import { checkCaddy } from "./caddy.ts";
import { checkCaddyPods } from "./caddy-pods.ts";
import { checkResync, checkSources, checkTriggers } from "./eventing.ts";
import { type Finding, findings, notChecked } from "./finding.ts";
import { checkFunction } from "./function.ts";
import { checkRbac } from "./rbac.ts";
import { checkPolicies, checkRoutes, checkWay } from "./routes.ts";
import { checkSleep } from "./sleep.ts";

const CHECKS: Record<string, (context: Context, survey: Survey) => Promise<Finding[]> | Finding[]> = {
  rbac: checkRbac,
  "admin-api": checkCaddy,
  "caddy-pods": checkCaddyPods,
  function: checkFunction,
  sources: checkSources,
  triggers: checkTriggers,
  routes: checkRoutes,
  policies: checkPolicies,
  "auth-services": checkWay,
  sleep: checkSleep,
  resync: checkResync,
};

export async function doctor(context: Context): Promise<Printout> {
  const found = await survey(context);
  let forbidden = 0;
  const runs = Object.entries(CHECKS).map(async ([name, run]) => {
    try {
      return await run(context, found);
    } catch (error) {
      if (!hasStatus(error, 403)) return findings(name, [messageOf(error)], "");
      forbidden++;
      return [notChecked(name, messageOf(error))];
    }
  });
  const checks = (await Promise.all(runs)).flat();
  const rows = checks.flatMap(({ check, result, detail }) =>
    detail.split("\n").map((line, index) => (index === 0 ? [check, paintResult(result), line] : ["", "", line])),
  );
  const failures = checks.filter(({ result }) => result === "fail").length;
  return {
    json: { checks },
    text: table([["CHECK", "RESULT", "DETAIL"], ...rows]),
    errors: [
      ...new Set(found.plan.state.failures.map(({ message }) => message)),
      ...(failures > 0 ? [`${failures} of ${checks.length} checks failed`] : []),
      ...(forbidden > 0 ? [`You lack the rights for ${forbidden} of the checks`] : []),
    ],
  };
}
