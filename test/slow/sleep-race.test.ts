import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { range, until } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { keepPinging } from "../support/sleep.ts";

const { sandbox, visit, routed, metric, openSocket } = useSandbox((sandbox) =>
  sandbox.install({ flags: ["--sleep", "--caddy-replicas", "2"] }),
);

test("over 100 sleeps with requests that race the timer, none fails or runs twice, and nothing busy is stopped (seed 3)", {
  timeout: 600_000,
}, async (t) => {
  const random = seeded(3);
  const racers = range(50).map((index) => `racer-${index}`);
  const [polled, terminal] = await Promise.all(["polled", "terminal", ...racers].map((name) => routed(name)));
  await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s" } });
  await sandbox.quiet();
  const socket = await until(() => openSocket("terminal"));
  const runs = new Map<string, number>();
  sandbox.kubelet.on("request", ({ url }) => runs.set(url, (runs.get(url) ?? 0) + 1));
  keepPinging(sandbox, 300);

  let sent = 0;
  async function post(name: string) {
    const path = `/${sent++}`;
    const answer = await visit(name, { method: "POST", path, body: "x" }, random.pick(sandbox.kubelet.caddies));
    assert.deepEqual([answer.status, answer.headers["x-deployment"], runs.get(path)], [200, `default/${name}`, 1]);
  }
  async function race(name: string) {
    // A sleep begins 5 to 8 s after a request.
    while ((await metric("sleeps_total")) < 100) await post(name).then(() => sleep(5_500 + random.below(3_500)));
  }
  let racing = true;
  async function poll() {
    while (racing) await post("polled").then(() => sleep(1_000));
  }
  await Promise.all([Promise.all(racers.map(race)).finally(() => (racing = false)), poll()]);

  assert.deepEqual([...new Set(runs.values())], [1]);
  assert.deepEqual(
    [(await sandbox.pod("polled")).name, (await sandbox.pod("terminal")).name],
    [polled.name, terminal.name],
  );
  assert.equal(await socket.say("ls"), "ls");
  t.diagnostic(`${sent} requests, ${await metric("sleeps_total")} sleeps`);
});
