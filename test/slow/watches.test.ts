import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { eventFor } from "../sandbox/stand-ins/sources.ts";
import { range, until } from "../sandbox/waiting.ts";
import { about, ping, viaBroker } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";

let kubernetes;
const { sandbox, visit, serves, answers, routed, unheard, metric } = useSandbox(async (sandbox) => {
  await sandbox.install({ namespaces: ["default", "leaving"] });
  kubernetes = await interceptKubernetes(sandbox);
});
afterEach(() => {
  kubernetes.heal();
  sandbox.relay.drop = () => false;
});

const statusFor = async (event) => (await sandbox.activator.send(viaBroker(event))).status;
const lists = () => kubernetes.seen.filter(({ path }) => path.includes("limit="));

async function podOf(name: string) {
  const [pod] = await sandbox.kube.list("Pod", "default", `app=${name}`);
  return { apiVersion: "v1", kind: "Pod", ...pod };
}

async function settled() {
  await sandbox.quiet();
  kubernetes.seen.length = 0;
  return { plans: await metric("plans_total"), loads: sandbox.caddy.rows.loads };
}

test("while the function is awake, a lost event costs nothing", async () => {
  const old = await routed("vscode");
  sandbox.relay.drop = () => true;
  await old.delete();
  await serves("vscode", "vscode", { pod: await sandbox.pod("vscode", old) });
});

test("edits of an unrelated annotation, and Job Pods, cause no list, no plan and no write", async () => {
  await routed("noisy");
  const before = await settled();
  for (const index of range(20)) {
    await sandbox.kube.patch("Deployment", "default", "noisy", { metadata: { annotations: { tick: `${index}` } } });
    const metadata = { namespace: "default", name: `job-${index}`, labels: { app: `job-${index}` } };
    await sandbox.kube.create({ kind: "Pod", metadata, spec: { containers: [{ name: "job", image: "stand-in" }] } });
    await sandbox.pod(metadata.name);
    await sandbox.kube.delete("Pod", "default", metadata.name);
  }
  await sandbox.quiet();
  assert.deepEqual(lists(), []);
  assert.deepEqual(await settled(), before);
});

test("an event is answered only when its change is in Caddy, even if the watch is stuck", async () => {
  const old = await routed("stuck");
  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  kubernetes.stall(/pods|replicasets/);
  await old.delete();
  const pod = await sandbox.pod("stuck", old);
  assert.equal(await statusFor(eventFor("update", await podOf("stuck"))), 204);
  assert.equal((await until(() => visit("stuck"))).headers["x-pod"], pod.name);
});

test("a delete event that carries the object's last version before deletion removes the route", async () => {
  await routed("deleted");
  await sandbox.quiet();
  const last = await sandbox.kube.get("Deployment", "default", "deleted");
  sandbox.relay.drop = () => true;
  kubernetes.stall(/./);
  await sandbox.remove("deleted");
  assert.equal(await statusFor(eventFor("delete", last)), 204);
  assert.equal((await until(() => visit("deleted"))).status, 404);
});

test("a flood of events with forged versions shares a few lists", async () => {
  await settled();
  const pod = await podOf("vscode");
  pod.metadata.resourceVersion = "999999999999";
  const statuses = await Promise.all(range(200).map(() => statusFor(eventFor("update", pod))));
  assert.deepEqual(new Set(statuses), new Set([204]));
  assert(lists().filter(({ path }) => path.includes("/default/pods")).length <= 5);
});

test("a ReplicaSet that is adopted after the function has listed it gets its Pod routed", async () => {
  await routed("adopted");
  await unheard(async () => {
    await sandbox.kubectl(["delete", "deployment", "adopted", "--cascade=orphan"]);
    const before = await sandbox.kube.send("GET", "/apis/apps/v1/namespaces/default/replicasets");
    await sandbox.deploy("adopted");
    await until(
      async () => (await sandbox.kube.list("ReplicaSet", "default", "app=adopted"))[0].metadata.ownerReferences[0],
    );
    const stale = [{ status: 200, text: JSON.stringify(before) }];
    kubernetes.fault = ({ path }) => (path.includes("/default/replicasets?limit") ? stale.pop() : undefined);
    await sandbox.caddy.rows.admin("DELETE", "/id/k8s-default-adopted");
    assert.equal(await statusFor(about("adopted")), 204);
    await serves("adopted");
    await assert.deepEqual(stale, []);
  });
});

test("a forbidden list of Caddy's Pods is retried with backoff, and then the watches go on without any event", async () => {
  const isCaddyList = ({ path }) => path.includes("/caddy-system/pods");
  const pod = await routed("unconfirmed");
  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  const asked: number[] = [];
  kubernetes.fault = (request) => (isCaddyList(request) && asked.push(Date.now()) ? { status: 403 } : undefined);
  assert.equal(await statusFor(ping()), 503);
  asked.length = 0;
  await until(() => asked.length > 0 && Date.now() - asked.at(-1) > 400);
  kubernetes.heal();
  await pod.setReady(false);
  await answers("unconfirmed", 404);
});

test("an empty Caddy is filled beside a forbidden namespace, and asks again after a RoleBinding was late", async () => {
  await unheard(async () => {
    const forbid = (pattern: RegExp) => {
      kubernetes.fault = ({ path }) => (pattern.test(path) ? { status: 403 } : undefined);
    };
    forbid(/namespaces\/(default|leaving)\//);
    kubernetes.seen.length = 0;
    await sandbox.caddy.reload();
    await until(() => lists().filter(({ path }) => path.includes("/default/pods")).length > 1);
    assert.equal((await visit("ready.caddy-router.invalid")).status, 404);
    forbid(/namespaces\/default\//);
    await answers("ready.caddy-router.invalid", 200);
    kubernetes.heal();
    assert.equal(await statusFor(ping()), 204);
    await serves("vscode");
  });
});

test("a 403 from an API server that is still starting does not end the watches", async () => {
  const pod = await routed("restarting");
  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  const refused = [];
  kubernetes.fault = ({ path }) => refused.push(path) && { status: 403 };
  kubernetes.endWatches();
  await until(() => refused.some((path) => path.includes("/default/pods?")));
  kubernetes.heal();
  await pod.setReady(false);
  await answers("restarting", 404);
});

test("after the API server has restarted, the watches go on without any event", async () => {
  const old = await sandbox.pod("vscode");
  await sandbox.relay.ping();
  sandbox.relay.drop = () => true;
  await sandbox.plane.restartApiServer();
  await old.setReady(false);
  await answers("vscode", 404);
});
