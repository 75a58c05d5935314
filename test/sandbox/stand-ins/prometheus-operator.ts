import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "../http.ts";
import type { Kube } from "../kube.ts";
import { start, temporaryFolder } from "../processes.ts";
import { KUBE_STATE_METRICS, onPath, releaseOf } from "../programs.ts";
import type { Sandbox } from "../sandbox.ts";
import { until } from "../waiting.ts";
import { standInCrd } from "./knative-crds.ts";

const API = "monitoring.coreos.com/v1";

export const monitoringCrds = () => ["PodMonitor", "PrometheusRule"].map((kind) => standInCrd(kind, API)).join("\n");

const inSnakeCase = ({ sourceLabels, targetLabel, ...rest }) => ({
  ...rest,
  source_labels: sourceLabels,
  target_label: targetLabel,
});

/** Debian's Prometheus cannot discover Pods, so the targets are those that are there now. */
async function jobsFor(kube: Kube, { metadata: { namespace, name }, spec: { selector, podMetricsEndpoints } }) {
  const pods = await kube.list(
    "Pod",
    namespace,
    Object.entries(selector.matchLabels)
      .map((pair) => pair.join("="))
      .join(),
  );
  const targetsAt = (port: string) =>
    pods.flatMap(({ metadata, spec, status }) =>
      spec.containers.flatMap(({ name: container, ports }) =>
        ports
          .filter((one) => one.name === port)
          .map(({ containerPort }) => ({
            targets: [`${status.podIP}:${containerPort}`],
            labels: { job: `${namespace}/${name}`, namespace, pod: metadata.name, container },
          })),
      ),
    );
  return podMetricsEndpoints.map(({ port, path, relabelings = [], metricRelabelings = [] }, index) => ({
    job_name: `podMonitor/${namespace}/${name}/${index}`,
    metrics_path: path,
    static_configs: targetsAt(port),
    relabel_configs: relabelings.map(inSnakeCase),
    metric_relabel_configs: metricRelabelings.map(inSnakeCase),
  }));
}

/** Stands in for the Prometheus Operator. It runs real Prometheus on the cluster's PodMonitors and rules, and real kube-state-metrics. */
export async function startPrometheus(sandbox: Sandbox) {
  const { kube, plane, block } = sandbox;
  const folder = temporaryFolder();
  const [port, stateMetrics, telemetry] = [await block.freePort(), await block.freePort(), await block.freePort()];
  const flags = {
    kubeconfig: plane.kubeconfig,
    resources: "deployments,leases",
    host: "127.0.0.1",
    port: stateMetrics,
    "telemetry-host": "127.0.0.1",
    "telemetry-port": telemetry,
  };
  sandbox.own(
    start(
      releaseOf("kube-state-metrics", KUBE_STATE_METRICS),
      Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    ),
  );

  const list = async (plural: string) => (await kube.send("GET", `/apis/${API}/${plural}`)).items;
  const [{ spec: rules }] = await list("prometheusrules");
  const config = {
    global: { scrape_interval: "1s", evaluation_interval: "1s" },
    rule_files: ["rules.json"],
    scrape_configs: [
      { job_name: "kube-state-metrics", static_configs: [{ targets: [`127.0.0.1:${stateMetrics}`] }] },
      ...(await Promise.all((await list("podmonitors")).map((monitor) => jobsFor(kube, monitor)))).flat(),
    ],
  };
  writeFileSync(join(folder, "rules.json"), JSON.stringify(rules));
  writeFileSync(join(folder, "prometheus.yml"), JSON.stringify(config));
  const server = sandbox.own(
    start(
      onPath("prometheus"),
      [`--web.listen-address=127.0.0.1:${port}`, "--config.file=prometheus.yml", "--storage.tsdb.path=data"],
      { cwd: folder },
    ),
  );

  async function query(query: string) {
    const { text } = await call(`http://127.0.0.1:${port}/api/v1/query?${new URLSearchParams({ query })}`);
    return JSON.parse(text).data.result.map(({ metric, value }) => ({ ...metric, value: Number(value[1]) }));
  }
  await until(() => !server.running() || query("up"));
  if (!server.running()) throw new Error(`Prometheus stopped:\n${server.lines.slice(-5).join("\n")}`);
  return { query, rules: rules.groups[0].rules };
}
