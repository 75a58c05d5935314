/** What became of a request, put together from what each replica made of the plan. */
import { ALL, keyOf } from "../model/objects.ts";
import type { Plan } from "../plan/plan.ts";
import type { Result } from "../plan/result.ts";
import type { Change } from "../plan/route.ts";
import type { Log } from "../runtime/log.ts";
import type { Replica, Sync } from "./replica.ts";
import { dependsOn, type Request } from "./request.ts";

export interface Outcome {
  /** The routes that changed while the request waited. */
  changes: Change[];
  /** Those of the workloads that the request is about. */
  results: readonly Result[];
  /** If there is any, the event should be sent again. */
  failures: string[];
}

/** Replicas mostly agree. Where they differ, a workload's result is that of the replica with most of its routes. */
export function resultsOf(syncs: ReadonlyArray<Sync | undefined>): readonly Result[] {
  const [first = [], ...others] = syncs.flatMap((sync) => (sync?.state === "synced" ? [sync.results] : []));
  const routed = ({ hosts }: Result): number => hosts.filter(({ route }) => route).length;
  const better = (best: Result, other: Result | undefined): Result =>
    other && other !== best && other.workload === best.workload && routed(other) > routed(best) ? other : best;
  if (others.length === 0) return first;
  return first.map((result, index) => others.reduce((best, results) => better(best, results[index]), result));
}

export function resultsAbout(request: Request, results: readonly Result[]): readonly Result[] {
  if (request.type !== "object" || request.everywhere) return results;
  return results.filter(({ workload }) =>
    request.workload ? keyOf(workload) === request.workload : workload.namespace === request.object.namespace,
  );
}

/**
 * A namespace that cannot be read fails its own events, and a replica that is down fails those of its own Pod. Both fail a
 * resync. If no replica took the plan, every event about a workload fails.
 */
export function failuresOf(request: Request, plan: Plan, replicas: readonly Replica[]): string[] {
  const noneTook = request.type !== "caddy-pod" && replicas.every(({ isDown }) => isDown);
  const errors = replicas.flatMap(({ name, leaving, last }) =>
    last?.state === "failed" && (noneTook || (dependsOn(request, name) && !leaving)) ? [last.error] : [],
  );
  const concerns = (namespace: string): boolean =>
    request.type !== "object" || request.everywhere || namespace === ALL || namespace === request.object.namespace;
  // A replica may have ended on a later plan. Where that could not read a namespace, it takes whatever Caddy holds for right.
  const unread = [plan, ...replicas.flatMap(({ last }) => (last && last.state !== "failed" ? [last.plan] : []))]
    .flatMap(({ state }) => state.failures)
    .filter(({ namespace }) => concerns(namespace));
  return [...new Set([...errors, ...unread.map(({ message }) => message)])];
}

/** Logs each change of a route, and tells it to the requests that are waiting when it is made. */
export class ChangeLog {
  readonly #log: Log;
  readonly #waiting = new Map<Request, Map<string, Change>>();

  constructor(log: Log) {
    this.#log = log;
  }

  /** Returns a function that ends the wait, and gives a direct caller the changes meanwhile, one for each route. */
  follow(request: Request): () => Change[] {
    const changes = new Map<string, Change>();
    this.#waiting.set(request, changes);
    return () => {
      this.#waiting.delete(request);
      return [...changes.values()];
    };
  }

  record(replica: string, changes: readonly Change[]): void {
    const requests = [...this.#waiting.keys()];
    const causes = new Map(requests.map((one) => [one.type === "object" ? one.workload : undefined, one.cause]));
    for (const { action, route } of changes) {
      const { id, host, upstream, workload } = route;
      const cause = causes.get(workload) ?? causes.get(undefined);
      this.#log.info({ ...cause, replica, id, host, upstream }, `route ${action}d`);
    }
    for (const [request, seen] of this.#waiting) {
      for (const change of request.direct ? changes : []) seen.set(change.route.id, change);
    }
  }
}
