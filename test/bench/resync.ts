import assert from "node:assert/strict";
import { range } from "../sandbox/waiting.ts";
import { cpuMs, idle } from "./idle.ts";
import { median, timed } from "./measure.ts";
import { ms, row } from "./report.ts";
import type { Section } from "./section.ts";

/** A ping that finds nothing to change. */
export const resync: Section = {
  name: "resync",
  async atEachSize({ sandbox, size }, options) {
    const ping = async () => assert.deepEqual(await sandbox.relay.ping(), [204]);
    const samples = [];
    const { process } = sandbox.activator;
    const before = cpuMs(process);
    for (const _ of range(Math.min(options.roundsAt(size), 5))) samples.push(await timed(ping));
    await idle([process]);
    row(
      "Full resync",
      `${ms(median(samples))}, with ${ms((cpuMs(process) - before) / samples.length)} of our CPU time`,
    );
  },
};
