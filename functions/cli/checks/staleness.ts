import type { CaddyState } from "../../caddy/admin/caddy.ts";
import { isStale } from "../../plan/staleness.ts";

export const NO_RESYNC =
  "No resync has confirmed the Pod's address within STALE_AFTER of a missed ping. Mend the function; until then, caddy-router sync opens it for a while";

/** The private hosts that this Caddy's table has closed by now. */
export const staleHostsIn = ({ routes, table }: CaddyState): string[] =>
  [...routes.values()]
    .filter((route) => isStale(route, table?.resyncDue, table?.options.staleAfter, Date.now()))
    .map(({ host }) => host);
