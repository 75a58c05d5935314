import { setTimeout as sleep } from "node:timers/promises";

/** Tries until the check neither throws nor returns false, and resolves to what it returned. */
export async function until<T>(check: () => T | Promise<T>, { timeoutMs = 45_000, everyMs = 25 } = {}) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    try {
      const result = await check();
      if (result === false) throw new Error(`Still false after ${timeoutMs} ms: ${check}`);
      return result as Exclude<T, false>;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(everyMs);
  }
}

/** Runs `work` on each item, a few at a time. */
export async function inParallel<T>(items: T[], width: number, work: (item: T) => Promise<unknown>) {
  const queue = items.values();
  const worker = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);
