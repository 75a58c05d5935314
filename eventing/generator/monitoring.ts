/** What Prometheus needs: Caddy's metrics site, its NetworkPolicy rule, the PodMonitors and the alerts. */

import { NAME } from "../../functions/kube/resources.ts";
import { FAILED_WAKE } from "../../functions/render/hold.ts";
import { TABLE } from "../../functions/render/table.ts";
import { alerts } from "./alerts.ts";
import { block } from "./caddyfile-parts.ts";
import { TABLE_METRICS } from "./host-table.ts";
import { NAMESPACE_LABEL } from "./knative.ts";
import { CADDY, CADDY_LABELS, type Manifest, METRICS_PORT, manifest, SERVING_LABEL } from "./names.ts";
import type { Installation } from "./options.ts";

const METRICS_PATHS = { caddy: "/metrics", [TABLE.container]: "/table/metrics" } as const;

/** Caddy labels a named route's metrics with its first handler. Only the failed-wake route starts with this one. */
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

/** A Pod can answer with 900 status codes, and each adds some 50 series. Prometheus keeps only the request count. */
const DROP_HISTOGRAMS = {
  action: "drop",
  sourceLabels: ["__name__"],
  regex: "caddy_http_(.*_(bucket|sum)|.*_size_bytes_count|response_duration_seconds_count)",
};

/** The ingress rule of Caddy's NetworkPolicy that lets Prometheus scrape it. */
export const fromPrometheus = ({ monitoringNamespace }: Installation): object => ({
  from: [{ namespaceSelector: monitoringNamespace ? { matchLabels: { [NAMESPACE_LABEL]: monitoringNamespace } } : {} }],
  ports: [{ port: METRICS_PORT.containerPort }],
});

export function monitoring(installation: Installation): Manifest[] {
  const { namespace, monitoringLabel: labels, stockCaddy, hostTable } = installation;
  const object = (kind: string, name: string, spec: object): Manifest =>
    manifest("monitoring.coreos.com/v1", kind, { name, namespace, labels }, { spec });
  const containers = Object.entries(METRICS_PATHS).slice(0, hostTable ? 2 : 1);
  const ofCaddy = {
    selector: { matchLabels: CADDY_LABELS },
    podMetricsEndpoints: containers.map(([container, path]) => ({
      port: METRICS_PORT.name,
      path,
      relabelings: [{ action: "replace", targetLabel: "container", replacement: container }],
      metricRelabelings: [DROP_HISTOGRAMS],
    })),
  };
  // Scraping the container's own port bypasses Knative's queue-proxy, so the function can still scale to zero.
  const ofFunction = {
    selector: { matchLabels: { [SERVING_LABEL]: NAME } },
    podMetricsEndpoints: [{ port: "user-port", path: "/metrics" }],
  };
  return [
    ...(stockCaddy ? [object("PodMonitor", CADDY, ofCaddy)] : []),
    object("PodMonitor", NAME, ofFunction),
    object("PrometheusRule", NAME, { groups: [{ name: NAME, rules: alerts(installation) }] }),
  ];
}
