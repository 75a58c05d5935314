import type { WriteResult } from "../caddy/api.ts";
import { type Refusal, refuse } from "../model/reasons.ts";
import type { Change, Route } from "../plan/route.ts";
import { now } from "../runtime/time.ts";

const KEPT_MS = 60_000;

/** Finds and remembers the routes that make Caddy reject a write, so that the others still land. */
export class Quarantine {
  readonly #messages = new Map<string, string>();
  /** All are tried again together, once no new one has been found for a while. */
  #until = 0;

  readonly rejectionOf = (route: Route): Refusal | undefined => {
    if (this.#messages.size > 0 && now() >= this.#until) this.#messages.clear();
    const said = this.#messages.size > 0 && this.#messages.get(JSON.stringify(route));
    return said ? refuse("CaddyRejected", `Caddy rejected the route for ${route.host}: ${said}.`) : undefined;
  };

  /**
   * Halves the new routes of a rejected write until Caddy takes it. A rejected write is rolled back, so every try
   * has the same ETag. What was left out comes up again in the next write, unless it was the one at fault.
   */
  async isolate(
    changes: readonly Change[],
    message: string,
    writeWithout: (withheld: readonly Route[]) => Promise<WriteResult>,
  ): Promise<WriteResult> {
    const added = changes.filter(({ action }) => action !== "delete").map(({ route }) => route);
    let result: WriteResult = { outcome: "rejected", message };
    for (let count = added.length; count > 0 && result.outcome === "rejected"; count >>= 1) {
      const said: string = result.message;
      result = await writeWithout(added.slice(count >> 1));
      if (count === 1 && result.outcome === "applied") {
        this.#messages.set(JSON.stringify(added[0]), said);
        this.#until = now() + KEPT_MS;
      }
    }
    return result;
  }
}
