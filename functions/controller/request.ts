import type { Kind } from "../kube/cache.ts";
import type { ObjectVersion } from "../kube/reflector.ts";
import type { Key } from "../plan/model.ts";
import type { Result } from "../plan/result.ts";
import type { Change } from "../plan/route.ts";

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
