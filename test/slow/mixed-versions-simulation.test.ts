// During an upgrade, Knative runs a released version and this one side by side.
import { test } from "node:test";
import { needsRelease } from "../sandbox/release.ts";
import { CADDY_KINDS } from "../simulation/fake-caddy.ts";
import { loadFirstRelease, loadSecondRelease } from "../simulation/released-instance.ts";
import { EVERY_FAULT } from "../simulation/scenarios.ts";
import { type Scenario, simulate } from "../simulation/simulation.ts";

const cases: Record<string, Partial<Scenario>> = {
  "events converge with no ping despite every fault": {},
  "events converge with no ping under the released Roles, which lack watch": { watches: "refused" },
  "one ping makes up for lost events": { lostEvents: true, ping: true },
  "this version takes over when traffic moves to it": { redeploy: true },
};

for (const caddy of CADDY_KINDS) {
  for (const [name, scenario] of Object.entries(cases)) {
    test(`${caddy}: beside the first release, ${name}`, needsRelease, async () => {
      await simulate({ instances: 2, caddy, ...EVERY_FAULT, ...scenario, released: await loadFirstRelease() }, 8);
    });
  }
}

const rollbacks: Record<string, Partial<Scenario>> = {
  "a rollback and a second upgrade serve no stale row": {},
  "a rollback and a second upgrade converge despite every fault": EVERY_FAULT,
};

for (const [name, scenario] of Object.entries(rollbacks)) {
  test(`table: ${name}`, needsRelease, async () => {
    const rollback = { rollback: true, released: await loadSecondRelease() };
    const reaches: Scenario["reaches"] = ["a takeover with stale rows in the table"];
    await simulate({ instances: 1, caddy: "table", ...rollback, ...scenario, reaches }, 12);
  });
}
