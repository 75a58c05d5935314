import type { StoredActivity } from "./model.ts";
import { type Result, sleepOf } from "./result.ts";
import { hasClock, keptAwakeUntil } from "./sleep.ts";

/** What Caddy remembers of one address. Each time is the end of a bucket, so it is never too early. */
export interface Traffic {
  requestAt: number;
  streamBeganAt: number;
  /** A WebSocket or any other request is under way. Caddy leaves no record when one ends. */
  hasStream: boolean;
}

export const NO_TRAFFIC: Traffic = {
  requestAt: 0,
  streamBeganAt: 0,
  hasStream: false,
};

/** What all Caddy replicas remember. */
export interface Activity {
  readAt: number;
  replicas: string[];
  /** No replica has forgotten anything after this time. */
  since: number;
  traffic: ReadonlyMap<string, Traffic>;
}

/** What one idle check leaves in the Lease for the next. */
export interface Coverage {
  checkedAt: number;
  replicas: string[];
  /** All activity after this time is in Caddy, or else in its Deployment's status. */
  since: number;
  /** When a replica was last found to be gone, and with it what it knew. */
  lostAt: number;
}

/** Caddy forgets after an hour, so what is older than this is copied to the Deployment's status. */
const COPY_AFTER_MS = 25 * 60_000;

export function extendCoverage(last: Coverage | undefined, { readAt, replicas, since }: Activity): Coverage {
  const isUnbroken = last !== undefined && since <= last.checkedAt - COPY_AFTER_MS;
  const hasLost = last?.replicas.some((name) => !replicas.includes(name));
  return {
    checkedAt: readAt,
    replicas,
    since: isUnbroken ? Math.min(last.since, since) : since,
    lostAt: hasLost ? readAt : (last?.lostAt ?? 0),
  };
}

export interface Idleness {
  /** The last activity that is known of, or else when the Pod turned Ready or the policy began. */
  activeAt: number;
  /** Infinite when it is kept awake for good. */
  sleepsAt: number;
  /** What must be written to its status for a later check to come to the same result. */
  record?: StoredActivity;
}

function trafficAt(addresses: readonly string[], activity: Activity): Traffic {
  const all = addresses.map((address) => activity.traffic.get(address) ?? NO_TRAFFIC);
  return {
    requestAt: Math.max(...all.map(({ requestAt }) => requestAt)),
    streamBeganAt: Math.max(...all.map(({ streamBeganAt }) => streamBeganAt)),
    hasStream: all.some(({ hasStream }) => hasStream),
  };
}

/** When a Deployment may sleep. Nothing for one that has no sleep policy or no Ready Pod. */
export function idlenessOf(result: Result, activity: Activity, last: Coverage | undefined): Idleness | undefined {
  const { deployment, running } = result;
  const sleep = sleepOf(result);
  if (!sleep || !running) return undefined;
  const now = activity.readAt;
  const stored = hasClock(result) ? deployment.activity : undefined;
  if (!stored) return { activeAt: now, sleepsAt: Math.max(now + sleep.after * 1000, keptAwakeUntil(deployment)) };
  const traffic = trafficAt([...running.addresses, running.via ?? ""], activity);

  // A stream counts until the check that finds it gone.
  const streamHasEnded = !traffic.hasStream && (stored.streaming || traffic.streamBeganAt > (last?.checkedAt ?? 0));
  const seen: StoredActivity = {
    requestAt: Math.max(stored.requestAt, traffic.requestAt),
    streamAt: streamHasEnded ? now : stored.streamAt,
    streaming: traffic.hasStream,
    via: running.via,
  };
  const isFading = seen.requestAt > stored.requestAt && seen.requestAt < now - COPY_AFTER_MS;
  const mustRecord = streamHasEnded || seen.streaming !== stored.streaming || isFading;

  const { since, lostAt } = extendCoverage(last, activity);
  const requestAt = Math.max(seen.requestAt, running.readyAt);
  const streamAt = traffic.hasStream ? now : seen.streamAt;
  const quietFrom = Math.max(requestAt, since, lostAt);
  const { after, maxAwake = Number.POSITIVE_INFINITY } = sleep;
  return {
    activeAt: Math.min(now, Math.max(requestAt, streamAt)),
    sleepsAt: Math.max(
      quietFrom + after * 1000,
      Math.min(streamAt + after * 1000, quietFrom + maxAwake * 1000),
      keptAwakeUntil(deployment),
      deployment.backOffUntil ?? 0,
    ),
    record: mustRecord ? seen : undefined,
  };
}
