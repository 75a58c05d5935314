import { ALL, keyOf } from "../plan/model.ts";
import type { Plan } from "../plan/plan.ts";
import type { Result } from "../plan/result.ts";
import type { Depth } from "./replica.ts";
import type { ReplicaSync } from "./replicas.ts";
import type { Request } from "./request.ts";

/** Replicas mostly agree. Where they differ, a Deployment's result is that of the replica with most of its routes. */
export function resultsOf(syncs: readonly ReplicaSync[]): readonly Result[] {
  const [first = [], ...others] = syncs.flatMap((sync) => (sync.state === "synced" ? [sync.results] : []));
  const routed = ({ hosts }: Result): number => hosts.filter(({ route }) => route).length;
  const better = (best: Result, other: Result | undefined): Result =>
    other && other !== best && other.deployment === best.deployment && routed(other) > routed(best) ? other : best;
  if (others.length === 0) return first;
  return first.map((result, index) => others.reduce((best, results) => better(best, results[index]), result));
}

export function resultsAbout(request: Request, results: readonly Result[]): readonly Result[] {
  if (request.type !== "object" || request.everywhere) return results;
  return results.filter(({ deployment }) =>
    request.deployment ? keyOf(deployment) === request.deployment : deployment.namespace === request.object.namespace,
  );
}

/** A failed read fails the events of its own namespace, and a failed replica its own. Both fail a resync. */
export function failuresOf(request: Request, plan: Plan, syncs: readonly ReplicaSync[]): string[] {
  const noneTook = request.type !== "caddy-pod" && syncs.every((sync) => sync.state === "failed");
  const errors = syncs.flatMap((sync) =>
    sync.state === "failed" && (noneTook || (dependsOn(request, sync.name) && !sync.leaving)) ? [sync.error] : [],
  );
  const plans = [plan, ...syncs.flatMap((sync) => (sync.state === "synced" ? [sync.plan] : []))];
  const unread = plans
    .flatMap(({ state }) => state.failures)
    .filter(
      ({ namespace }) =>
        request.type !== "object" || request.everywhere || namespace === ALL || namespace === request.object.namespace,
    );
  return [...new Set([...errors, ...unread.map(({ message }) => message)])];
}

/** Whether the request waits for this replica even when it is down. */
export function dependsOn(request: Request, replica: string): boolean {
  return request.type === "caddy-pod" ? request.object.name === replica : request.type !== "object";
}

/** Most events carry a version and come in floods, so for those a look at Caddy's revision must do. */
export function depthFor(request: Request): Depth {
  if (request.type === "ping" && request.reload) return "reload";
  return request.type === "object" && request.object.resourceVersion && !request.direct ? "revision" : "config";
}

/** A name for each thing that a stranger's revision lacks, on these replicas or on all. */
export const missingIn = (syncs: readonly ReplicaSync[], replicas?: readonly string[]): string[] =>
  syncs.flatMap((sync) =>
    sync.state === "foreign" && (replicas?.includes(sync.name) ?? true)
      ? [...(sync.intact ? [] : [sync.name]), ...sync.missing.map(({ route }) => `${sync.name} ${route.id}`)]
      : [],
  );
