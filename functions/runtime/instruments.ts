import { Counter, Gauge, Histogram, Registry } from "prom-client";

export interface Instruments {
  registry: Registry;
  events: Counter<"outcome">;
  reconcileSeconds: Histogram;
  writes: Counter<"outcome">;
  routes: Gauge<"replica">;
  deployments: Gauge<"reason">;
  lastResync: Gauge;
}

export function createInstruments(): Instruments {
  const registry = new Registry();
  const about = (name: string, help: string): { name: string; help: string; registers: Registry[] } => ({
    name: `caddy_router_${name}`,
    help,
    registers: [registry],
  });
  return {
    registry,
    events: new Counter({ ...about("events_total", "Events, by outcome."), labelNames: ["outcome"] }),
    reconcileSeconds: new Histogram(about("reconcile_duration_seconds", "Time from an event to its answer.")),
    writes: new Counter({ ...about("caddy_writes_total", "Writes to Caddy, by outcome."), labelNames: ["outcome"] }),
    routes: new Gauge({ ...about("routes", "Routes in each Caddy replica."), labelNames: ["replica"] }),
    deployments: new Gauge({ ...about("deployments", "Deployments seen since start."), labelNames: ["reason"] }),
    lastResync: new Gauge(about("last_resync_timestamp_seconds", "This instance's last successful full resync.")),
  };
}
