import assert from "node:assert/strict";
import { syncBuiltinESMExports } from "node:module";
import FakeTimers, { type Clock } from "@sinonjs/fake-timers";
import { range } from "../sandbox/waiting.ts";
import { type Random, seeded } from "./random.ts";

const MAX_TIMERS = 200_000;

/** Runs `work` on a clock that jumps from one timer to the next, and with a `Math.random` that follows the seed. */
export async function inVirtualTime(seed: number, work: (clock: Clock) => Promise<void>) {
  const clock = FakeTimers.install({
    now: Date.UTC(2030, 0),
    toFake: ["setTimeout", "clearTimeout", "setImmediate", "Date", "performance"],
  });
  // Named imports from node:timers/promises keep the real functions until this is called.
  syncBuiltinESMExports();
  const { random } = Math;
  Math.random = seeded(-seed).next;
  try {
    let running = true;
    const done = work(clock).finally(() => {
      running = false;
    });
    done.catch(() => {});
    for (let timers = 0; running; timers++) {
      assert(timers < MAX_TIMERS, "the instances never came to rest");
      await clock.nextAsync();
    }
    await done;
  } finally {
    Math.random = random;
    clock.uninstall();
    syncBuiltinESMExports();
  }
}

/** Runs one history for each seed, or for those that SEED or SEEDS ask for. A failure names its seed. */
export async function forEachSeed(defaultSeeds: number, history: (random: Random) => Promise<void>) {
  const { SEED, SEEDS = defaultSeeds } = process.env;
  for (const seed of SEED ? [Number(SEED)] : range(Number(SEEDS)).map((index) => index + 1)) {
    await inVirtualTime(seed, () => history(seeded(seed))).catch((error) => {
      throw new Error(`seed ${seed}: ${error.message}`, { cause: error });
    });
  }
}
