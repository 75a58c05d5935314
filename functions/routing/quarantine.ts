import { type Refusal, refuse } from "../model/reasons.ts";
import { closedPath, isClosedPath } from "../plan/paths.ts";
import { diff, placeOf, type Route, type Routes } from "../plan/route.ts";
import { now } from "../runtime/time.ts";

const KEPT_MS = 60_000;

/**
 * Finds and remembers the routes that make one Caddy reject a write, so that the others still land. After each rejection
 * it withholds half of the new routes. When Caddy takes a write only without the last one, that route is at fault.
 */
export class Quarantine {
  /** Caddy's message for each route that is at fault, by the route's JSON. */
  readonly #messages = new Map<string, string>();
  /** When all of those are tried again. */
  #until = 0;
  /** Set while a search is under way. */
  #search: { routes: Routes; suspect: Route | undefined; message: string } | undefined;

  /** Says why Caddy has rejected a route. Absent while no route is at fault. */
  get rejectionOf(): ((route: Route) => Refusal | undefined) | undefined {
    if (now() >= this.#until) this.#messages.clear();
    if (this.#messages.size === 0) return undefined;
    return (route) => {
      const said = this.#messages.get(JSON.stringify(route));
      return said ? refuse("CaddyRejected", `Caddy rejected the route for ${placeOf(route)}: ${said}.`) : undefined;
    };
  }

  /** During a search, the routes to write in place of the planned ones. */
  get trial(): Routes | undefined {
    return this.#search?.routes;
  }

  /** Starts or narrows a search. Returns false if no route is new, so that none can be at fault. */
  narrow(served: Routes, rejected: Routes, message: string): boolean {
    const added = diff(served, rejected).flatMap(({ action, route }) =>
      action === "delete" || isClosedPath(route) ? [] : route,
    );
    const withheld = new Set(added.slice(Math.floor(added.length / 2)));
    const tried = [...rejected.values()].flatMap((route) => {
      if (!withheld.has(route)) return route;
      return route.path ? closedPath(route) : [];
    });
    const routes = new Map(tried.map((route) => [route.id, route]));
    this.#search = { routes, suspect: added.length === 1 ? added[0] : undefined, message };
    return added.length > 0;
  }

  /** Ends the search, once Caddy holds the trial's routes. All that were withheld are tried again, but for a lone suspect. */
  conclude(): void {
    if (this.#search?.suspect) {
      this.#messages.set(JSON.stringify(this.#search.suspect), this.#search.message);
      this.#until = now() + KEPT_MS;
    }
    this.abandon();
  }

  abandon(): void {
    this.#search = undefined;
  }
}
