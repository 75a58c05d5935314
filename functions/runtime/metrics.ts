import { Counter, Gauge, Histogram, Registry } from "prom-client";

export type Metrics = ReturnType<typeof createMetrics>;

export function createMetrics() {
  const registry = new Registry();
  const about = (name: string, help: string, ...labelNames: string[]) => ({
    name: `caddy_router_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  return {
    registry,
    events: new Counter(about("events_total", "Events, by outcome.", "outcome")),
    durations: new Histogram(about("reconcile_duration_seconds", "Time from an event to its answer.")),
    plans: new Counter(about("plans_total", "Plans made.")),
    writes: new Counter(about("caddy_writes_total", "Writes to Caddy, by outcome.", "outcome")),
    sleeps: new Counter(about("sleeps_total", "Workloads put to sleep.")),
    wakes: new Counter(about("wakes_total", "Workloads woken.")),
    held: new Gauge(about("held_requests", "Requests that wait for a Pod.")),
    idleChecks: new Histogram(about("idle_check_duration_seconds", "Time of each idle check, by outcome.", "outcome")),
    routes: new Gauge(about("routes", "Routes in each Caddy replica.", "replica")),
    deployments: new Gauge(about("deployments", "Workloads, by reason.", "reason")),
    lastResync: new Gauge(about("last_resync_timestamp_seconds", "This instance's last successful full resync.")),
  };
}
