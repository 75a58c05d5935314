import { Counter, Gauge, Histogram, Registry } from "prom-client";

export interface Sample {
  event?: "done" | "failed" | "ignored" | "invalid" | "overloaded";
  reconcileSeconds?: number;
  write?: "applied" | "conflict" | "rejected" | "unknown";
  resyncedAt?: number;
}

/** The values that are worked out only when asked for. */
export interface Gauges {
  routesByReplica: ReadonlyMap<string, number>;
  deploymentsByReason: ReadonlyMap<string, number>;
}

export interface Instruments {
  record(sample: Sample): void;
  scrape(gauges: Gauges): Promise<{ contentType: string; text: string }>;
}

export function createInstruments(): Instruments {
  const registry = new Registry();
  const about = (name: string, help: string, ...labelNames: string[]) => ({
    name: `caddy_router_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const events = new Counter(about("events_total", "Events, by outcome.", "outcome"));
  const durations = new Histogram(about("reconcile_duration_seconds", "Time from an event to its answer."));
  const writes = new Counter(about("caddy_writes_total", "Writes to Caddy, by outcome.", "outcome"));
  const routes = new Gauge(about("routes", "Routes in each Caddy replica.", "replica"));
  const deployments = new Gauge(about("deployments", "Deployments seen since start, by reason.", "reason"));
  const lastResync = new Gauge(about("last_resync_timestamp_seconds", "This instance's last successful full resync."));
  return {
    record({ event, reconcileSeconds, write, resyncedAt }) {
      if (event) events.inc({ outcome: event });
      if (reconcileSeconds) durations.observe(reconcileSeconds);
      if (write) writes.inc({ outcome: write });
      if (resyncedAt) lastResync.set(resyncedAt / 1000);
    },
    async scrape({ routesByReplica, deploymentsByReason }) {
      routes.reset();
      deployments.reset();
      for (const [replica, count] of routesByReplica) routes.set({ replica }, count);
      for (const [reason, count] of deploymentsByReason) deployments.set({ reason }, count);
      return { contentType: registry.contentType, text: await registry.metrics() };
    },
  };
}
