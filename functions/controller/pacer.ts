import { Condition, delay, now } from "../runtime/time.ts";

const RELOADS_AT_ONCE = 8;
const RELOAD_INTERVAL_MS = 500;
/** Even in a hurry, so that no tenant can keep Caddy reloading without pause. */
const HURRIED_INTERVAL_MS = 50;

/**
 * Each reload of a proxy resets a few connections, so a run of them is spaced out and its changes merge. Visitors do not
 * notice a write to a host table, so those do not count.
 */
export class Pacer {
  readonly #hurry = new Condition();
  readonly #counted = new WeakSet<object>();
  #hurried = false;
  #lastReloadAt = Number.NEGATIVE_INFINITY;
  /** When the reloads so far would have been done, had each waited its interval. */
  #paidUpAt = Number.NEGATIVE_INFINITY;

  /** Resolves when the next write may be planned. */
  async turn(): Promise<void> {
    const dueAt = this.#paidUpAt - RELOADS_AT_ONCE * RELOAD_INTERVAL_MS;
    if (dueAt > now()) {
      await delay(Math.max(0, Math.min(dueAt, this.#lastReloadAt + HURRIED_INTERVAL_MS) - now()));
      await this.#hurry.wait(() => this.#hurried, Math.max(0, dueAt - now()));
    }
    this.#hurried = false;
  }

  /** The next write is worth a reload of its own. */
  hurry(): void {
    this.#hurried = true;
    this.#hurry.notify();
  }

  /** The reloads that one plan causes on several replicas count as one. */
  noteReload(plan: object): void {
    if (this.#counted.has(plan)) return;
    this.#counted.add(plan);
    this.#lastReloadAt = now();
    const longest = now() + (RELOADS_AT_ONCE + 1) * RELOAD_INTERVAL_MS;
    this.#paidUpAt = Math.min(Math.max(this.#paidUpAt, now()) + RELOAD_INTERVAL_MS, longest);
  }
}
