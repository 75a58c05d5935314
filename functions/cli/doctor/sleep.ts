import { keyOf } from "../../plan/model.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Context } from "../context.ts";
import { activityOf } from "../sleep-report.ts";
import { survey } from "../survey.ts";
import { type Finding, findings } from "./finding.ts";

export async function checkSleep(context: Context): Promise<Finding[]> {
  const { plan, replicas } = await survey(context);
  // The stored conditions too, since they tell of the function's rights and not of ours.
  const unavailable = plan.policies.flatMap(({ source, conditions }) => {
    const condition = [...conditions, ...source.conditions].find(({ type }) => type === "SleepUnavailable");
    return condition ? [`RoutePolicy ${keyOf(source)}: ${condition.message}`] : [];
  });
  if (!context.settings.sleep) return findings("sleep", unavailable, "Off, and no policy asks for it");
  const doubt = await activityOf(replicas).then(
    () => [],
    (error) => [`Nothing sleeps. ${messageOf(error)}`],
  );
  return findings("sleep", [...unavailable, ...doubt], "Every Caddy shows its activity");
}
