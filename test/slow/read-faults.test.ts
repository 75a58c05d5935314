import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, test } from "node:test";
import { deployment } from "../sandbox/objects.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { eventFor } from "../sandbox/stand-ins/sources.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { about, direct, ping, viaBroker } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes, NEVER } from "../support/fault-proxy.ts";

let kubernetes;
const { sandbox, visit, serves, answers, routed, hasStatus, statusOf, unheard } = useSandbox(async (sandbox) => {
  await sandbox.install({ namespaces: ["default", "team-a"] });
  kubernetes = await interceptKubernetes(sandbox);
});
afterEach(() => kubernetes.heal());

const statusFor = async (event) => (await sandbox.activator.send(viaBroker(event))).status;
const ready = (key: string) => sandbox.deploy(key).then(() => sandbox.pod(key));

test("after a lost create and a lost delete, an old event revives nothing and a resync converges", async () => {
  await routed("team-a/steady");
  await routed("old");
  const [pod] = await sandbox.kube.list("Pod", "default", "app=old");
  await unheard(async () => {
    await sandbox.remove("old");
    await ready("unheard");
  });
  const stale = eventFor("update", { apiVersion: "v1", kind: "Pod", ...pod });
  assert.equal(await statusFor(stale), 204);
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  await serves("unheard");
  assert.equal(await statusFor(stale), 204);
  await answers("old", 404);
});

for (const [name, answer] of Object.entries({
  "times out": NEVER,
  "gives 403": { status: 403 },
  "gives 500": { status: 500 },
})) {
  test(`when a list ${name}, that namespace's routes stay, the others are written, and the event gets 503`, async () => {
    const fresh = `while-${name.replace(" ", "-")}`;
    await unheard(async () => {
      await ready(fresh);
      kubernetes.fault = ({ path }) => (path.includes("/team-a/pods") ? answer : undefined);
      const { status, text } = await sandbox.activator.send(direct(ping()));
      assert.equal(status, 503);
      assert.match(JSON.parse(text).errors[0], /GET \/api\/v1\/namespaces\/team-a\/pods: (403|500|no answer)/);
      await serves("steady", "team-a/steady");
      await serves(fresh);
      if (answer !== NEVER) assert.equal(await statusFor(about("team-a/steady")), 503);
      if (answer.status === 403) assert.equal(await statusFor(about(fresh)), 204);
    });
    kubernetes.heal();
    await sandbox.activator.scaleToZero("SIGKILL");
  });
}

test("a Pod at an address that another route still has gets that route rechecked in the same pass", async () => {
  const gone = await routed("team-a/previous");
  await unheard(async () => {
    const stopped = new Promise((resolve) =>
      sandbox.kubelet.on("stopped", ({ address }) => address === gone.address && resolve(true)),
    );
    await sandbox.remove("team-a/previous");
    await stopped;
    sandbox.kubelet.reuseAddresses = true;
    await sandbox.deploy("newcomer", { held: true });
    assert.equal((await sandbox.pod("newcomer")).address, gone.address);
    sandbox.kubelet.reuseAddresses = false;
    assert.equal((await visit("previous")).headers["x-deployment"], "default/newcomer");

    const { text } = await sandbox.activator.send(direct(about("newcomer")));
    assert.deepEqual(
      JSON.parse(text).changes.map(({ action, id }) => `${action} ${id}`),
      ["delete k8s-team_a-previous"],
    );
    await answers("previous", 404);
  });
});

test("a waiting rival does not get the host when Caddy is refilled while the holder cannot be read", async () => {
  const holder = (await sandbox.deploy("team-a/held")).metadata;
  await until(() => Date.now() >= Date.parse(holder.creationTimestamp) + 1_000);
  await sandbox.deploy("held");
  await hasStatus("held", { reason: "HostConflict" });
  await unheard(async () => {
    kubernetes.fault = ({ path }) => (path.includes("/team-a/") ? { status: 500 } : undefined);
    await sandbox.caddy.reload();
    assert.equal(await statusFor(ping()), 503);
    await serves("unheard");
    assert.equal((await visit("held")).status, 404);
    kubernetes.heal();
    await serves("held", "team-a/held");
  });
});

test("neither a Pod with a nonsense owner nor a status that cannot be written fails a resync", async () => {
  // An API group that the garbage collector cannot look up, or it would delete the Pod.
  const ownerReferences = [
    { apiVersion: "unknown.example/v1", kind: "ReplicaSet", name: "x/status", uid: "none", controller: true },
  ];
  const metadata = { namespace: "default", name: "odd", labels: { app: "odd" }, ownerReferences };
  await sandbox.kube.create({ kind: "Pod", metadata, spec: { containers: [{ name: "app", image: "stand-in" }] } });
  await sandbox.pod("odd");
  kubernetes.fault = ({ path }) => (path.includes("/stuffed/status") ? { status: 422 } : undefined);
  await sandbox.deploy("stuffed");
  await serves("stuffed");
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  assert.equal((await statusOf("stuffed")).url, undefined);
  await sandbox.kube.delete("Pod", "default", "odd");
});

test("two 429s with Retry-After are waited out", async () => {
  await unheard(async () => {
    await ready("throttled");
    let refusals = 0;
    kubernetes.fault = ({ path }) =>
      path.includes("/default/deployments?limit") && refusals++ < 2
        ? { status: 429, headers: { "retry-after": "1" } }
        : undefined;
    assert.equal(await statusFor(about("throttled")), 204);
    assert(refusals > 2);
    await serves("throttled");
  });
});

test("a replaced service-account token is used", async () => {
  await sandbox.activator.wake();
  const { starts } = sandbox.activator;
  const token = await sandbox.kube.tokenFor(HOME, "caddy-router");
  writeFileSync(join(sandbox.activator.accountFolder, "token"), token);
  kubernetes.fault = ({ headers }) => (headers.authorization === `Bearer ${token}` ? undefined : { status: 401 });
  await routed("rotated");
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  assert.equal(sandbox.activator.starts, starts);
});

test("with 2,000 Deployments and a 410 on the third page, the list restarts; a partial list prunes nothing", async () => {
  await routed("zz-last");
  await hasStatus("zz-last", { url: "zz-last.example.com" });
  sandbox.relay.drop = () => true;
  await sandbox.plane.stopControllers();
  // Knative's label spares them a status.
  const labels = { "serving.knative.dev/service": "filler" };
  await inParallel(range(2_000), 16, (index) => sandbox.kube.create(deployment(`filler-${index}`, { labels })));

  let [page, starts, expiries] = [0, 0, 1];
  kubernetes.fault = ({ path }) => {
    if (!path.includes("/default/deployments?limit")) return undefined;
    page = path.includes("continue=") ? page + 1 : 1;
    if (page === 1) starts++;
    return page === 3 && expiries-- > 0 ? { status: 410 } : undefined;
  };
  assert.equal(await statusFor(ping()), 204);
  assert.deepEqual([starts, page], [2, 21]);
  expiries = Number.POSITIVE_INFINITY;
  assert.equal(await statusFor(ping()), 503);
  await serves("zz-last");
});
