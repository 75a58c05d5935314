// SEEDS=1000 runs more histories, and SEED=7 repeats one.
import { test } from "node:test";
import { SLEEP_SCENARIOS } from "../simulation/sleep/scenarios.ts";
import { SleepHistory } from "../simulation/sleep/simulation.ts";
import { forEachSeed } from "../simulation/virtual-time.ts";

for (const [name, scenario] of Object.entries(SLEEP_SCENARIOS))
  test(name, () => forEachSeed(6, (random) => new SleepHistory(random, scenario).run()));
