import { lastCoverage } from "../../kube/lease.ts";
import { keyOf } from "../../model/objects.ts";
import { ADD_TOGETHER } from "../../plan/policy/status.ts";
import { messageOf } from "../../runtime/errors.ts";
import { isWatched } from "../../sleep/group.ts";
import type { Context } from "../context.ts";
import { failEach, notChecked, type Verdict, warn } from "../output.ts";
import type { Snapshot } from "../snapshot.ts";
import { activityOf } from "../status/sleep.ts";

/** If idle checks are further apart, Caddy forgets activity between them, and long idle times are never reached. */
const LONGEST_GAP_MINUTES = 35;

/** Warns of workloads that stay awake because their policy does not set `together`. */
export function checkTogether(_: Context, { results }: Snapshot): Verdict[] {
  const awake = results.flatMap((result) => {
    const { workload, sleep } = result;
    const staysAwake = sleep !== "unknown" && sleep?.needsTogether && isWatched(result);
    return staysAwake ? `${keyOf(workload)} (RoutePolicy ${sleep.policy})` : [];
  });
  const heading = `These do not sleep, since they may call each other through a Service. ${ADD_TOGETHER}:`;
  return awake.length > 0 ? [warn([heading, ...awake].join("\n"))] : [];
}

export async function checkSleep(context: Context, { plan, replicas }: Snapshot): Promise<Verdict[]> {
  // The planned conditions reflect the CLI user's rights, so read the stored ones too, which reflect the function's.
  const unavailable = plan.policies.flatMap(({ source, role, conditions }) => {
    const condition = (role === "manager" ? [...conditions, ...source.conditions] : []).find(
      ({ type }) => type === "SleepUnavailable",
    );
    return condition ? [`RoutePolicy ${keyOf(source)}: ${condition.message}`] : [];
  });
  if (!context.settings.sleep) return failEach(unavailable, "Off, and no policy asks for it");
  const unread = replicas.find(({ caddyState }) => !caddyState);
  if (unread && unavailable.length === 0)
    return [notChecked(`${unread.name} cannot be read. If the function cannot read it either, nothing sleeps`)];
  const cannotTell = await activityOf(replicas).then(
    () => [],
    (error) => [`Nothing sleeps. ${messageOf(error)}`],
  );
  const coverage = await lastCoverage(context.kube, context.home);
  const { checkedAt = Date.now() } = coverage ?? {};
  const overdue =
    Date.now() - checkedAt > LONGEST_GAP_MINUTES * 60_000
      ? [`No idle check has ended well for ${LONGEST_GAP_MINUTES} minutes. See PING_SCHEDULE, and the function's log`]
      : [];
  const faults = [...unavailable, ...cannotTell, ...overdue];
  if (!coverage && faults.length === 0)
    return [
      warn(
        "No idle check has been recorded yet, so nothing sleeps",
        "If that lasts past the next ping, see the function's log",
      ),
    ];
  return failEach(faults, "Every Caddy shows its activity");
}
