import type { Kind } from "../kube/cache.ts";
import type { ObjectVersion } from "../kube/reflector.ts";
import { ALL, type Key, keyOf } from "../model/objects.ts";
import type { Plan } from "../plan/plan.ts";
import type { Result } from "../plan/result.ts";
import type { Change } from "../plan/route.ts";
import type { Log } from "../runtime/log.ts";
import type { ReplicaSync } from "./loop.ts";
import type { Depth } from "./replica.ts";

/** The log fields that tie a line to the event behind it. */
export interface Cause {
  eventId?: string;
  traceId?: string;
}

/** What an event is about. It says when to look, and none of it ends up in a route. */
export type Subject =
  /** `everywhere`: the object is a policy or an auth Service in POLICY_NAMESPACE. */
  | { type: "object"; kind: Kind; object: ObjectVersion; deployment?: Key; everywhere?: boolean }
  | { type: "caddy-pod"; object: ObjectVersion }
  /** A Caddy asks to be filled, since it lacks our route or a resync is overdue. */
  | { type: "fill" }
  /** Everything is listed again. A ping's resync is also recorded in the Lease. */
  | { type: "resync" }
  | { type: "ping"; sentAt?: number; reload?: boolean };

/** All that is kept of an event. */
export type Request = Subject & {
  cause?: Cause;
  /** It came from neither a Broker nor our PingSource, so someone waits for the answer. */
  direct?: boolean;
};

/** What became of a request. Any failure means that its event should be sent again. */
export interface Outcome {
  /** The routes that changed while the request waited. */
  changes: Change[];
  /** Those of the Deployments that the request is about. */
  results: readonly Result[];
  failures: string[];
}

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
    const causes = new Map(requests.map((one) => [one.type === "object" ? one.deployment : undefined, one.cause]));
    for (const { action, route } of changes) {
      const { id, host, upstream, deployment } = route;
      const cause = causes.get(deployment) ?? causes.get(undefined);
      this.#log.info({ ...cause, replica, id, host, upstream }, `route ${action}d`);
    }
    for (const [request, seen] of this.#waiting) {
      for (const change of request.direct ? changes : []) seen.set(change.route.id, change);
    }
  }
}
