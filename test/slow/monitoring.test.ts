import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { call } from "../sandbox/http.ts";
import { needsGo, needsPrometheus } from "../sandbox/programs.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { monitoringCrds, startPrometheus } from "../sandbox/stand-ins/prometheus-operator.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { blockIn } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { sleepChecks } from "../support/sleep.ts";

describe("real Prometheus on the manifests of --monitoring", { skip: needsGo.skip || needsPrometheus.skip }, () => {
  let prometheus;
  const { sandbox, visit, serves, routed, unheard, openSocket } = useSandbox(async (sandbox) => {
    await sandbox.boot();
    await sandbox.kubectl(["create", "-f", "-"], monitoringCrds());
    await sandbox.install({ flags: ["--sleep", "--monitoring"] });
    await createFunctionPod();
    await until(async () => (await sandbox.kube.get("Pod", HOME, "function")).status.podIP !== undefined);
    prometheus = await startPrometheus(sandbox);
    await applyPolicy(sandbox, "default", "sleep", {
      targetRefs: [{ name: "ide" }],
      sleep: { after: "5s", holdFor: "5s" },
    });
  });
  const { putToSleep } = sleepChecks(sandbox);

  /** As Knative makes it, with the port of the instance that the activator's stand-in runs. */
  function createFunctionPod() {
    const ports = [{ name: "user-port", containerPort: Number(new URL(sandbox.activator.instanceUrl).port) }];
    const annotations = { "sandbox/status": JSON.stringify({ phase: "Running", podIP: "127.0.0.1" }) };
    const metadata = {
      namespace: HOME,
      name: "function",
      labels: { "serving.knative.dev/service": "caddy-router" },
      annotations,
    };
    return sandbox.kube.create({
      kind: "Pod",
      metadata,
      spec: { containers: [{ name: "user-container", image: "stand-in", ports }] },
    });
  }
  const scrape = (path: string, options = {}) =>
    call(`http://${new URL(sandbox.caddy.url).hostname}:2023${path}`, options);
  const answerTo = (query: string) => until(async () => (await prometheus.query(query))[0] ?? false, { everyMs: 250 });
  const isActive = (name: string) => answerTo(`ALERTS{alertname="CaddyRouter${name}"}`);
  const failedWakes = async () =>
    Number(/^caddy_http_requests_total.*log_append.* (\d+)$/m.exec((await scrape("/metrics")).text)?.[1] ?? 0);

  test("it scrapes both of Caddy's processes and the function's Pod, and a healthy installation has no alert", async () => {
    await routed("ide");
    const socket = await openSocket("ide");
    assert.equal(await socket.say("ls"), "ls");
    socket.close();
    await sandbox.relay.ping();
    for (const container of ["caddy", "host-table"])
      await answerTo(`process_resident_memory_bytes{container="${container}"} > 1e7`);
    await answerTo('caddy_router_deployments{reason="Routed"} == 1');
    await answerTo("absent(ALERTS)");
    assert.equal((await sandbox.cli("doctor")).code, 0);
  });

  test("the metrics port has nothing else, and a scrape does not grow with the hosts", async () => {
    const seriesOfCaddy = async () =>
      (await scrape("/metrics")).text.split("\n").filter((line) => line.startsWith("caddy_http")).length;
    await routed("first");
    const before = await seriesOfCaddy();
    await inParallel(range(20), 5, async (index) => {
      await sandbox.deploy(`more-${index}`);
      await until(async () => (await sandbox.caddy.rows.admin("GET", `/id/k8s-default-more-${index}`)).status === 200);
      await serves(`more-${index}`);
    });
    assert.equal(await seriesOfCaddy(), before);
    for (const path of ["/config/", "/table/config/", "/table/metrics/../config/"])
      assert.equal((await scrape(path)).status, 404);
  });

  test("the function is scraped at its container's own port, so at zero it is down and stays so", async () => {
    await sandbox.quiet();
    await sandbox.activator.scaleToZero();
    const { starts } = sandbox.activator;
    await answerTo(`max_over_time(up{job="${HOME}/caddy-router"}[3s]) == 0`);
    assert.equal(sandbox.activator.starts, starts);
  });

  test("the docs' queries count a sleeper, and a wake that works counts as no failure", async () => {
    await putToSleep("ide");
    await answerTo(`(${blockIn("docs/monitoring.md", "# Asleep now")}) == 1`);
    assert.equal((await visit("ide", { headers: { accept: "text/html" } })).status, 503);
    await serves("ide");
    assert.equal(await failedWakes(), 0);
  });

  test("wakes that cannot reach the function raise their alert", async () => {
    await putToSleep("ide");
    await unheard(async () => {
      const { command } = sandbox.activator;
      sandbox.activator.command = { ...command, args: ["-e", "process.exit(1)"] };
      const answers = await Promise.all([{}, {}, { accept: "text/html" }].map((headers) => visit("ide", { headers })));
      sandbox.activator.command = command;
      assert.deepEqual([answers.map(({ status }) => status), await failedWakes()], [[503, 503, 503], 3]);
    });
    await isActive("WakesFailing");
  });

  test("a Deployment with an owner that nothing checks raises its alert", async () => {
    await sandbox.deploy("unchecked", { annotations: { owner: "dev" } });
    await isActive("OwnerNotChecked");
  });

  test("every selector in a rule finds a series", async () => {
    const selectors = prometheus.rules.flatMap(({ expr }) =>
      expr.match(/\b(?:(?:caddy|kube|process)_\w+|up\b)(?:\{[^}]*\})?/g),
    );
    assert(selectors.length > prometheus.rules.length);
    for (const selector of new Set<string>(selectors)) await answerTo(selector);
  });

  test("a stale Lease and an unready Caddy raise theirs", async () => {
    await sandbox.kube.patch("Lease", HOME, "caddy-router", { spec: { renewTime: "2020-01-01T00:00:00.000000Z" } });
    await isActive("ResyncStale");
    sandbox.kubelet.restartsSidecars = false;
    await sandbox.caddy.table.stop();
    await isActive("CaddyUnready");
  });

  test("prune deletes the monitors and the rules once the flag is gone", async () => {
    const flags = ["--namespaces", "default", "--sleep"];
    await sandbox.apply(flags);
    assert.match(await sandbox.prune(flags), /^deleted PrometheusRule .*\n(deleted PodMonitor .*\n){2}$/);
  });
});
