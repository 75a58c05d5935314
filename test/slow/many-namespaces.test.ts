import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { parseAllDocuments } from "yaml";
import { HOME } from "../sandbox/sandbox.ts";
import { eventFor } from "../sandbox/stand-ins/sources.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { viaBroker } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes, NEVER } from "../support/fault-proxy.ts";

const namespaces = range(1_000).map((index) => `user-${index}`);
const inhabited = namespaces.filter((_, index) => index % 111 === 0);
const account = `caddy-router:${HOME}`;

let kubernetes;
const { sandbox, visit, serves, hasStatus } = useSandbox(async (sandbox) => {
  // The sources stay with 21 namespaces, since their stand-ins would hold 4,000 watches in this process.
  await sandbox.install({ namespaces: namespaces.slice(0, 21) });
  await inParallel(namespaces.slice(21), 16, (name) => sandbox.kube.create({ kind: "Namespace", metadata: { name } }));
  const objects = parseAllDocuments(await sandbox.render(["--namespaces", namespaces.join()])).map((one) => one.toJS());
  const roles = objects.filter(
    ({ metadata }) => metadata.name === account && namespaces.indexOf(metadata.namespace) > 20,
  );
  await inParallel(roles, 16, (role) => sandbox.kube.create(role));
  await sandbox.kube.patch("ConfigMap", HOME, "caddy-router", { data: { NAMESPACES: namespaces.join() } });
  for (const namespace of inhabited) await sandbox.deploy(`${namespace}/${namespace}`);
  for (const namespace of inhabited) await serves(namespace, `${namespace}/${namespace}`);
  kubernetes = await interceptKubernetes(sandbox);
});

test("past 20 namespaces one Trigger passes their events, and doctor is content with it", async () => {
  const triggers = (await sandbox.kube.list("Trigger", HOME)).map(({ metadata }) => metadata.name);
  assert.deepEqual(triggers, ["caddy-router-namespaces"]);
  const { stdout } = await sandbox.cli("doctor", "--namespaces", namespaces.slice(0, 21).join());
  assert.match(stdout, /^triggers +ok/m);
});

test("among 1,000 listed namespaces, a cold start and a new Deployment each take a handful of calls", async () => {
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  await sandbox.quiet();
  assert(kubernetes.seen.length < 60, `${kubernetes.seen.length} calls`);
  kubernetes.seen.length = 0;
  await sandbox.deploy("user-16/ws-jane-doe-16");
  await serves("ws-jane-doe-16", "user-16/ws-jane-doe-16");
  await hasStatus("user-16/ws-jane-doe-16", { url: "ws-jane-doe-16.example.com" });
  await sandbox.quiet();
  assert(kubernetes.seen.length <= 10, kubernetes.seen.map(({ path }) => path).join("\n"));
});

test("with Roles alone and 200 ms added to each call, a restarted Caddy is filled, and is Ready only then", async () => {
  sandbox.relay.drop = () => true;
  await sandbox.activator.scaleToZero();
  await sandbox.kube.send("DELETE", `/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/${account}`);
  // Its 5,000 watches are left hanging, which spares the API server.
  kubernetes.fault = ({ isWatch }) => (isWatch ? NEVER : sleep(200, undefined));
  await sandbox.caddy.stop();
  await sandbox.caddy.start();
  await until(async () => (await visit("ready.caddy-router.invalid")).status === 200, {
    timeoutMs: 240_000,
    everyMs: 250,
  });
  for (const namespace of inhabited) {
    assert.equal((await visit(namespace)).headers["x-deployment"], `${namespace}/${namespace}`);
  }
  assert(kubernetes.seen.some(({ path }) => path.includes("/user-999/pods")));
});

test("with Roles alone and stuck watches, a new Deployment lists only its own namespace", async () => {
  kubernetes.fault = ({ isWatch }) => (isWatch ? NEVER : undefined);
  const made = await sandbox.deploy("user-500/late");
  await sandbox.pod("user-500/late");
  await until(async () => (await sandbox.activator.send(viaBroker(eventFor("add", made)))).status === 204);
  await serves("late", "user-500/late");
  await sandbox.annotate("user-500/late", { enabled: "false" });
  kubernetes.seen.length = 0;
  await sandbox.activator.send(viaBroker(eventFor("update", await sandbox.kube.get("Deployment", "user-500", "late"))));
  assert.equal((await until(() => visit("late"))).status, 404);
  assert.deepEqual(
    kubernetes.seen.filter(({ path, isWatch }) => !isWatch && !/user-500|caddy-system/.test(path)),
    [],
  );
});
