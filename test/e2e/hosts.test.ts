import assert from "node:assert/strict";
import { createServer } from "node:http2";
import { test } from "node:test";
import { listen } from "../sandbox/network.ts";
import { service } from "../sandbox/objects.ts";
import { range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";

const { answers, serves, hasStatus, warnings, routed, refused, statusOf, sandbox } = useSandbox((sandbox) =>
  sandbox.install({ namespaces: ["default", "team-a"], flags: ["--label-selector", "tier notin (system)"] }),
);

/** Kubernetes records age in whole seconds. */
async function oneSecondAfter(key: string) {
  const [namespace, name] = key.includes("/") ? key.split("/") : ["default", key];
  const { creationTimestamp } = (await sandbox.kube.get("Deployment", namespace, name)).metadata;
  await until(() => Date.now() >= Date.parse(creationTimestamp) + 1_000);
}

test("the older Deployment holds a contested host, even stopped, and the next takes over when it is deleted", async () => {
  await routed("team-a/shared");
  assert.equal((await statusOf("team-a/shared")).id, "k8s-team_a-shared");
  await oneSecondAfter("team-a/shared");
  await sandbox.deploy("shared");
  await hasStatus("shared", { reason: "HostConflict" });
  await serves("shared", "team-a/shared");
  assert.match(
    (await until(async () => (await warnings("shared"))[0] ?? false)).message,
    /belongs to team-a\/shared\./,
  );

  await sandbox.scale("team-a/shared", 0);
  await hasStatus("team-a/shared", { reason: "ScaledToZero" });
  await sandbox.quiet();
  await refused("shared", "HostConflict");

  await sandbox.activator.scaleToZero();
  await sandbox.remove("team-a/shared");
  await serves("shared", "default/shared");
  await hasStatus("shared", { url: "shared.example.com" });
});

test("a Deployment that leaves LABEL_SELECTOR loses its route and our annotations", async () => {
  await routed("promoted");
  await sandbox.kube.patch("Deployment", "default", "promoted", { metadata: { labels: { tier: "system" } } });
  await answers("promoted", 404);
  await until(async () => assert.deepEqual(await statusOf("promoted"), {}));
});

test("service mode keeps the URL at any replica count, while any Pod is Ready", async () => {
  await sandbox.deploy("api", { replicas: 2, annotations: { mode: "Service" } });
  await refused("api", "ServiceNotFound");
  const { spec } = await sandbox.kube.create(service("api", { ports: [{ port: 7000, targetPort: 8089 }] }));
  await serves("api");
  assert.equal(
    (await sandbox.caddy.rows.admin("GET", "/id/k8s-default-api")).json.outputs[0],
    `${spec.clusterIP}:7000`,
  );
  await sandbox.quiet();

  const { loads } = sandbox.caddy.rows;
  await sandbox.scale("api", 3);
  await until(() => sandbox.kubelet.podsOf("default/api").filter(({ ready }) => ready).length === 3);
  const [last, ...others] = sandbox.kubelet.podsOf("default/api");
  for (const pod of others) await sandbox.kubelet.setReady(pod, false);
  await sandbox.quiet();
  await serves("api");
  assert.equal(sandbox.caddy.rows.loads, loads);
  await sandbox.kubelet.setReady(last, false);
  await refused("api", "NoReadyPod");
});

test("a host leads to a Pod in the protocol that its annotation names", async () => {
  await sandbox.deploy("h2c", { annotations: { protocol: "h2c" }, podAnnotations: { "sandbox/listen": "false" } });
  const server = createServer(({ httpVersion }, response) => response.end(httpVersion));
  server.on("session", (session) => session.on("error", () => {}).unref());
  await listen(server, (await sandbox.pod("h2c")).address, 8089);
  sandbox.own({ stop: () => server.close() });
  assert.equal((await answers("h2c", 200)).text, "2.0");
});

const letters = (count: number) =>
  range(count)
    .map((index) => String.fromCodePoint(0x4e00 + (index % 20_000)))
    .join("");

test("ten Deployments with 85,000 CJK letters for hosts get InvalidHost, and keep their main host", async () => {
  const names = range(10).map((index) => `cjk-${index}`);
  for (const name of names) await sandbox.deploy(name, { annotations: { hosts: letters(85_000) } });
  for (const name of names) await hasStatus(name, { url: `${name}.example.com`, reason: "InvalidHost" });
  await sandbox.activator.scaleToZero();
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  await serves("cjk-0");
});
