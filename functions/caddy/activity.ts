import { causeIn } from "../runtime/http.ts";
import type { AdminApi } from "./api.ts";

const MAX_SKEW_MS = 30_000;

/** Any of `10.0.0.1:80`, `10.0.0.1:80{request_100_5}`, `10.0.0.1:stream_100_5` and `[::ffff:10.0.0.1%stream_id]:80`. */
const UPSTREAM = /^\[?(?:::ffff:)?([\da-f.:]+?)(?:%([a-z]+)[^\]]*)?\]?:\d*\{?(?:([a-z]+)_(\d+)_(\d+))?\}?$/;

/** Reads the activity records of all replicas. It rejects if any one may be hiding activity, so that nothing sleeps. */
export async function readActivity(
  replicas: ReadonlyArray<{ name: string; caddy: { admin: AdminApi } }>,
): Promise<Activity> {
  const readAt = Date.now();
  const traffic = new Map<string, Traffic>();
  let since = 0;
  // One at a time, since each answer can be megabytes.
  for (const { caddy } of replicas) since = Math.max(since, await addRecords(caddy.admin, traffic));
  return { readAt, replicas: replicas.map(({ name }) => name), since, traffic };
}

async function upstreamsOf(admin: AdminApi): Promise<Array<{ address: string; num_requests: number }>> {
  const askedAt = Date.now();
  const { status, text, date } = await admin.get("/reverse_proxy/upstreams");
  if (status !== 200) throw new Error(`Caddy at ${admin.url} does not list its upstreams: ${causeIn(status, text)}`);
  if (date < askedAt - MAX_SKEW_MS || date > Date.now() + MAX_SKEW_MS) {
    throw new Error(`The clock of Caddy at ${admin.url} is more than ${MAX_SKEW_MS / 1000} s off`);
  }
  return JSON.parse(text);
}

/** Resolves to the time of the oldest record, since which this Caddy has not restarted. */
async function addRecords(admin: AdminApi, traffic: Map<string, Traffic>): Promise<number> {
  let oldest = Number.POSITIVE_INFINITY;
  for (const { address: name, num_requests: underWay } of await upstreamsOf(admin)) {
    const [, address, zone, record, start, size] = UPSTREAM.exec(name) ?? [];
    if (!address) continue;
    const known = traffic.get(address) ?? { ...NO_TRAFFIC };
    traffic.set(address, known);
    if (underWay > 0 && zone !== "ignored") known.hasStream = true;
    if (!record) continue;
    const at = (Number(start) + Number(size)) * 1000;
    oldest = Math.min(oldest, at);
    // A client opens its socket again at each `recheck`. If that counted as a request, `maxAwake` would never end.
    if (record !== "socket") known.requestAt = Math.max(known.requestAt, at);
    if (record !== "request") known.streamBeganAt = Math.max(known.streamBeganAt, at);
  }
  if (Number.isFinite(oldest)) return oldest;
  throw new Error(
    `Caddy at ${admin.url} shows no trace of any request. It must be 2.11.2 or later, with our readiness probe`,
  );
}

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
