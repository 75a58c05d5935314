/** The Prometheus alerts. None uses the function's own metrics, which vanish when it scales to zero. */
import { ACTIVITY, markType } from "../../functions/kube/conditions.ts";
import { OWNER_NOT_CHECKED } from "../../functions/kube/objects.ts";
import { NAME } from "../../functions/kube/resources.ts";
import { bytesIn } from "../../functions/model/names.ts";
import { longestGapMs, PING_GRACE_MS } from "../../functions/model/ping.ts";
import { FAILED_WAKE_HANDLER } from "./monitoring.ts";
import { CADDY } from "./names.ts";
import type { Installation } from "./options.ts";

interface Alert {
  name: string;
  severity: "critical" | "warning";
  summary: string;
  expr: string;
  for: string;
}

const withCondition = (type: string, status = "true"): string =>
  `kube_deployment_status_condition{condition="${type}", status="${status}"} == 1`;

function functionAlerts({ namespace, settings }: Installation): Alert[] {
  const renewed = `kube_lease_renew_time{namespace="${namespace}", lease="${NAME}"}`;
  const seconds = (longestGapMs(settings.pingSchedule) + PING_GRACE_MS) / 1000;
  return [
    {
      name: "ResyncStale",
      severity: "critical",
      summary: "The function has missed its resync, so routes may be out of date.",
      expr: `time() - max(${renewed}) > ${seconds}`,
      for: "5m",
    },
    {
      name: "NoResync",
      severity: "critical",
      summary: "There is no record of any resync by the function.",
      expr: `absent(${renewed})`,
      for: `${seconds}s`,
    },
    {
      name: "OwnerNotChecked",
      severity: "critical",
      summary: "Deployments are closed, since no RoutePolicy checks their owner: {{ $value }}.",
      expr: `count(${withCondition(OWNER_NOT_CHECKED)} and on (namespace, deployment) ${withCondition(markType(namespace))})`,
      for: "2m",
    },
    {
      name: "SelectedTwice",
      severity: "warning",
      summary: "Deployments that another installation manages are selected too: {{ $value }}.",
      expr: `count(${withCondition(markType(namespace), "false")})`,
      for: "15m",
    },
  ];
}

function caddyAlerts({ namespace, caddyMemoryLimit, settings }: Installation): Alert[] {
  const deployment = `{namespace="${namespace}", deployment="${CADDY}"}`;
  const job = `job="${namespace}/${CADDY}"`;
  const visitors = `${job}, server="${settings.caddyServerName}"`;
  const rateOf = (code: string): string =>
    `sum(rate(caddy_http_request_duration_seconds_count{${visitors}, handler!="${FAILED_WAKE_HANDLER}", code=~"${code}"}[5m]))`;
  const failedWakes = `caddy_http_requests_total{${visitors}, handler="${FAILED_WAKE_HANDLER}"}`;
  return [
    {
      name: "CaddyUnready",
      severity: "critical",
      summary: "A Caddy replica is not Ready.",
      expr: `kube_deployment_status_replicas_available${deployment} < kube_deployment_spec_replicas${deployment}`,
      for: "5m",
    },
    {
      name: "CaddyNearMemoryLimit",
      severity: "warning",
      summary: "Container {{ $labels.container }} of Pod {{ $labels.pod }} uses over 80% of its memory limit.",
      expr: `process_resident_memory_bytes{${job}} > 0.8 * ${bytesIn(caddyMemoryLimit)}`,
      for: "5m",
    },
    {
      name: "Many5xx",
      severity: "warning",
      summary: "Over 5% of the answers are errors.",
      // Waiting pages are 503s too, so the alert also needs more than one error a second.
      expr: `${rateOf("5..")} / ${rateOf(".+")} > 0.05 and ${rateOf("5..")} > 1`,
      for: "10m",
    },
    {
      name: "WakesFailing",
      // Only a warning, since any tenant can cause it with a Pod that never starts.
      severity: "warning",
      summary: "Requests that Caddy holds for a Pod get none.",
      // The series begins with the first failure, which increase() would not count.
      expr: `sum((${failedWakes} unless last_over_time(${failedWakes}[1d] offset 10m)) or increase(${failedWakes}[10m])) >= 3`,
      for: "1m",
    },
    {
      name: "CaddyNotScraped",
      severity: "warning",
      summary: "Prometheus has no metrics of Caddy, so the alerts that need them are silent.",
      expr: `absent(up{${job}} == 1)`,
      for: "15m",
    },
  ];
}

const sleepAlert = ({ namespace }: Installation): Alert => ({
  name: "WokenPodNotReady",
  severity: "warning",
  summary: "Deployment {{ $labels.deployment }} in {{ $labels.namespace }} is awake, but has no Ready Pod.",
  expr: [
    "kube_deployment_status_replicas_available == 0",
    "kube_deployment_spec_replicas > 0",
    withCondition(ACTIVITY),
    withCondition(markType(namespace)),
  ].join(" and on (namespace, deployment) "),
  for: "15m",
});

/** Returns the rules of a PrometheusRule. */
export function alerts(installation: Installation): object[] {
  const { namespace, stockCaddy, runbookUrl, settings } = installation;
  const all = [
    ...functionAlerts(installation),
    ...(stockCaddy ? caddyAlerts(installation) : []),
    ...(settings.sleep ? [sleepAlert(installation)] : []),
  ];
  return all.map(({ name, severity, summary, ...rule }) => ({
    alert: `CaddyRouter${name}`,
    ...rule,
    labels: { severity, installation: namespace },
    annotations: { summary, runbook_url: `${runbookUrl}#caddyrouter${name.toLowerCase()}` },
  }));
}
