const WRITES_AT_ONCE = 8;
const WRITE_INTERVAL_MS = 500;

/** A serial Broker has at most one event under way for each watch. */
const SERIAL_BATCH = 4;
const QUIET_MS = 100;
const FIRST_SWEEP_AFTER_MS = 500;
const SWEEP_MS_PER_ROUTE = 0.3;

/**
 * Decides when the next pass starts, and when it sweeps: takes in everything, unasked.
 *
 * Every write reloads Caddy and resets a few connections, so a run of writes is spaced out and its changes merge.
 * Serial delivery never merges. Once narrow passes have run back to back for as long as one sweep would take,
 * events are evidently queued upstream, and a sweep does their work ahead of them.
 */
export class Pace {
  #writesClearAt = 0;
  #lastActive = 0;
  #sweepAt = Number.POSITIVE_INFINITY;

  /** Call when an event arrives and no pass is running. */
  woke(routes: number): void {
    const now = Date.now();
    if (now - this.#lastActive > QUIET_MS)
      this.#sweepAt = now + Math.max(FIRST_SWEEP_AFTER_MS, routes * SWEEP_MS_PER_ROUTE);
    this.#lastActive = now;
  }

  sweepIsDue(waiting: number): boolean {
    return waiting <= SERIAL_BATCH && Date.now() >= this.#sweepAt;
  }

  /** A sweep that found work nobody had asked for is repeated at once; otherwise sweeps take at most half the time. */
  swept(tookMs: number, foundMore: boolean): void {
    this.#sweepAt = Date.now() + (foundMore ? 0 : Math.max(tookMs, QUIET_MS));
  }

  passed(wrote: boolean): void {
    this.#lastActive = Date.now();
    if (wrote) this.#writesClearAt = Math.max(this.#writesClearAt, Date.now()) + WRITE_INTERVAL_MS;
  }

  /** How long to wait before the next pass. */
  delayMs(): number {
    return Math.max(0, this.#writesClearAt - WRITES_AT_ONCE * WRITE_INTERVAL_MS - Date.now());
  }
}
