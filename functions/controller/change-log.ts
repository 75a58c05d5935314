import type { Change } from "../plan/route.ts";
import type { Log } from "../runtime/log.ts";
import type { Request } from "./request.ts";

/** Logs each change of a route, and tells it to the requests that are waiting when it is made. */
export class ChangeLog {
  readonly #log: Log;
  readonly #waiting = new Map<Request, Map<string, Change>>();

  constructor(log: Log) {
    this.#log = log;
  }

  /** Returns a function that ends the wait, and gives a direct caller the changes meanwhile, one for each route. */
  follow(request: Request): () => Change[] {
    const changes = new Map<string, Change>();
    this.#waiting.set(request, changes);
    return () => {
      this.#waiting.delete(request);
      return [...changes.values()];
    };
  }

  record(replica: string, changes: readonly Change[]): void {
    const requests = [...this.#waiting.keys()];
    const causes = new Map(requests.map((one) => [one.type === "object" ? one.deployment : undefined, one.cause]));
    for (const { action, route } of changes) {
      const { id, host, upstream, deployment } = route;
      const cause = causes.get(deployment) ?? causes.get(undefined);
      this.#log.info({ ...cause, replica, id, host, upstream }, `route ${action}d`);
    }
    for (const [request, seen] of this.#waiting) {
      for (const change of request.direct ? changes : []) seen.set(change.route.id, change);
    }
  }
}
