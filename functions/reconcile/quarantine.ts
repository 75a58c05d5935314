import type { WriteResult } from "../caddy/admin.ts";
import type { Change, Route } from "../plan/table.ts";

const KEPT_MS = 60_000;

/** Finds and remembers the routes that make Caddy reject a write, so that the others still land. */
export class Quarantine {
  readonly #routes = new Map<string, string>();
  /** All are tried again together, once no new one has been found for a while. */
  #until = 0;

  rejection(route: Route): string | undefined {
    return Date.now() < this.#until ? this.#routes.get(JSON.stringify(route)) : undefined;
  }

  /**
   * Halves the new routes of a rejected write until Caddy takes it. A rejected write is rolled back, so every try
   * has the same ETag. What was left out comes up again in the next pass, unless it was the one at fault.
   */
  async isolate(
    changes: readonly Change[],
    message: string,
    writeWithout: (withheld: ReadonlySet<Route>) => Promise<WriteResult>,
  ): Promise<WriteResult> {
    const added = changes.filter(({ action }) => action !== "delete").map(({ route }) => route);
    let result: WriteResult = { outcome: "rejected", message };
    for (let count = added.length; count > 0 && result.outcome === "rejected"; count >>= 1) {
      const said: string = result.message;
      result = await writeWithout(new Set(added.slice(count >> 1)));
      if (count === 1 && result.outcome === "applied" && added[0]) this.#keep(added[0], said);
    }
    return result;
  }

  #keep(route: Route, message: string): void {
    if (Date.now() >= this.#until) this.#routes.clear();
    this.#routes.set(JSON.stringify(route), message);
    this.#until = Date.now() + KEPT_MS;
  }
}
