import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { faultProxy } from "../support/fault-proxy.ts";
import { adminPortOf } from "../support/host-table.ts";
import { applyPolicy } from "../support/login.ts";
import { keepPinging, needsActivityRecords, sleepChecks, whileRequesting } from "../support/sleep.ts";

describe("what Events and status say of a sleep", { ...needsActivityRecords, concurrency: true }, () => {
  const { sandbox, routed, warnings, openSocket } = useSandbox(async (sandbox) => {
    await sandbox.install({ flags: ["--sleep"] });
    keepPinging(sandbox);
  });
  const { fallsAsleep } = sleepChecks(sandbox);

  const sleepFor = (name: string, sleep: object) =>
    applyPolicy(sandbox, "default", name, { targetRefs: [{ name }], sleep });
  async function whyItSlept(name: string) {
    await fallsAsleep(name);
    return until(async () => (await warnings(name)).find(({ reason }) => reason === "Sleeping").message);
  }

  test("the Event names maxAwake when that cuts a socket", async () => {
    await routed("terminal");
    const socket = await openSocket("terminal");
    await sleepFor("terminal", { after: "5s", maxAwake: "8s" });
    assert.equal(await socket.say("ls"), "ls");
    const why = await whyItSlept("terminal");
    assert.match(why, /maxAwake has passed/);
    assert.doesNotMatch(why, /idle/);
  });

  test("maxAwake ends though a client keeps opening its socket again, as it does at each recheck", async () => {
    const pod = await routed("reconnecting");
    await sleepFor("reconnecting", { after: "5s", maxAwake: "8s" });
    const reconnect = () =>
      openSocket("reconnecting").then(
        ({ close }) => close(),
        () => {},
      );
    await whileRequesting(
      reconnect,
      until(async () => (await sandbox.pod("reconnecting")).name !== pod.name),
    );
    assert((await warnings("reconnecting")).some(({ message }) => /maxAwake has passed/.test(message)));
  });

  test("under the same policy, the Event of one that had no socket says that it was idle", async () => {
    await routed("idle");
    await sleepFor("idle", { after: "5s", maxAwake: "8s" });
    assert.match(await whyItSlept("idle"), /since it was idle/);
  });

  test("status gives the same time to sleep through a port-forward as from inside the cluster", async () => {
    const forwarded = await faultProxy(sandbox, adminPortOf(sandbox.caddy));
    const sleepOf = async (...flags: string[]) =>
      JSON.parse((await sandbox.cli("status", "ide", "-o", "json", ...flags)).stdout).deployments[0].sleep;
    await sleepFor("ide", { after: "1m" });
    await sandbox.deploy("ide");
    // By then, a clock that started anew with each look would show.
    const inside = await until(async () => {
      const sleep = await sleepOf();
      return Date.parse(sleep.sleepsAt) < Date.now() + 57_000 && sleep;
    });
    assert.deepEqual(await sleepOf("--caddy-admin-url", forwarded.url), inside);
  });
});
