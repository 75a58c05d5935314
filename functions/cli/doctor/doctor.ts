import { messageOf } from "../../runtime/errors.ts";
import type { Context } from "../context.ts";
import { type Printout, paint, table } from "../output.ts";
import { checkCaddy } from "./caddy.ts";
import { checkResync, checkSources, checkTriggers } from "./eventing.ts";
import { findings } from "./finding.ts";
import { checkRbac } from "./rbac.ts";
import { checkSleep } from "./sleep.ts";

const CHECKS = {
  rbac: checkRbac,
  "admin-api": checkCaddy,
  sources: checkSources,
  triggers: checkTriggers,
  resync: checkResync,
  sleep: checkSleep,
};
const TONES = { ok: "good", warn: "doubtful", fail: "bad" } as const;

export async function doctor(context: Context): Promise<Printout> {
  const runs = Object.entries(CHECKS).map(([name, run]) =>
    run(context).catch((error) => findings(name, [messageOf(error)], "")),
  );
  const checks = (await Promise.all(runs)).flat();
  const rows = checks.flatMap(({ check, result, detail }) =>
    detail
      .split("\n")
      .map((line, index) => (index === 0 ? [check, paint(TONES[result], result), line] : ["", "", line])),
  );
  const failures = checks.filter(({ result }) => result === "fail").length;
  return {
    json: { checks },
    text: table([["CHECK", "RESULT", "DETAIL"], ...rows]),
    errors: failures > 0 ? [`${failures} of ${checks.length} checks failed`] : [],
  };
}
