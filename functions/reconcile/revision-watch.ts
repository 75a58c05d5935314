import type { Caddy } from "../caddy/caddy.ts";

const INTERVAL_MS = 100;

/**
 * Keeps an event that needs no pass from hiding a Caddy that has lost its routes: each is followed by a look at
 * Caddy's revision. In a backlog, one look a moment later serves all the events since the last.
 */
export class RevisionWatch {
  readonly #caddy: Caddy;
  readonly #expected: () => string | undefined;
  readonly #onChange: () => void;
  #confirmedAt = 0;
  #later: NodeJS.Timeout | undefined;

  constructor(caddy: Caddy, expected: () => string | undefined, onChange: () => void) {
    this.#caddy = caddy;
    this.#expected = expected;
    this.#onChange = onChange;
  }

  async holdsOurRevision(): Promise<boolean> {
    if (Date.now() - this.#confirmedAt >= INTERVAL_MS) return this.#look();
    this.#later ??= setTimeout(async () => {
      this.#later = undefined;
      if (!(await this.#look())) this.#onChange();
    }, INTERVAL_MS);
    return true;
  }

  async #look(): Promise<boolean> {
    const before = this.#expected();
    const revision = await this.#caddy.revision().catch(() => undefined);
    // Our own write may land meanwhile.
    const holds = revision !== undefined && (revision === before || revision === this.#expected());
    this.#confirmedAt = holds ? Date.now() : 0;
    return holds;
  }
}
