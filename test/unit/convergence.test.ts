import { test } from "node:test";
import { simulate } from "../simulation/simulation.ts";

const SEEDS = Number(process.env.SEEDS ?? 60);

const cases = {
  "repeated and reordered events converge with no ping": { faults: false, losses: false },
  "failing reads, late writes and reloads converge with no ping": { faults: true, losses: false },
  "lost events converge after one ping": { faults: true, losses: true },
};

for (const [name, conditions] of Object.entries(cases)) {
  test(`on two instances, ${name}`, async () => {
    for (let seed = 1; seed <= SEEDS; seed++) await simulate(seed, conditions);
  });
}
