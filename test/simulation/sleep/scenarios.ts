import type { Scenario } from "./simulation.ts";

export const SLEEP_SCENARIOS = {
  "groups sleep and wake on a slow network": {},
  "groups sleep and wake though instances are killed": { kills: 0.08 },
  "groups sleep and wake despite every fault": {
    kills: 0.02,
    restarts: 0.02,
    watches: "unsteady",
    failingReads: true,
    lateWrites: true,
  },
} satisfies Record<string, Scenario>;
