import type { Key } from "../plan/model.ts";
import type { Scope } from "../plan/scope.ts";
import type { Versions } from "../plan/view.ts";

/** One version of a Deployment or of its Pod. */
export interface Sighting {
  kind: keyof Versions;
  version: string;
  namespace: string;
  deployment: Key;
}

/** The log fields that tie a line to the event behind it. */
export interface Cause {
  eventId?: string;
  traceId?: string;
}

/** All that is kept of an event. It says where to look, and none of it ends up in a route. */
export interface Hint {
  scope: Scope;
  cause: Cause;
  /** The event is about this Caddy Pod alone. */
  replica?: string;
  /** The event needs no pass if an earlier one saw this version. */
  sighting?: Sighting;
  /** When the event was sent. */
  sentAt?: number;
}
