import assert from "node:assert/strict";
import { needsRelease, RELEASE, release } from "../sandbox/release.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { viaBroker } from "../sandbox/stand-ins/broker.ts";
import { eventFor } from "../sandbox/stand-ins/sources.ts";
import { range, until } from "../sandbox/waiting.ts";
import { idle } from "./idle.ts";
import { nameAt, podBehind, rightAnswer, timed } from "./measure.ts";
import { row, spread, timesAsLong } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp, replacePod, withoutEvents } from "./steps.ts";

const NAME = nameAt(0);
const WHAT = "Process start to a change answered";

/** From spawning the process until the event for a new Pod has its 204, and Caddy sends visitors to that Pod. */
export const coldStart: Section = {
  name: "cold-start",
  async atMainSize({ sandbox, size }, options) {
    const current = sandbox.activator.command;
    const released = needsRelease.skip ? undefined : (await release()).command;
    const [ours, theirs] = [[], []];
    await withoutEvents(sandbox, async () => {
      for (const _ of range(options.roundsAt(size))) {
        if (released) theirs.push(await sample(sandbox, released));
        // This checkout goes last, so that it is the one left running.
        ours.push(await sample(sandbox, current));
      }
      await sandbox.quiet();
    });
    row(`${WHAT}: this checkout`, spread(ours));
    row(
      `${WHAT}: ${RELEASE}`,
      needsRelease.skip || `${spread(theirs)}; this checkout takes ${timesAsLong(ours, theirs)} as long`,
    );
  },
};

async function sample(sandbox: Sandbox, command: Sandbox["activator"]["command"]) {
  const { activator, caddy, kube } = sandbox;
  await activator.scaleToZero();
  activator.command = command;

  // The versions render the route differently. Each writes once first, so that it is not timed replacing the other's.
  const before = await replacePod(sandbox, NAME);
  await catchUp(sandbox);
  await rightAnswer(caddy.url, NAME, before.name);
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
