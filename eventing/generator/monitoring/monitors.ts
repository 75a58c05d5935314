import { NAME } from "../../../functions/kube/resources.ts";
import { NAMESPACE_LABEL } from "../knative.ts";
import { CADDY, CADDY_LABELS, type Manifest, METRICS_PORT, manifest, SERVING_LABEL } from "../names.ts";
import type { Installation } from "../options.ts";
import { alerts } from "./alerts.ts";
import { METRICS_PATHS } from "./caddyfile.ts";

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
