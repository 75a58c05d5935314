import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { keepPinging, needsActivityRecords, sleepChecks } from "../support/sleep.ts";

const [MINUTE, HOUR] = [60_000, 3_600_000];
const timeZone = "Asia/Kathmandu";
const clock = new Intl.DateTimeFormat("en-GB", { timeZone, timeStyle: "short" });
const between = (from: number, to: number) => `${clock.format(from)}-${clock.format(to)}`;

describe("sleep.awake", needsActivityRecords, () => {
  const { sandbox, serves, routed, warnings, openSocket } = useSandbox(async (sandbox) => {
    await sandbox.install({ flags: ["--sleep"] });
    await applyPolicy(sandbox, "default", "canaries", { sleep: { after: "5s" } });
    keepPinging(sandbox, 1_000);
  });
  const { replicasOf, fallsAsleep, idleTimePasses, staysAwake, sleepOf } = sleepChecks(sandbox);
  const policyFor = (name: string, sleep: object) =>
    applyPolicy(sandbox, "default", name, { targetRefs: [{ name }], sleep: { after: "5s", timeZone, ...sleep } });
  const change = (name: string, sleep: object) =>
    sandbox.kube.patch("RoutePolicy", "default", name, { spec: { sleep } });

  describe("on the real clock", { concurrency: true }, () => {
    test("within the hours nothing sleeps, not even by maxAwake, and outside them all is as without", async () => {
      const end = Math.floor(Date.now() / MINUTE) * MINUTE + HOUR;
      const awake = [between(Date.now() - HOUR, end)];
      await policyFor("office", { awake, maxAwake: "5s" });
      await routed("office");
      const socket = await until(() => openSocket("office"));
      await staysAwake("office");
      assert.equal(await socket.say("ls"), "ls");
      const report = await sleepOf("office");
      assert.deepEqual(
        [report.state, report.keptAwakeBy, report.awake, Date.parse(report.sleepsAt)],
        ["KeptAwake", { cause: "hours" }, awake, end],
      );
      await change("office", { awake: [between(end, end + HOUR)] });
      await fallsAsleep("office");
      await serves("office");
    });

    test("a mistake is named in the policy's status, and wakes or closes nothing", async () => {
      await policyFor("typo", {});
      await routed("typo");
      await fallsAsleep("typo");
      for (const [sleep, named] of [
        [{ awake: ["weekdays 0-24"] }, /"weekdays 0-24" in sleep.awake is ignored/],
        [{ awake: ["0-24"], timeZone: "Europe/Berlim" }, /"Europe\/Berlim" is no IANA time zone/],
      ] as const) {
        await change("typo", sleep);
        await until(async () => {
          const { conditions } = (await sandbox.kube.get("RoutePolicy", "default", "typo")).status;
          assert.match(conditions.find(({ type }) => type === "InvalidHours").message, named);
        });
        await idleTimePasses();
        assert.equal(await replicasOf("typo"), 0);
      }
      await serves("typo");
    });
  });

  test("the first ping in the hours wakes what sleeps, and the Event says why", async () => {
    await policyFor("morning", { awake: [between(Date.now() + HOUR, Date.now() + 3 * HOUR)] });
    await routed("morning");
    await fallsAsleep("morning");

    // The function is replaced by one whose clock is two hours ahead, and no object changes.
    const { activator } = sandbox;
    const ahead = `const{now}=Date;Date.now=()=>now()+${2 * HOUR}`;
    activator.env.NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(ahead)}`;
    await activator.scaleToZero();
    const isWoken = async () => (await warnings("morning")).find(({ reason }) => reason === "Woken") ?? false;
    assert.match((await until(isWoken, { everyMs: 200 })).message, /awake hours have begun/);

    // Nothing sleeps while the function's clock differs from Caddy's, so the rest needs the real one.
    await change("morning", { awake: [between(Date.now() - HOUR, Date.now() + 3 * HOUR)] });
    delete activator.env.NODE_OPTIONS;
    await activator.scaleToZero();
    await staysAwake("morning");
  });
});
