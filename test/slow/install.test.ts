import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { mustRun, run, temporaryFolder } from "../sandbox/processes.ts";
import { program, ROOT } from "../sandbox/programs.ts";
import { CLI, HOME } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { needsFixtures } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { followReadme } from "../support/walkthrough.ts";

const { sandbox, visit, serves, answers, routed, statusOf, logs } = useSandbox((sandbox) => sandbox.boot());

test("the README's install lines lead to a working URL, and a Deployment that already exists needs no ping", async () => {
  await sandbox.deploy("earlier");
  await sandbox.pod("earlier");
  assert.match(await followReadme(sandbox, temporaryFolder()), /^Hello from Pod vscode-/m);
  await serves("earlier");
  assert.equal((await sandbox.kube.get("Lease", HOME, "caddy-router")).spec.renewTime, undefined);
});

test("the function may read no Secret, change no workload, and see no other namespace", async () => {
  const can = async (...what: string[]) => {
    const as = `--as=system:serviceaccount:${HOME}:caddy-router`;
    return (
      await run(program("kubectl"), ["auth", "can-i", as, ...what], {
        env: { KUBECONFIG: sandbox.plane.kubeconfig, HOME: sandbox.folder },
      })
    ).stdout.trim();
  };
  const denied = [
    ["get", "secrets"],
    ["get", "secrets", "-n", HOME],
    ["patch", "deployments"],
    ["list", "pods", "-n", "kube-system"],
    ["list", "namespaces"],
  ];
  for (const what of denied) assert.equal(await can(...what), "no", what.join(" "));
  assert.equal(await can("patch", "deployments", "--subresource=status"), "yes");
});

test("an unlisted namespace never wakes the function, and neither does a Knative Pod", async () => {
  await sandbox.namespace("team-a");
  await sandbox.quiet();
  await sandbox.activator.scaleToZero();
  const { starts } = sandbox.activator;
  await sandbox.deploy("team-a/outsider");
  await sandbox.pod("team-a/outsider");
  const metadata = {
    namespace: "default",
    name: "revision",
    labels: { "serving.knative.dev/service": "caddy-router" },
  };
  await sandbox.kube.create({ kind: "Pod", metadata, spec: { containers: [{ name: "app", image: "stand-in" }] } });
  await sandbox.quiet();
  assert.equal(sandbox.activator.starts, starts);
  await routed("waker");
  assert.equal(sandbox.activator.starts, starts + 1);
  assert.equal((await visit("outsider")).status, 404);
});

test("a namespace is added and removed while the function is warm, and Caddy keeps running", async () => {
  const { starts } = sandbox.activator;
  const { caddy } = sandbox;
  await sandbox.apply(["--namespaces", "default, Team-A"]);
  await serves("outsider", "team-a/outsider");
  await routed("team-a/insider");

  await sandbox.apply(["--namespaces", "default"]);
  await answers("insider", 404);
  assert.match(
    await sandbox.prune(["--namespaces", "default"]),
    /deleted Trigger caddy-system\/caddy-router-ns-team-a/,
  );
  await sandbox.cli("cleanup", "--namespaces", "team-a", "--keep-route");
  assert.deepEqual([await statusOf("team-a/insider"), (await visit("waker")).status], [{}, 200]);
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  assert.deepEqual([sandbox.activator.starts, sandbox.caddy.url], [starts, caddy.url]);
});

test("a wrong setting in a running function is logged, and the old ones stay", async () => {
  await sandbox.kube.patch("ConfigMap", HOME, "caddy-router", { data: { DEFAULT_PORT: "http" } });
  await until(() =>
    logs().some(({ level, msg }) => level === "error" && msg.includes('DEFAULT_PORT: "http" is not a port')),
  );
  await routed("despite");
  await sandbox.kube.patch("ConfigMap", HOME, "caddy-router", { data: { DEFAULT_PORT: null } });
});

test("with * every namespace is routed but Caddy's own, under a template with {namespace}", async () => {
  await sandbox.apply(["--namespaces", "*", "--host-template", "{name}.{namespace}.{domain}"]);
  await sandbox.namespace("brand-new");
  await routed("brand-new/vscode");
  await serves("vscode.brand-new.example.com", "brand-new/vscode");
  await serves("vscode.default.example.com", "default/vscode");
  await sandbox.deploy(`${HOME}/neighbour`);
  await sandbox.pod(`${HOME}/neighbour`);
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  assert.deepEqual([await statusOf(`${HOME}/neighbour`), await statusOf(`${HOME}/caddy-router-proxy`)], [{}, {}]);
  assert.equal((await sandbox.cli("doctor")).code, 0);
});

test("an existing Broker that delivers serially works, and its Triggers name the dead-letter sink", async () => {
  const uri = `http://127.0.0.1:${await sandbox.block.freePort()}`;
  await sandbox.kube.create({ kind: "Broker", metadata: { namespace: HOME, name: "kafka" }, spec: {} });
  await sandbox.kubectl(["-n", HOME, "delete", "broker/caddy-router", "trigger/caddy-router-all"]);
  await sandbox.apply(["--namespaces", "default", "--broker", "kafka", "--dead-letter-sink", uri]);
  await until(async () => (await statusOf("vscode")).url === "vscode.example.com");
  await routed("serial");
  const triggers = (await sandbox.kube.list("Trigger", HOME)).filter(({ spec }) => spec.broker === "kafka");
  assert.deepEqual([...new Set(triggers.map(({ spec }) => spec.delivery.deadLetterSink?.uri))], [uri]);
});

test("every variant of the manifests passes strict validation against Knative's CRDs", needsFixtures, async () => {
  const variants = [
    [
      "--image",
      "registry.example/caddy-router:1",
      "--tls",
      "internal",
      "--policy-namespace",
      "team-a",
      "--label-selector",
      "a=b,!c",
    ],
    [
      "--tls-secret",
      "wildcard",
      "--no-readiness-probe",
      "--caddy-service-type",
      "nodeport",
      "--dead-letter-sink",
      "http://sink.example",
    ],
    ["--no-stock-caddy", "--caddy-pod-selector", "app=caddy", "--caddy-namespace", "team-a"],
  ];
  const strictly = ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"];
  for (const flags of variants) {
    const stream = await mustRun(process.execPath, [
      CLI,
      "manifests",
      "--base-domain",
      "example.com",
      "--namespaces",
      "default",
      ...flags,
    ]);
    assert.match(
      await sandbox.kubectl([...strictly, "-f", "-"], stream),
      /pingsource.sources.knative.dev\/caddy-router/,
    );
  }
  assert.match(await sandbox.kubectl([...strictly, "-k", join(ROOT, "eventing/manifests")]), /caddy-router-ns-default/);
});
