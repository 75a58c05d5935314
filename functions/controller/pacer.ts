import { Condition, now, sleep } from "../runtime/time.ts";

const WRITES_AT_ONCE = 8;
const WRITE_INTERVAL_MS = 500;
/** Even in a hurry, so that no tenant can keep Caddy reloading without pause. */
const HURRIED_INTERVAL_MS = 50;

/** Every write reloads Caddy and resets a few connections, so a run of writes is spaced out and its changes merge. */
export class Pacer {
  readonly #hurry = new Condition();
  #hurried = false;
  #lastWriteAt = Number.NEGATIVE_INFINITY;
  /** When the writes so far would have been done, had each waited its interval. */
  #paidUpAt = Number.NEGATIVE_INFINITY;

  /** Resolves when the next write may be planned. */
  async turn(): Promise<void> {
    const dueAt = this.#paidUpAt - WRITES_AT_ONCE * WRITE_INTERVAL_MS;
    if (dueAt > now()) {
      await sleep(Math.max(0, Math.min(dueAt, this.#lastWriteAt + HURRIED_INTERVAL_MS) - now()));
      await this.#hurry.wait(() => this.#hurried, Math.max(0, dueAt - now()));
    }
    this.#hurried = false;
  }

  /** The next write is worth a reload of its own. */
  hurry(): void {
    this.#hurried = true;
    this.#hurry.notify();
  }

  noteWrite(): void {
    this.#lastWriteAt = now();
    const longest = now() + (WRITES_AT_ONCE + 1) * WRITE_INTERVAL_MS;
    this.#paidUpAt = Math.min(Math.max(this.#paidUpAt, now()) + WRITE_INTERVAL_MS, longest);
  }
}
