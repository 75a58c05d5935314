import { setTimeout as sleep } from "node:timers/promises";
import type { Target } from "./fake-api.ts";
import type { FakeCluster } from "./fake-cluster.ts";

const BOOKMARK_INTERVAL_MS = 60_000;

/** What befalls a watch before it sends a change: a delay in milliseconds, or its end. */
export type Fate = number | "hang" | "end" | "expire";

const line = (type: string, object: object) => `${JSON.stringify({ type, object })}\n`;

/** The lines of one watch. Changes come in order, each no sooner than its delay after it was made. */
export async function* watch(cluster: FakeCluster, target: Target, { signal, timeoutMs }, nextFate: () => Fate) {
  let [version, sentAt] = [target.watchAfter, performance.now()];
  const sleepUntil = (time: number) => sleep(Math.max(0, time - performance.now()), undefined, { signal });
  for (; ; sentAt = performance.now()) {
    const change = await nextChange(cluster, target, version, signal);
    if (!change) {
      version = cluster.version;
      yield line("BOOKMARK", { metadata: { resourceVersion: cluster.resourceVersionOf(version) } });
      continue;
    }
    const fate = nextFate();
    if (fate === "end") return;
    if (fate === "expire") return yield line("ERROR", { code: 410, message: "too old resource version" });
    const dueAt = fate === "hang" ? Number.POSITIVE_INFINITY : change.time + fate;
    await sleepUntil(Math.min(dueAt, sentAt + timeoutMs));
    if (dueAt > sentAt + timeoutMs) throw new Error("Body Timeout Error");
    version = change.version;
    yield line(change.type, change.object);
  }
}

/** Resolves to nothing when it is time for a bookmark. */
async function nextChange(cluster: FakeCluster, { includes }: Target, after: number, signal: AbortSignal) {
  const find = () => cluster.history.slice(after).find(({ object }) => includes(object));
  signal.throwIfAborted();
  if (find()) return find();
  await new Promise<void>((resolve) => {
    const onChange = ({ object }) => includes(object) && wake();
    const timer = setTimeout(wake, BOOKMARK_INTERVAL_MS);
    function wake() {
      clearTimeout(timer);
      cluster.listeners.delete(onChange);
      signal.removeEventListener("abort", wake);
      resolve();
    }
    cluster.listeners.add(onChange);
    signal.addEventListener("abort", wake);
  });
  signal.throwIfAborted();
  return find();
}
