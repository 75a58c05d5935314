import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parseAllDocuments } from "yaml";
import { run, temporaryFolder } from "../sandbox/processes.ts";
import { needsPrometheus, onPath, ROOT } from "../sandbox/programs.ts";
import { cli } from "../support/cli.ts";
import { blockIn } from "../support/docs.ts";

async function render(...flags: string[]) {
  const { stdout } = await cli([
    "manifests",
    "--base-domain",
    "example.com",
    "--namespaces",
    "default",
    "--sleep",
    "--monitoring",
    ...flags,
  ]);
  return parseAllDocuments(stdout).map((document) => document.toJS());
}
const rulesIn = (objects) => objects.find(({ kind }) => kind === "PrometheusRule").spec;

/** Each series has a value for every minute. */
async function promtool(series: Record<string, string>, expr: string, minutes: number, samples: object[], flags = []) {
  const cwd = temporaryFolder();
  const input_series = Object.entries(series).map(([series, values]) => ({ series, values }));
  const promql_expr_test = [{ expr, eval_time: `${minutes}m`, exp_samples: samples }];
  writeFileSync(join(cwd, "rules.json"), JSON.stringify(rulesIn(await render(...flags))));
  writeFileSync(
    join(cwd, "test.json"),
    JSON.stringify({ rule_files: ["rules.json"], tests: [{ interval: "1m", input_series, promql_expr_test }] }),
  );
  const { code, stdout, stderr } = await run(onPath("promtool"), ["test", "rules", "test.json"], { cwd });
  assert.equal(code, 0, stdout + stderr);
}

const JOB = 'job="caddy-system/caddy-router-proxy"';
const LEASE = 'kube_lease_renew_time{namespace="caddy-system", lease="caddy-router"}';
const [CADDY, IDE] = [
  'namespace="caddy-system", deployment="caddy-router-proxy"',
  'namespace="default", deployment="ide"',
];
const available = (labels: string) => `kube_deployment_status_replicas_available{${labels}}`;
const replicas = (labels: string) => `kube_deployment_spec_replicas{${labels}}`;
const condition = (type: string, status = "true") =>
  `kube_deployment_status_condition{${IDE}, condition="${type}", status="${status}"}`;
const answers = (code: number) =>
  `caddy_http_request_duration_seconds_count{${JOB}, server="public", handler="subroute", code="${code}"}`;
const FAILED_WAKES = `caddy_http_requests_total{${JOB}, server="public", handler="log_append"}`;
const MEMORY = `process_resident_memory_bytes{${JOB}, container="host-table"}`;
const MANAGED = "caddy-system.gitspace.caddy/Managed";
const UNCHECKED = "gitspace.caddy/OwnerNotChecked";

const HEALTHY = {
  [LEASE]: "0+60x60",
  [`up{${JOB}}`]: "1+0x60",
  [available(CADDY)]: "2+0x60",
  [replicas(CADDY)]: "2+0x60",
  [available(IDE)]: "1+0x60",
  [replicas(IDE)]: "1+0x60",
  [condition(MANAGED)]: "1+0x60",
  [condition(MANAGED, "false")]: "0+0x60",
  [condition("gitspace.caddy/Activity")]: "1+0x60",
  [MEMORY]: "1700000000+0x60",
  [answers(200)]: "0+6000x60",
};

/** What differs from a healthy hour, and the alert that fires at its end. */
const CASES: Array<[string, Record<string, string>, string?, string[]?]> = [
  ["nothing", {}],
  ["no resync for half an hour", { [LEASE]: "0+60x30 1800+0x29" }, "ResyncStale"],
  ["no Lease", { [LEASE]: "_x61" }, "NoResync"],
  [
    "a new installation before its first two-hourly ping",
    { [LEASE]: "_x61" },
    undefined,
    ["--ping-schedule", "0 */2 * * *"],
  ],
  [
    "no resync for an hour, with a ping every two",
    { [LEASE]: "0+0x60" },
    undefined,
    ["--ping-schedule", "0 */2 * * *"],
  ],
  ["one of two Caddys is unready", { [available(CADDY)]: "2+0x49 1+0x10" }, "CaddyUnready"],
  ["a Caddy restarts", { [available(CADDY)]: "2+0x58 1 1" }],
  ["the table is near 2 GiB", { [MEMORY]: "1800000000+0x60" }, "CaddyNearMemoryLimit"],
  ["the limit is lower", {}, "CaddyNearMemoryLimit", ["--caddy-memory-limit", "1800Mi"]],
  ["a tenth of the answers are 502", { [answers(502)]: "0+600x60" }, "Many5xx"],
  ["one waiting page at night", { [answers(200)]: "0+60x60", [answers(503)]: "0+30x60" }],
  ["the first three wakes that ever fail", { [FAILED_WAKES]: "_x57 3 3 3 3" }, "WakesFailing"],
  ["wakes go on failing", { [FAILED_WAKES]: "0+1x60" }, "WakesFailing"],
  ["wakes failed long ago", { [FAILED_WAKES]: "50+0x60" }],
  ["wakes failed long ago, and some scrapes were missed", { [FAILED_WAKES]: "50+0x45 stale _x5 50+0x8" }],
  ["a woken Pod does not turn Ready", { [available(IDE)]: "0+0x60" }, "WokenPodNotReady"],
  ["a workspace sleeps", { [available(IDE)]: "0+0x60", [replicas(IDE)]: "0+0x60" }],
  ["another installation came first", { [condition(MANAGED, "false")]: "1+0x60" }, "SelectedTwice"],
  ["a workspace is closed for want of a check", { [condition(UNCHECKED)]: "_x55 1+0x5" }, "OwnerNotChecked"],
  ["another installation's workspace is closed", { [condition(UNCHECKED)]: "1+0x60", [condition(MANAGED)]: "_x61" }],
  ["Caddy cannot be scraped", { [`up{${JOB}}`]: "0+0x60" }, "CaddyNotScraped"],
];

for (const [name, series, alert, flags] of CASES) {
  test(`${name}: ${alert ?? "no alert"}`, needsPrometheus, () => {
    const firing = alert ? [{ labels: `{alertname="CaddyRouter${alert}"}`, value: 1 }] : [];
    return promtool({ ...HEALTHY, ...series }, 'count by (alertname) (ALERTS{alertstate="firing"})', 60, firing, flags);
  });
}

test("the docs' query gives the hours that a workspace has slept", needsPrometheus, () => {
  const series = {
    [replicas(IDE)]: "1+0x59 0+0x119 1+0x60",
    [condition("gitspace.caddy/Sleeping")]: "_x60 1+0x119 stale",
  };
  return promtool(series, blockIn("docs/monitoring.md", "# Hours saved"), 240, [{ labels: "{}", value: 2 }]);
});

test("each alert has a case here, and links to a section of its own", async () => {
  const objects = await render(
    "--runbook-url",
    "https://docs.example.com/troubleshooting",
    "--monitoring-label",
    "release=ops",
    "--monitoring-namespace",
    "ops",
  );
  const page = readFileSync(join(ROOT, "docs/troubleshooting.md"), "utf8");
  const [{ rules }] = rulesIn(objects).groups;
  assert.deepEqual(
    new Set(rules.map(({ alert }) => alert)),
    new Set(CASES.flatMap(([, , alert]) => (alert ? `CaddyRouter${alert}` : []))),
  );
  for (const { alert, annotations } of rules) {
    assert.equal(annotations.runbook_url, `https://docs.example.com/troubleshooting#${alert.toLowerCase()}`);
    assert(page.includes(`\n### ${alert}\n`), alert);
  }
  assert.deepEqual(objects.find(({ kind }) => kind === "NetworkPolicy").spec.ingress.at(-1), {
    from: [{ namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "ops" } } }],
    ports: [{ port: 2023 }],
  });
  const labelled = objects.filter(({ metadata }) => metadata.labels.release === "ops");
  assert.deepEqual(
    labelled.map(({ kind }) => kind),
    ["PodMonitor", "PodMonitor", "PrometheusRule"],
  );
});
