/** What is kept of an event, and what that asks of the loop. */
import type { Kind } from "../kube/cache.ts";
import type { ObjectVersion } from "../kube/reflector.ts";
import type { Key } from "../model/objects.ts";

/** What an event is about. It says when to look, and none of it ends up in a route. */
export type Subject =
  /** `everywhere`: the object is a policy or an auth Service in POLICY_NAMESPACE. */
  | { type: "object"; kind: Kind; object: ObjectVersion; workload?: Key; everywhere?: boolean }
  | { type: "caddy-pod"; object: ObjectVersion }
  /** A Caddy asks to be filled, since it lacks our route or a resync is overdue. */
  | { type: "fill" }
  /** These two list everything again. A ping's resync is also recorded in the Lease. */
  | { type: "resync" }
  | { type: "ping"; sentAt?: number; reload?: boolean };

export type Request = Subject & {
  /** The log fields that tie a line to the event behind it. */
  cause?: { eventId?: string; traceId?: string };
  /** It came from neither a Broker nor our PingSource, so someone waits for the answer. */
  direct?: boolean;
};

const DEPTHS = ["none", "revision", "config"] as const;

/** What a pass must do on each replica, besides writing what differs from the plan. */
export interface Demand {
  /**
   * How closely to look at Caddy before trusting what we last saw there. `revision` notices a lost route and another
   * instance's write, and `config` also an edit by hand. Every write is guarded by an ETag in any case.
   */
  depth: (typeof DEPTHS)[number];
  /** The pass may list Kubernetes in order to replace what another instance wrote. Only a request allows that. */
  takesOver: boolean;
  /** Replicas that are down are tried too. Otherwise those wait for the loop's next retry. */
  triesDown: boolean;
  /** The proxy reloads even if nothing differs. */
  reload: boolean;
}

export const NO_DEMAND: Demand = { depth: "none", takesOver: false, triesDown: false, reload: false };

export function demandOf(request: Request): Demand {
  // Most events carry a version and come in floods, so for those a look at Caddy's revision must do.
  const isRoutine = request.type === "object" && request.object.resourceVersion && !request.direct;
  const reload = request.type === "ping" && request.reload === true;
  return { depth: isRoutine ? "revision" : "config", takesOver: true, reload, triesDown: request.type !== "object" };
}

export const mergeDemands = (a: Demand, b: Demand): Demand => ({
  depth: DEPTHS.indexOf(a.depth) > DEPTHS.indexOf(b.depth) ? a.depth : b.depth,
  takesOver: a.takesOver || b.takesOver,
  triesDown: a.triesDown || b.triesDown,
  reload: a.reload || b.reload,
});

/** Whether the request waits for this replica even when it is down, and fails with it. */
export const dependsOn = (request: Request, replica: string): boolean =>
  request.type === "caddy-pod" ? request.object.name === replica : request.type !== "object";
