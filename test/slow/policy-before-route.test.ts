import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { policy } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { about, viaBroker } from "../support/events.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";

let kubernetes;
const reached: string[] = [];
const { sandbox, visit, serves, answers, hasStatus, unheard } = useSandbox(async (sandbox) => {
  await sandbox.install({
    namespaces: ["default", "leaving", "team"],
    others: ["platform"],
    flags: ["--policy-namespace", "platform"],
  });
  kubernetes = await interceptKubernetes(sandbox);
  sandbox.kubelet.on("request", ({ deployment }) => reached.push(deployment));
});
afterEach(() => {
  kubernetes.heal();
  sandbox.relay.drop = () => false;
});

const BASIC = { auth: { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } } };
const statusFor = async (event) => (await sandbox.activator.send(viaBroker(event))).status;

test("a Pod is not published ahead of a policy whose watch lags", async () => {
  await sandbox.activator.wake();
  await sandbox.quiet();
  sandbox.relay.drop = ({ attributes }) => attributes.kind === "RoutePolicy";
  kubernetes.stall(/routepolicies/);
  await sandbox.kube.create(policy("early", { targetRefs: [{ name: "early" }], ...BASIC }));
  await sandbox.deploy("early");
  await answers("early", 401);
  assert(!reached.includes("default/early"));
});

const LOCKED = { matchLabels: { locked: "yes" } };
const lock = (kind: string, namespace: string | undefined, name: string) =>
  sandbox.kube.patch(kind, namespace, name, { metadata: { labels: LOCKED.matchLabels } });

for (const [name, selects, watch, label] of [
  ["labelled", { selector: LOCKED }, /deployments/, () => lock("Deployment", "team", "labelled")],
  ["inside", { namespaceSelector: LOCKED }, /v1\/namespaces\?/, () => lock("Namespace", undefined, "team")],
] as const) {
  test(`a Pod is not published ahead of the label that a ${Object.keys(selects)} asks for`, async () => {
    await sandbox.kube.create(policy(name, { ...selects, ...BASIC }, "platform"));
    await sandbox.deploy(`team/${name}`, { held: true });
    const pod = await sandbox.pod(`team/${name}`);
    await sandbox.quiet();
    sandbox.relay.drop = () => true;
    kubernetes.stall(watch);
    await label();
    await pod.setReady(true);
    await answers(name, 401);
    assert(!reached.includes(`team/${name}`));
  });
}

test("while namespaces' labels cannot be read, hosts keep their auth and nothing new is published", async () => {
  kubernetes.fault = ({ path }) => (path.startsWith("/api/v1/namespaces?") ? { status: 403 } : undefined);
  await sandbox.activator.scaleToZero();
  await sandbox.deploy("team/late");
  await hasStatus("team/late", { reason: "PolicyUnreadable" });
  assert.deepEqual([(await visit("late")).status, (await visit("inside")).status], [404, 401]);
  await sandbox.kube.delete("RoutePolicy", "platform", "inside");
  await serves("late", "team/late");
});

test("a policy that is deleted after its Deployment does not open the route while the Deployment's watch lags", async () => {
  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  sandbox.kubelet.drainMs = 60_000;
  kubernetes.stall(/deployments|replicasets|pods/);
  await sandbox.remove("early");
  await sandbox.kube.delete("RoutePolicy", "default", "early");
  await answers("early", 404);
  sandbox.kubelet.drainMs = 1_000;
  assert(!reached.includes("default/early"));
});

test("while it cannot be told whether a namespace is terminating, nothing new is published there", async () => {
  await sandbox.relay.ping();
  sandbox.relay.drop = () => true;
  kubernetes.fault = ({ path }) => (path.endsWith("/namespaces/default") ? { status: 500 } : undefined);
  await sandbox.deploy("unconfirmed");
  await hasStatus("unconfirmed", { reason: "PolicyUnreadable" });
  assert.equal((await visit("unconfirmed")).status, 404);
  kubernetes.heal();
  await serves("unconfirmed");
});

test("a namespace that starts terminating between the read of its Pods and of its policies is never served without auth", async () => {
  await sandbox.kube.create(policy("all", BASIC, "leaving"));
  await sandbox.deploy("leaving/private");
  await serves("private", "leaving/private", { headers: basic("dev") });
  await hasStatus("leaving/private", { url: "private.example.com" });
  reached.length = 0;
  sandbox.kubelet.drainMs = 60_000;
  await unheard(async () => {
    const deletePolicies = async () => {
      await until(() => ["pods", "deployments", "replicasets"].every((kind) => listed.has(kind)));
      await sandbox.kube.delete("Namespace", undefined, "leaving");
      await until(async () => (await sandbox.kube.list("RoutePolicy", "leaving")).length === 0);
    };
    const listed = new Set();
    let deleted: Promise<void>;
    kubernetes.stall(/leaving/);
    kubernetes.fault = async ({ path, forward }) => {
      const [, kind] = /leaving\/(\w+)\?limit/.exec(path) ?? [];
      if (kind !== "routepolicies") return kind && forward().finally(() => listed.add(kind));
      deleted ??= deletePolicies();
      await deleted;
      // As with NAMESPACES=*, where the right to list outlives the namespace's Roles.
      return { status: 200, text: JSON.stringify(await sandbox.kube.send("GET", path)) };
    };
    await statusFor(about("vscode"));
    assert.equal((await until(() => visit("private"))).status, 404);
  });
  assert.deepEqual(reached, []);
});
