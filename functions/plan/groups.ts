/** What follows for a workload from the others that sleep and wake with it. */
import type { Key } from "../model/objects.ts";
import { whyStuck } from "../model/waiting-reasons.ts";
import { memoizer } from "../runtime/memoize.ts";
import type { HostResult, Result } from "./result.ts";

/** The policy that defines its group. While policies cannot be applied, it stays in the group that it slept with. */
export function groupPolicyOf({ sleep, workload }: Result): Key | undefined {
  if (sleep === "unknown") return workload.slept?.group;
  return sleep?.settings.together ? sleep.policy : undefined;
}

/** Absent for a workload that sleeps by itself. */
export function groupKeyOf(result: Result): string | undefined {
  const policy = groupPolicyOf(result);
  return policy && `${result.workload.namespace} ${policy}`;
}

/** It has no Ready Pod, and nothing shows that it will not get one. */
export const isStarting = ({ workload, pods }: Result): boolean =>
  workload.replicas > 0 && !pods.some(({ ready }) => ready) && !whyStuck(workload, pods);

const isCrashing = ({ hosts: [main] }: Result): boolean => main?.route?.config.waitingReason === "CrashLoopBackOff";

const memoized = memoizer<Result>();

/** Many apps exit until their database is there. So while another member of its group is starting, a crash is only a wait. */
export function excusingCrashes(results: readonly Result[]): readonly Result[] {
  if (!results.some((result) => isCrashing(result) && groupPolicyOf(result))) return results;
  const starting = new Set(results.filter(isStarting).flatMap((result) => groupKeyOf(result) ?? []));
  const waiting = (host: HostResult): HostResult =>
    host.route
      ? { ...host, route: { ...host.route, config: { ...host.route.config, waitingReason: undefined } } }
      : host;
  return results.map((result) =>
    isCrashing(result) && starting.has(groupKeyOf(result) ?? "")
      ? memoized(result, [], () => ({ ...result, hosts: result.hosts.map(waiting) }))
      : result,
  );
}
