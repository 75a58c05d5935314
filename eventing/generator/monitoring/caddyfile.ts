/** What the proxy's Caddyfile needs for Prometheus. No label names a host, so a scrape does not grow with them. */
import { FAILED_WAKE } from "../../../functions/caddy/render/hold.ts";
import { TABLE } from "../../../functions/caddy/render/table.ts";
import { block } from "../caddyfile-parts.ts";
import { TABLE_METRICS } from "../host-table.ts";
import { METRICS_PORT } from "../names.ts";

export const METRICS_PATHS = { caddy: "/metrics", [TABLE.container]: "/table/metrics" } as const;

/** Caddy counts a named route's requests under the name of its first handler, and no other route starts with this one. */
export const FAILED_WAKE_HANDLER = "log_append";

export const FAILED_WAKE_ROUTE = block(`&(${FAILED_WAKE})`, [`${FAILED_WAKE_HANDLER} wake failed`]);

/** The Caddyfile keeps a named route only if a site invokes it. */
export const KEEP_FAILED_WAKE_ROUTE = ["@never not path *", `invoke @never ${FAILED_WAKE}`];

export const metricsSite = (hostTable: boolean): string[] =>
  block(`:${METRICS_PORT.containerPort}`, [
    ...block(`handle ${METRICS_PATHS.caddy}`, ["metrics"]),
    ...(hostTable ? block(`handle ${METRICS_PATHS[TABLE.container]}`, TABLE_METRICS) : []),
    ...block("handle", ["respond 404"]),
  ]);
