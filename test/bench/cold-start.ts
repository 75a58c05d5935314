import assert from "node:assert/strict";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { viaBroker } from "../sandbox/stand-ins/broker.ts";
import { eventFor } from "../sandbox/stand-ins/sources.ts";
import { range, until } from "../sandbox/waiting.ts";
import { idle } from "./idle.ts";
import { nameAt, podBehind, rightAnswer, timed } from "./measure.ts";
import { row, spread } from "./report.ts";
import type { Section } from "./section.ts";
import { replacePod, withoutEvents } from "./steps.ts";

const NAME = nameAt(0);

/** From spawning the process until the event for a new Pod has its 204, and Caddy sends visitors to that Pod. */
export const coldStart: Section = {
  name: "cold-start",
  async atMainSize({ sandbox, size }, options) {
    const samples = [];
    await withoutEvents(sandbox, async () => {
      for (const _ of range(options.roundsAt(size))) samples.push(await sample(sandbox));
      await sandbox.quiet();
    });
    row("Process start to a change answered", spread(samples));
  },
};

async function sample(sandbox: Sandbox) {
  const { activator, caddy, kube } = sandbox;
  await activator.scaleToZero();
  const pod = await replacePod(sandbox, NAME);
  const event = viaBroker(eventFor("update", await kube.get("Pod", "default", pod.name)));
  await idle(caddy.processes);
  assert.notEqual(await podBehind(caddy.url, NAME), pod.name, "Caddy had the new Pod while no function ran");
  return timed(async () => {
    await until(async () => (await activator.send(event)).status === 204, { everyMs: 5, timeoutMs: 300_000 });
    await rightAnswer(caddy.url, NAME, pod.name);
  });
}
