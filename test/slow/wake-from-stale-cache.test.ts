import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { direct, ping } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";
import { applyPolicy } from "../support/login.ts";
import { keepPinging, needsActivityRecords, sleepChecks } from "../support/sleep.ts";

const { sandbox, visit, routed } = useSandbox((sandbox) => sandbox.install({ flags: ["--sleep"] }));

test(
  "an instance that has not heard of a sleep does not send a held request to the old address",
  needsActivityRecords,
  async () => {
    await applyPolicy(sandbox, "default", "sleep", { targetRefs: [{ name: "nap" }], sleep: { after: "5s" } });
    const old = await routed("nap");
    // Caddy's calls go to the first instance, which hears nothing from now on.
    const other = await sandbox.deployFunction();
    sandbox.relay.subscriber = (request) => other.send(request);
    await sandbox.quiet();
    const kubernetes = await interceptKubernetes(sandbox);
    await sandbox.activator.send(direct(ping()));
    kubernetes.stall(/./);

    let stopped = false;
    sandbox.kubelet.on("stopped", () => (stopped = true));
    const pings = keepPinging(sandbox);
    await sleepChecks(sandbox).fallsAsleep("nap");
    await pings.stop();
    await until(() => stopped);
    sandbox.kubelet.reuseAddresses = true;
    assert.equal((await routed("stranger")).address, old.address);

    const answer = visit("nap", { method: "POST" });
    await sandbox.pod("nap", old);
    const asksForPod = () => kubernetes.seen.some(({ path }) => path.includes(`/pods/${old.name}`));
    await Promise.race([answer, until(asksForPod)]);
    kubernetes.heal();
    assert.equal((await answer).headers["x-deployment"], "default/nap");
  },
);
