import { backoff, delay } from "./time.ts";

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
