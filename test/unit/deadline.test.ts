import assert from "node:assert/strict";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import FakeTimers from "@sinonjs/fake-timers";
import { KubeApi } from "../../functions/cluster/api.ts";
import { Intake } from "../../functions/events/intake.ts";
import { EVERYTHING } from "../../functions/plan/scope.ts";
import { Router } from "../../functions/reconcile/router.ts";
import { TRIGGER_TIMEOUT_S } from "../../functions/runtime/limits.ts";
import { createLog } from "../../functions/runtime/log.ts";
import { Metrics } from "../../functions/runtime/metrics.ts";
import { parseSettings } from "../../functions/settings/load.ts";
import { range } from "../sandbox/waiting.ts";
import { FakeCaddy } from "../simulation/fake-caddy.ts";
import { FakeCluster } from "../simulation/fake-cluster.ts";

const settings = parseSettings([{ BASE_DOMAIN: "example.com", NAMESPACES: "default" }]);
const [cluster, caddy] = [new FakeCluster(), new FakeCaddy()];

const faults = {
  "Kubernetes throttles without end": [
    async () => ({ status: 429, headers: { "retry-after": "2" }, text: "" }),
    async (request) => caddy.answer(request),
  ],
  "every write meets a conflict": [
    async (request) => cluster.answer(request),
    async (request) => caddy.answer({ ...request, headers: { "if-match": "stale" } }),
  ],
};

for (const [name, [kubernetes, admin]] of Object.entries(faults)) {
  test(`when ${name}, the event fails before the Trigger's timeout`, async (t) => {
    const clock = FakeTimers.install({ toFake: ["setTimeout", "clearTimeout", "setImmediate", "Date"] });
    t.after(() => clock.uninstall());
    const router = new Router({
      settings,
      log: createLog("silent"),
      metrics: new Metrics(),
      api: new KubeApi(kubernetes),
      connect: () => admin,
    });
    const outcome = router.handle({ scope: EVERYTHING, cause: {} });
    await clock.tickAsync(TRIGGER_TIMEOUT_S * 1000 - 1);
    assert.match(
      (await Promise.race([outcome, { failures: ["unanswered"] }])).failures[0],
      /429|not done within|keeps changing/,
    );
  });
}

test("bodies that are still arriving share one budget, and are refused past it", async () => {
  const intake = new Intake();
  const requests = range(9).map(() => Object.assign(new PassThrough(), { headers: {} }));
  const bodies = requests.map((request) => intake.readBody(request as never));
  for (const request of requests) request.write(Buffer.alloc(4 * 2 ** 20));
  await assert.rejects(Promise.race(bodies), { status: 503 });
  for (const request of requests) request.end();
  assert.equal((await Promise.allSettled(bodies)).filter(({ status }) => status === "fulfilled").length, 8);
});
