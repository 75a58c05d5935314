import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { range } from "../sandbox/waiting.ts";
import { applyPolicy } from "../support/login.ts";
import { idle } from "./idle.ts";
import { timed } from "./measure.ts";
import { row, spread, timesAsLong } from "./report.ts";
import type { Section } from "./section.ts";
import { allFallAsleep, isScaledUp, watchFor } from "./sleepers.ts";

/** How long after its creation a Pod turns Ready, when that is to happen in the middle of the function's first list. */
const INTO_THE_LIST_MS = 250;

const CASES = ["awake", "atOnce", "duringList"] as const;

/** A wake with the function at zero, against one with it awake. Each sleeper has a namespace of its own. */
export const coldWake: Section = {
  name: "cold-wake",
  async atEachSize(cluster, { roundsAt }) {
    const { sandbox, size } = cluster;
    const rounds = Math.min(roundsAt(size), 5);
    const names = range(CASES.length * rounds).map((index) => `alone-${size}-${index}`);
    await cluster.allowSleep(names);
    for (const name of names) {
      await applyPolicy(sandbox, name, "sleep", { sleep: { after: "5s" } });
      await sandbox.deploy(`${name}/${name}`);
    }
    await allFallAsleep(sandbox, names);

    const times = { scaleUp: [], awake: [], atOnce: [], duringList: [] };
    for (const [index, name] of names.entries()) {
      const kind = CASES[Math.floor(index / rounds)];
      const { scaleUp, answer } = await wakeOne(sandbox, name, kind);
      times[kind].push(answer);
      if (kind !== "awake") times.scaleUp.push(scaleUp);
    }
    await sandbox.quiet();
    const againstAwake = (samples: number[]) => `${spread(samples)}; ${timesAsLong(samples, times.awake)} as long`;
    row("Process start to the scale-up", spread(times.scaleUp));
    row("Pod Ready to the answer, with the function awake", spread(times.awake));
    row("The same from zero, if it is Ready at once", againstAwake(times.atOnce));
    row("The same, if that is during the first list", againstAwake(times.duringList));
  },
};

async function wakeOne(sandbox: Sandbox, name: string, kind: (typeof CASES)[number]) {
  const key = `${name}/${name}`;
  const rest = () => sandbox.quiet().then(() => idle([sandbox.activator.process, ...sandbox.caddy.processes]));
  await sandbox.rollOut(key, { "sandbox/ready": "false" });
  await sandbox.quiet();
  if (kind !== "awake") await sandbox.activator.scaleToZero();
  await rest();
  const { seen } = await watchFor(sandbox, key, isScaledUp);
  const request = sandbox.request(`${name}.example.com`, { method: "POST" });
  const scaleUp = await timed(() => seen);
  const pod = await sandbox.pod(key);
  if (kind === "awake") await rest();
  if (kind === "duringList") await sleep(INTO_THE_LIST_MS);
  const answer = await timed(() => Promise.all([pod.setReady(true), request]));
  assert.equal((await request).headers["x-pod"], pod.name);
  await sandbox.remove(key);
  return { scaleUp, answer };
}
