import { NAME } from "../../functions/kube/resources.ts";
import { FAILED_WAKE } from "../../functions/render/hold.ts";
import { TABLE } from "../../functions/render/table.ts";
import { alerts } from "./alerts.ts";
import { block } from "./caddyfile-parts.ts";
import { TABLE_METRICS } from "./host-table.ts";
import { NAMESPACE_LABEL } from "./knative.ts";
import { CADDY, CADDY_LABELS, type Manifest, METRICS_PORT, manifest, SERVING_LABEL } from "./names.ts";
import type { Installation } from "./options.ts";

/** What the proxy's Caddyfile needs for Prometheus. No label names a host, so a scrape does not grow with them. */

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

/** A Pod can answer with any of 900 status codes, and each brings some 50 series with it. We keep the one that counts it. */
const DROP_HISTOGRAMS = {
  action: "drop",
  sourceLabels: ["__name__"],
  regex: "caddy_http_(.*_(bucket|sum)|.*_size_bytes_count|response_duration_seconds_count)",
};

/** A rule for Caddy's NetworkPolicy. */
export const fromPrometheus = ({ monitoringNamespace }: Installation): object => ({
  from: [{ namespaceSelector: monitoringNamespace ? { matchLabels: { [NAMESPACE_LABEL]: monitoringNamespace } } : {} }],
  ports: [{ port: METRICS_PORT.containerPort }],
});

/** The Prometheus Operator's objects. */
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
  // The container's own port. Knative counts only the requests that pass its queue-proxy, so a scrape keeps no Pod there.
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
