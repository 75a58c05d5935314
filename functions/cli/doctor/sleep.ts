import { lastCoverage } from "../../kube/lease.ts";
import { keyOf } from "../../plan/model.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Context } from "../context.ts";
import { activityOf } from "../sleep-report.ts";
import type { Survey } from "../survey.ts";
import { type Finding, findings, notChecked } from "./finding.ts";

/** Further apart, checks miss activity that Caddy has forgotten, and long idle times never end. */
const LONGEST_GAP_MINUTES = 35;

export async function checkSleep(context: Context, { plan, replicas }: Survey): Promise<Finding[]> {
  // The stored conditions too, since they tell of the function's rights and not of ours.
  const unavailable = plan.policies.flatMap(({ source, conditions }) => {
    const condition = [...conditions, ...source.conditions].find(({ type }) => type === "SleepUnavailable");
    return condition ? [`RoutePolicy ${keyOf(source)}: ${condition.message}`] : [];
  });
  if (!context.settings.sleep) return findings("sleep", unavailable, "Off, and no policy asks for it");
  const unread = replicas.find(({ snapshot }) => !snapshot);
  if (unread && unavailable.length === 0)
    return [
      notChecked("sleep", `${unread.name} cannot be read. If the function cannot read it either, nothing sleeps`),
    ];
  const doubt = await activityOf(replicas).then(
    () => [],
    (error) => [`Nothing sleeps. ${messageOf(error)}`],
  );
  const { checkedAt = Date.now() } = (await lastCoverage(context.kube, context.home)) ?? {};
  const overdue =
    Date.now() - checkedAt > LONGEST_GAP_MINUTES * 60_000
      ? [`No idle check has ended well for ${LONGEST_GAP_MINUTES} minutes. See PING_SCHEDULE, and the function's log`]
      : [];
  return findings("sleep", [...unavailable, ...doubt, ...overdue], "Every Caddy shows its activity");
}
