// During an upgrade, Knative runs the released version and this one side by side.
import { test } from "node:test";
import { needsRelease, release } from "../sandbox/release.ts";
import { loadReleased } from "../simulation/released-instance.ts";
import { EVERY_FAULT } from "../simulation/scenarios.ts";
import { type Scenario, simulate } from "../simulation/simulation.ts";

const cases: Record<string, Partial<Scenario>> = {
  "events converge with no ping despite every fault": {},
  "events converge with no ping under the released Roles, which lack watch": { watches: "refused" },
  "one ping makes up for lost events": { lostEvents: true, ping: true },
  "this version takes over when traffic moves to it": { redeploy: true },
};

for (const [name, scenario] of Object.entries(cases)) {
  test(`beside the released version, ${name}`, needsRelease, async () => {
    const released = await loadReleased((await release()).root);
    await simulate({ instances: 2, ...EVERY_FAULT, ...scenario, released }, 15);
  });
}
