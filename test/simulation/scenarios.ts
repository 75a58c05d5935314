import type { Scenario } from "./simulation.ts";

export const EVERY_FAULT = { watches: "unsteady", failingReads: true, lateWrites: true, reloads: true } as const;

/** By the name of their test. */
export const SCENARIOS = {
  "one instance answers no event ahead of its unsteady watches": { instances: 1, watches: "unsteady" },
  "one instance converges with no ping despite late writes": { instances: 1, lateWrites: true, reloads: true },
  "one instance converges with no ping despite every fault": { instances: 1, ...EVERY_FAULT, lostEvents: true },
  "two instances converge with no ping despite unsteady watches": { instances: 2, watches: "unsteady" },
  "two instances converge with no ping despite every fault": { instances: 2, ...EVERY_FAULT, lostEvents: true },
  "one instance without watches converges with no ping": { instances: 1, ...EVERY_FAULT, watches: "refused" },
  "two instances without watches converge with no ping": { instances: 2, ...EVERY_FAULT, watches: "refused" },
  "without watches, one ping makes up for lost events": {
    instances: 2,
    ...EVERY_FAULT,
    watches: "refused",
    lostEvents: true,
    ping: true,
  },
  "one ping makes up for lists that were forbidden": { instances: 2, ...EVERY_FAULT, forbiddenReads: true, ping: true },
  "an instance that renders differently falls silent after a redeploy": {
    instances: 2,
    ...EVERY_FAULT,
    redeploy: true,
  },
  "late writes do not come back when a Pod flaps": { instances: 1, lateWrites: true, flapping: true },
} satisfies Record<string, Scenario>;
