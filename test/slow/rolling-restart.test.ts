import assert from "node:assert/strict";
import { Agent } from "node:http";
import { test } from "node:test";
import { parseAllDocuments } from "yaml";
import { call } from "../sandbox/http.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { unprivileged } from "../sandbox/stand-ins/kube-proxy.ts";
import { range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";

const { sandbox, routed } = useSandbox((sandbox) => sandbox.install({ flags: ["--caddy-replicas", "2"] }));

test("a rolling restart under load fails no request, on new connections or kept ones", async () => {
  await routed("vscode");
  await sandbox.quiet();
  const { kubelet, kube } = sandbox;
  kubelet.stopsCaddyGently = true;
  const old = kubelet.caddies;
  const url = `http://${(await kube.get("Service", HOME, "caddy-router-proxy")).spec.clusterIP}:${unprivileged(80)}`;
  const outcomes = new Map<string, number>();
  const deadline = Date.now() + 120_000;
  async function load(agent: Agent | false) {
    while (old.some(({ process }) => process.running()) && Date.now() < deadline) {
      const options = { agent, method: "POST", body: "x", headers: { host: "vscode.example.com" } };
      const outcome = await call(url, options).then(
        ({ headers }) => headers["x-deployment"],
        ({ code }) => code,
      );
      outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
    }
  }
  const kept = new Agent({ keepAlive: true });
  await Promise.all([
    ...range(16).map((index) => load(index < 2 ? false : kept)),
    sandbox.kubectl(["-n", HOME, "rollout", "restart", "deployment/caddy-router-proxy"]),
  ]);
  assert.deepEqual([...outcomes.keys()], ["default/vscode"], JSON.stringify([...outcomes]));
  assert.deepEqual(await Promise.all(old.map(({ process }) => process.exited)), [0, 0]);
});

test("the disruption budget lets one Caddy go at a time", async () => {
  await sandbox.caddiesReady();
  const status = [
    "-n",
    HOME,
    "get",
    "pdb/caddy-router-proxy",
    "-o",
    "jsonpath={.status.expectedPods} {.status.disruptionsAllowed}",
  ];
  await until(async () => (await sandbox.kubectl(status)) === "2 1", { everyMs: 500 });
});

test("the API server admits Caddy's and the function's Pods at the restricted level", async () => {
  await sandbox.kubectl(["label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted"]);
  const admit = (spec: object) =>
    sandbox.kube.send("POST", `/api/v1/namespaces/${HOME}/pods?dryRun=All`, { metadata: { name: "trial" }, spec });
  await assert.rejects(admit({ containers: [{ name: "app", image: "stand-in" }] }), /violates PodSecurity/);
  for (const flags of [
    ["--tls-secret", "a,b"],
    ["--caddy-user", "none"],
  ]) {
    const stream = await sandbox.render(["--namespaces", "default", "--image", "registry.example/router:1", ...flags]);
    const specs = parseAllDocuments(stream).flatMap((document) => document.toJS().spec?.template?.spec ?? []);
    assert.equal(specs.length, 2);
    for (const spec of specs) await admit({ ...spec, containers: [{ name: "app", ...spec.containers[0] }] });
  }
});
