import { setTimeout as sleep } from "node:timers/promises";
import type { CaddyProcess } from "../sandbox/caddy.ts";

/** Counts the requests that got no answer, and the proxies' reloads, except where a fault of that Caddy's explains them. */
export class EdgeWatch {
  requests = 0;
  resets = 0;
  readonly #caddies: CaddyProcess[];
  readonly #excusedUntil = new Map<CaddyProcess, number>();
  #excusedLoads = 0;

  constructor(caddies: CaddyProcess[]) {
    this.#caddies = caddies;
    this.#excusedLoads = this.reloads;
    for (const caddy of caddies) {
      const send = caddy.requestOnce.bind(caddy);
      caddy.requestOnce = (...args) => {
        const sentAt = Date.now();
        this.requests++;
        return send(...args).catch((error) => {
          if (sentAt > (this.#excusedUntil.get(caddy) ?? 0)) this.resets++;
          throw error;
        });
      };
    }
  }

  get reloads() {
    return this.#caddies.reduce((sum, { loads }) => sum + loads, 0) - this.#excusedLoads;
  }

  async excusing(caddy: CaddyProcess, fault: () => Promise<unknown>) {
    const { loads } = caddy;
    this.#excusedUntil.set(caddy, Number.POSITIVE_INFINITY);
    await fault();
    // The listener of the config before closes a moment after the write.
    await sleep(500);
    this.#excusedUntil.set(caddy, Date.now());
    this.#excusedLoads += caddy.loads - loads;
  }
}
