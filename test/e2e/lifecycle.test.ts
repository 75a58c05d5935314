import assert from "node:assert/strict";
import { test } from "node:test";
import { range, until } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { about, direct, ping, viaBroker } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";

const { sandbox, visit, serves, answers, routed, refused, hasStatus, statusOf, warnings, logs, unheard, openSocket } =
  useSandbox();

test("a new Deployment gets a URL and status, and its generation stays", async () => {
  const pod = await routed("vscode");
  assert.equal((await visit("vscode")).text, `Hello from Pod ${pod.name}\n`);
  const status = await hasStatus("vscode", { url: "vscode.example.com" });
  assert.equal(status.id, "k8s-default-vscode");
  assert.match(status["synced-at"], /^\d{4}-\d\d-\d\dT[\d:.]+Z$/);
  assert.equal((await sandbox.kube.get("Deployment", "default", "vscode")).metadata.generation, 1);
  assert.equal(logs().filter(({ msg, id }) => msg === "route created" && id === "k8s-default-vscode").length, 1);
});

test("a replaced Pod takes over, and GET /id shows its address", async () => {
  const old = await sandbox.pod("vscode");
  await old.delete();
  const pod = await sandbox.pod("vscode", old);
  await serves("vscode", "vscode", { pod });
  assert.equal(
    (await sandbox.caddy.rows.admin("GET", "/id/k8s-default-vscode")).json.outputs[0],
    `${pod.address}:8089`,
  );
});

test("a rolling update moves to the new Pod once it is Ready, in one write and with no gap", async () => {
  const old = await routed("rolling");
  const { "synced-at": syncedAt } = await statusOf("rolling");
  await sandbox.rollOut("rolling", { "sandbox/ready": "false" });
  const pod = await sandbox.pod("rolling", old);
  await sandbox.quiet();
  assert.equal((await visit("rolling")).headers["x-pod"], old.name);

  const { loads } = sandbox.caddy.rows;
  const statuses = new Set();
  await pod.setReady(true);
  await until(
    async () => {
      const { status, headers } = await visit("rolling");
      statuses.add(status);
      return headers["x-pod"] === pod.name;
    },
    { everyMs: 1 },
  );
  await sandbox.quiet();
  assert.deepEqual([...statuses], [200]);
  assert.equal(sandbox.caddy.rows.loads - loads, 1);
  assert.equal((await statusOf("rolling"))["synced-at"], syncedAt);
});

test("a terminating Pod that is still Ready gives way to its successor, in one write", async () => {
  const old = await routed("draining");
  const pod = await unheard(async () => {
    await sandbox.kube.patch("Pod", "default", old.name, { metadata: { finalizers: ["example.com/hold"] } });
    await old.delete();
    return sandbox.pod("draining", old);
  });
  const { loads } = sandbox.caddy.rows;
  const { text } = await sandbox.activator.send(direct(about("draining")));
  assert.deepEqual(
    JSON.parse(text).changes.map(({ action }) => action),
    ["update"],
  );
  assert.equal((await visit("draining")).headers["x-pod"], pod.name);
  assert.equal(sandbox.caddy.rows.loads - loads, 1);

  await pod.setReady(false);
  await refused("draining", "NoReadyPod");
});

test("an unready Pod loses its route and gets it back", async () => {
  const pod = await routed("flaky");
  await pod.setReady(false);
  await refused("flaky", "NoReadyPod");
  await pod.setReady(true);
  await serves("flaky");
  await hasStatus("flaky", { url: "flaky.example.com" });
  assert.deepEqual(await warnings("flaky"), []);
});

test("only one replica is routed, not 0 or 2", async () => {
  await routed("scaled");
  await sandbox.scale("scaled", 0);
  await refused("scaled", "ScaledToZero");
  await sandbox.scale("scaled", 2);
  await refused("scaled", "MultipleReplicas");
  await sandbox.scale("scaled", 1);
  await serves("scaled");
});

test("opting out removes the route, and so does deleting", async () => {
  await routed("leaving");
  await sandbox.annotate("leaving", { enabled: " False " });
  await refused("leaving", "Disabled");
  await sandbox.annotate("leaving", { enabled: null });
  await serves("leaving");
  await sandbox.remove("leaving");
  assert.equal((await answers("leaving", 404)).text, "Nothing is running at this host.");
  assert.equal((await sandbox.caddy.rows.admin("GET", "/id/k8s-default-leaving")).status, 404);
});

test("a Deployment that is being deleted has no route", async () => {
  await routed("doomed");
  await sandbox.kube.patch("Deployment", "default", "doomed", { metadata: { finalizers: ["example.com/hold"] } });
  await sandbox.remove("doomed");
  await refused("doomed", "Deleting");
});

test("a Deployment made again does not inherit the Pods of the old one", async () => {
  await routed("reborn");
  await unheard(async () => {
    const [{ metadata }] = await sandbox.kube.list("ReplicaSet", "default", "app=reborn");
    // Owned by something else that exists, the ReplicaSet is neither collected nor adopted.
    const keeper = await sandbox.kube.create({ kind: "ConfigMap", metadata: { namespace: "default", name: "keeper" } });
    const ownerReferences = [
      { apiVersion: "v1", kind: "ConfigMap", name: "keeper", uid: keeper.metadata.uid, controller: true },
    ];
    await sandbox.kube.patch("Deployment", "default", "reborn", { spec: { paused: true } });
    await sandbox.kube.patch("ReplicaSet", "default", metadata.name, { metadata: { ownerReferences } });
    await sandbox.remove("reborn");
    await sandbox.deploy("reborn", { held: true });
  });
  await sandbox.activator.send(viaBroker(about("reborn")));
  await refused("reborn", "NoReadyPod");
  assert(sandbox.kubelet.podsOf("default/reborn")[0].ready);
});

test("the port is a number or a container port's name, and is never guessed", async () => {
  await routed("ported", { ports: { ide: 3000, db: 5432 }, annotations: { "default.port": " IDE " } });
  assert.equal((await visit("ported")).headers["x-port"], "3000");
  await sandbox.annotate("ported", { "default.port": "5432" });
  await until(async () => (await visit("ported")).headers["x-port"] === "5432");
  await sandbox.annotate("ported", { "default.port": null });
  await answers("ported", 502);
});

test("one malformed Deployment among many gets one reason and one Event, and the others are served", async () => {
  await Promise.all(
    range(5).map((index) =>
      sandbox.deploy(`many-${index}`, { annotations: index === 2 ? { "default.port": "80 80" } : {} }),
    ),
  );
  await refused("many-2", "InvalidPort");
  for (const index of [0, 1, 3, 4]) await serves(`many-${index}`);
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  await sandbox.quiet();
  const [event, ...more] = await warnings("many-2");
  assert.deepEqual([event.type, event.reason, more], ["Warning", "InvalidPort", []]);
  assert.match(event.message, /^"80 80" in gitspace.caddy.default.port is not a port\. /);
});

test("two hostNetwork Pods on one node are both refused", async () => {
  for (const name of ["node-a", "node-b"]) await sandbox.deploy(name, { hostNetwork: true });
  assert.equal((await sandbox.pod("node-a")).address, (await sandbox.pod("node-b")).address);
  for (const name of ["node-a", "node-b"]) await refused(name, "HostNetwork");
});

test("Knative's own Deployments get neither a route nor status", async () => {
  await sandbox.deploy("revision", { labels: { "serving.knative.dev/service": "hello" } });
  await sandbox.pod("revision");
  await sandbox.relay.ping();
  assert.equal((await visit("revision")).status, 404);
  assert.deepEqual(await statusOf("revision"), {});
});

test("stale status, as a rollout undo restores it, is corrected", async () => {
  await sandbox.annotate("vscode", { "route.url": "old.example.com", "route.reason": "NoReadyPod" });
  await hasStatus("vscode", { url: "vscode.example.com" });
});

test("a mapping deleted by hand answers 404, and comes back with the next event", async () => {
  await sandbox.quiet();
  assert.equal((await sandbox.caddy.rows.admin("DELETE", "/id/k8s-default-vscode")).status, 200);
  await answers("vscode", 404);
  await sandbox.activator.send(viaBroker(about("flaky")));
  await serves("vscode");
});

test("an address edited by hand is undone by the next pass that covers it", async () => {
  const { address } = await sandbox.pod("flaky");
  await until(() => sandbox.caddy.rows.admin("PATCH", "/id/k8s-default-vscode/outputs/0", `${address}:8089`));
  await serves("vscode", "flaky");
  await sandbox.activator.send(viaBroker(about("vscode")));
  await serves("vscode");
});

test("a WebSocket still echoes after 100 other workspaces have changed", async () => {
  const socket = await openSocket("vscode");
  const { loads } = sandbox.caddy.rows;
  for (const batch of range(5)) {
    const names = range(20).map((index) => `other-${batch}-${index}`);
    await Promise.all(names.map((name) => sandbox.deploy(name)));
    for (const name of names) await serves(name);
    assert.equal(await socket.say(`batch ${batch}`), `batch ${batch}`);
  }
  assert(sandbox.caddy.rows.loads - loads >= 5);
  socket.close();
});

test("replaying events in any order writes nothing to Caddy or Kubernetes", async () => {
  const events = [];
  sandbox.relay.on("event", (event) => events.push(viaBroker(event)));
  const old = await routed("replayed");
  await sandbox.rollOut("replayed");
  await serves("replayed", "replayed", { pod: await sandbox.pod("replayed", old) });
  await sandbox.remove("flaky");
  await answers("flaky", 404);
  await sandbox.quiet();
  const replays = [...events, ...range(2).map(() => viaBroker(ping()))];
  await sandbox.relay.ping();

  const kubernetes = await interceptKubernetes(sandbox);
  const { loads } = sandbox.caddy.rows;
  const random = seeded(1);
  const shuffled = () =>
    replays
      .map((event) => [random.next(), event])
      .sort(([a], [b]) => a - b)
      .map(([, event]) => event);
  for (const event of shuffled()) assert.equal((await sandbox.activator.send(event)).status, 204);
  for (const { status } of await Promise.all(shuffled().map((event) => sandbox.activator.send(event))))
    assert.equal(status, 204);
  assert(replays.length > 15 && kubernetes.seen.length > 0);
  assert.deepEqual(
    kubernetes.seen.filter(({ method }) => method !== "GET").map(({ path }) => path),
    [],
  );
  assert.equal(sandbox.caddy.rows.loads, loads);
});
