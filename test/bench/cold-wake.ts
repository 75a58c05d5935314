import assert from "node:assert/strict";
import { range } from "../sandbox/waiting.ts";
import { applyPolicy } from "../support/login.ts";
import { idle } from "./idle.ts";
import { timed } from "./measure.ts";
import { row, spread } from "./report.ts";
import type { Section } from "./section.ts";
import { allFallAsleep, isScaledUp, watchFor } from "./sleepers.ts";

/**
 * A wake with the function at zero. Each sleeper has a namespace of its own. Its Pod turns Ready as soon as it exists,
 * which is the worst moment: the function is then listing the cluster.
 */
export const coldWake: Section = {
  name: "cold-wake",
  async atEachSize(cluster, { roundsAt }) {
    const { sandbox, size } = cluster;
    const names = range(roundsAt(size)).map((index) => `alone-${size}-${index}`);
    await cluster.allowSleep(...names);
    for (const name of names) {
      await applyPolicy(sandbox, name, "sleep", { sleep: { after: "5s" } });
      await sandbox.deploy(`${name}/${name}`);
    }
    await allFallAsleep(sandbox, names);

    const [scaleUps, answers] = [[], []];
    for (const name of names) {
      const key = `${name}/${name}`;
      await sandbox.rollOut(key, { "sandbox/ready": "false" });
      await sandbox.quiet();
      await sandbox.activator.scaleToZero();
      await idle(sandbox.caddy.processes);
      const { seen } = await watchFor(sandbox, key, isScaledUp);
      const answer = sandbox.request(`${name}.example.com`, { method: "POST" });
      scaleUps.push(await timed(() => seen));
      const pod = await sandbox.pod(key);
      answers.push(await timed(() => Promise.all([pod.setReady(true), answer])));
      assert.equal((await answer).headers["x-pod"], pod.name);
      await sandbox.remove(key);
    }
    await sandbox.quiet();
    row("Process start to the scale-up", spread(scaleUps));
    row("Pod Ready to the answer, from such a start", spread(answers));
  },
};
