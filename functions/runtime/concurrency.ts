import { Condition, now } from "./time.ts";

/** Like `Promise.all` over a map, with at most `width` calls under way. */
export async function mapParallel<T, R>(
  items: readonly T[],
  width: number,
  call: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  const queue = items.entries();
  const work = async (): Promise<void> => {
    for (const [index, item] of queue) results[index] = await call(item);
  };
  await Promise.all(items.slice(0, width).map(work));
  return results;
}

/**
 * Runs one call at a time. Callers who arrive during a call or its `pause` share the next call to start, so each gets
 * the result of a call that began after it asked.
 */
export function sharedCall<T>(call: () => Promise<T>, pause?: () => Promise<unknown>): () => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    next ??= last
      .then(pause)
      .finally(() => {
        next = undefined;
      })
      .then(call);
    last = next.catch(() => undefined);
    return next;
  };
}

/** Lets background work pause while urgent work is under way, until it has been held up for `patienceMs` in all. */
export class Priority {
  readonly #changed = new Condition();
  #patienceMs: number;
  #urgent = 0;
  #since = 0;

  constructor(patienceMs: number) {
    this.#patienceMs = patienceMs;
  }

  async urgently<T>(work: () => Promise<T>): Promise<T> {
    if (this.#urgent++ === 0) this.#since = now();
    // One urgent step mostly leads straight to the next, so the pause lasts a turn longer.
    return work().finally(() => setImmediate(() => this.#endOne()));
  }

  /** Background work calls this between its steps. */
  readonly giveWay = async (): Promise<void> => {
    const leftMs = this.#patienceMs - (now() - this.#since);
    if (leftMs > 0) await this.#changed.wait(() => this.#urgent === 0, leftMs);
  };

  #endOne(): void {
    if (--this.#urgent > 0) return;
    this.#patienceMs -= now() - this.#since;
    this.#changed.notify();
  }
}

/** One shared call for each key, so that a slow key holds up no other. */
export function sharedCalls(call: (key: string) => Promise<void>): (key: string) => Promise<void> {
  const calls = new Map<string, { shared: () => Promise<void>; callers: number }>();
  return (key) => {
    const entry = calls.get(key) ?? { shared: sharedCall(() => call(key)), callers: 0 };
    calls.set(key, entry);
    entry.callers++;
    return entry.shared().finally(() => --entry.callers === 0 && calls.delete(key));
  };
}
