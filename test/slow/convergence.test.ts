// SEEDS=1000 runs more histories, and SEED=7 repeats one.
import { test } from "node:test";
import { SCENARIOS } from "../simulation/scenarios.ts";
import { simulate } from "../simulation/simulation.ts";

for (const [name, scenario] of SCENARIOS) test(name, () => simulate(scenario, 8));
