import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { range } from "../sandbox/waiting.ts";
import type { Contender } from "./contenders.ts";
import { nameAt, podBehind, rightAnswer, timed } from "./measure.ts";

/** Longer than Traefik's default throttle, so that every sample finds it at rest. */
const TRAEFIK_REST_MS = 2_100;

/** Times one change and one new Deployment for each contender in turn, round after round. */
export async function measureLatency(sandbox: Sandbox, contenders: Contender[], size: number, rounds: number) {
  const samples = contenders.map(({ name }) => ({ name, change: [] as number[], first: [] as number[] }));
  const usual = sandbox.relay.subscriber;

  async function sample(contender: Contender, name: string, isNew: boolean) {
    sandbox.relay.subscriber = contender.subscriber;
    const old = isNew ? undefined : await sandbox.pod(name);
    await (isNew ? sandbox.deploy(name, { held: true }) : sandbox.rollOut(name, { "sandbox/ready": "false" }));
    const pod = await sandbox.pod(name, old);
    const write = await contender.prepare(name, pod, isNew);
    await sandbox.quiet();
    await sleep(contender.name === "Traefik" ? TRAEFIK_REST_MS : contender.peakRssMb ? size / 4 : 0);
    assert.notEqual(await podBehind(contender.url, name), pod.name, `${contender.name} was right before the write`);
    const took = await timed(() => Promise.all([write(), rightAnswer(contender.url, name, pod.name)]));
    // Traefik's write leaves the Pod unready, and its rollout has to end before the next one.
    await pod.setReady(true);
    await sandbox.quiet();
    return took;
  }

  // Round 0 warms each contender up, and does not count.
  for (const round of range(rounds + 1)) {
    for (const [index, contender] of contenders.entries()) {
      const change = await sample(contender, nameAt(size - 1 - index), false);
      const first = await sample(contender, `new-${size}-${round}-${index}`, true);
      if (round === 0) continue;
      samples[index].change.push(change);
      samples[index].first.push(first);
    }
  }
  sandbox.relay.subscriber = usual;
  return samples;
}
