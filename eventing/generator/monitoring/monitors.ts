import { NAME } from "../../../functions/kube/resources.ts";
import { CADDY, CADDY_LABELS, type Manifest, METRICS_PORT, manifest, SERVING_LABEL } from "../names.ts";
import type { Installation } from "../options.ts";
import { alerts } from "./alerts.ts";
import { METRICS_PATHS } from "./caddyfile.ts";

/** A Pod can answer with any of 900 status codes, and each would bring some 50 buckets with it. */
const DROP_BUCKETS = { action: "drop", sourceLabels: ["__name__"], regex: "caddy_http_.*_bucket" };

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
      metricRelabelings: [DROP_BUCKETS],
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
