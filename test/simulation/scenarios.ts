import { CADDY_KINDS } from "./fake-caddy.ts";
import type { Scenario } from "./simulation.ts";

const restarts = { proxy: 0.04, table: 0.04 };

export const EVERY_FAULT = { watches: "unsteady", failingReads: true, lateWrites: true, restarts } as const;

type Scenarios = Record<string, Omit<Scenario, "caddy">>;

const ON_EITHER_KIND = {
  "one instance answers no event ahead of its unsteady watches": { instances: 1, watches: "unsteady" },
  "one instance converges with no ping despite late writes": { instances: 1, lateWrites: true, restarts },
  "one instance converges with no ping despite every fault": { instances: 1, ...EVERY_FAULT, lostEvents: true },
  "two instances converge with no ping despite unsteady watches": { instances: 2, watches: "unsteady" },
  "two instances converge with no ping despite every fault": { instances: 2, ...EVERY_FAULT, lostEvents: true },
  "one ping makes up for lists that were forbidden": { instances: 2, ...EVERY_FAULT, forbiddenReads: true, ping: true },
  "an instance that renders differently falls silent after a redeploy": {
    instances: 2,
    ...EVERY_FAULT,
    redeploy: true,
  },
  "late writes do not come back when a Pod flaps": { instances: 1, lateWrites: true, theme: "flapping" },
  "no Deployment with an owner is served unchecked, despite every fault": {
    instances: 2,
    ...EVERY_FAULT,
    theme: "owners",
    reaches: ["a host for its owner alone"],
  },
} satisfies Scenarios;

const CRASHES = {
  crashes: true,
  // Only an empty proxy is written second.
  restarts: { proxy: 0.15 },
  reaches: ["a crash before the proxy's write", "a crash before the table's write"],
} satisfies Partial<Scenario>;

const ON_THE_TABLE = {
  "a new instance carries on after a crash between the two writes": { instances: 1, ...CRASHES },
  "another instance carries on after a crash between the two writes": { instances: 2, watches: "unsteady", ...CRASHES },
  "a restarted proxy is filled with no ping": {
    instances: 1,
    restarts: { proxy: 0.3 },
    reaches: ["a restart of the proxy", "stale rows behind an empty proxy"],
  },
  "a restarted table is filled with no ping": {
    instances: 1,
    restarts: { table: 0.3 },
    reaches: ["a restart of the table"],
  },
  "config ids come and go": {
    instances: 1,
    theme: "policies",
    reaches: ["an unknown config id", "a config id is dropped"],
  },
  "two instances converge while both processes keep restarting": {
    instances: 2,
    watches: "unsteady",
    theme: "policies",
    restarts: { proxy: 0.2, table: 0.2 },
  },
} satisfies Scenarios;

const on = (caddy: Scenario["caddy"], scenarios: Scenarios) =>
  Object.entries(scenarios).map(([name, scenario]) => [`${caddy}: ${name}`, { ...scenario, caddy }] as const);

export type ScenarioName =
  `${Scenario["caddy"]}: ${keyof typeof ON_EITHER_KIND}` | `table: ${keyof typeof ON_THE_TABLE}`;

/** Each with the name of its test. */
export const SCENARIOS = [...CADDY_KINDS.flatMap((kind) => on(kind, ON_EITHER_KIND)), ...on("table", ON_THE_TABLE)];
