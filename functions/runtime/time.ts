import { setTimeout } from "node:timers/promises";

/** Milliseconds on a monotonic clock. */
export const now = (): number => performance.now();

/** Rejects when the signal aborts. */
export const delay = (ms: number, signal?: AbortSignal): Promise<void> => setTimeout(ms, undefined, { signal });

/** Exponential backoff with jitter, so that two instances do not retry in step. `attempt` starts at 0. */
export const backoff = (attempt: number, baseMs: number, maxMs: number): number =>
  Math.min(baseMs * 2 ** attempt, maxMs) * (0.5 + Math.random() / 2);

/** Settles as `work` does, or resolves to nothing after this long. The work itself goes on. */
export async function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<undefined>((resolve) => {
    timer = globalThis.setTimeout(() => resolve(undefined), ms);
  });
  return Promise.race([work, expiry]).finally(() => clearTimeout(timer));
}

/** Settles as `work` does, or rejects as soon as the signal aborts. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Lets callers wait until something that they can check has become true. */
export class Condition {
  readonly #waiters = new Set<() => void>();

  /** Call after every change that a waiter may be checking for. */
  notify(): void {
    for (const waiter of this.#waiters) waiter();
  }

  /** Resolves to whether the check passed in time. */
  async wait(check: () => boolean, timeoutMs?: number): Promise<boolean> {
    if (check()) return true;
    let waiter = (): void => {};
    const passed = new Promise<boolean>((resolve) => {
      waiter = () => check() && resolve(true);
    });
    this.#waiters.add(waiter);
    const inTime = timeoutMs === undefined ? passed : within(timeoutMs, passed);
    return (await inTime.finally(() => this.#waiters.delete(waiter))) ?? false;
  }
}

/** Calls `ring` once the wall clock has reached the time that was set last, unless the signal has aborted. */
export class Alarm {
  readonly #ring: () => void;
  readonly #signal: AbortSignal;
  #timer: NodeJS.Timeout | undefined;

  constructor(ring: () => void, signal: AbortSignal) {
    this.#ring = ring;
    this.#signal = signal;
    signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  set(time: number): void {
    clearTimeout(this.#timer);
    if (this.#signal.aborted || !Number.isFinite(time)) return;
    // A timer cannot wait for weeks, and its clock drifts from the wall's, so it looks again each minute.
    const look = (): void => (Date.now() >= time ? this.#ring() : this.set(time));
    this.#timer = globalThis.setTimeout(look, Math.max(0, Math.min(time - Date.now(), 60_000)));
  }
}

/** Tries failed work again, later each time, until it is forgotten or the signal aborts. */
export class Retries {
  readonly #baseMs: number;
  readonly #maxMs: number;
  readonly #signal: AbortSignal | undefined;
  readonly #failures = new Map<string, number>();
  readonly #pending = new Set<string>();

  /** Without a signal, nothing is tried again. */
  constructor(baseMs: number, maxMs: number, signal: AbortSignal | undefined) {
    this.#baseMs = baseMs;
    this.#maxMs = maxMs;
    this.#signal = signal;
  }

  /** Does nothing if a retry for this key is already waiting. */
  schedule(key: string, retry: () => unknown): void {
    if (!this.#signal || this.#pending.has(key)) return;
    const failures = this.#failures.get(key) ?? 0;
    this.#failures.set(key, failures + 1);
    this.#pending.add(key);
    delay(backoff(failures, this.#baseMs, this.#maxMs), this.#signal).then(
      () => this.#pending.delete(key) && retry(),
      () => {},
    );
  }

  /** The work has succeeded, so its next failure starts with the shortest wait. */
  forget(key: string): void {
    this.#failures.delete(key);
  }
}
