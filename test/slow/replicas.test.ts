import assert from "node:assert/strict";
import { test } from "node:test";
import { HOME } from "../sandbox/sandbox.ts";
import { eventFor } from "../sandbox/stand-ins/sources.ts";
import { until } from "../sandbox/waiting.ts";
import { about, direct, ping, viaBroker } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";

const { sandbox, visit, serves, answers, routed, hasStatus, unheard } = useSandbox((sandbox) =>
  sandbox.install({ namespaces: ["default", "team-a"], flags: ["--caddy-replicas", "3"] }),
);

const podOf = (caddy) => [...sandbox.kubelet.running.values()].find((running) => running.caddy === caddy);
const statusFor = async (event) => (await sandbox.activator.send(viaBroker(event))).status;

async function servedBy(caddies, name: string) {
  for (const caddy of caddies) await serves(name, name, { caddy });
}

test("every replica is filled", async () => {
  await routed("vscode");
  assert.equal(sandbox.kubelet.caddies.length, 3);
  await servedBy(sandbox.kubelet.caddies, "vscode");
});

test("a replica that restarts empty is unready until filled, and the others keep updating", async () => {
  const [first, second, third] = sandbox.kubelet.caddies;
  const own = about(`${HOME}/${podOf(third).pod.metadata.name}`, "Pod");
  await unheard(async () => {
    await third.stop();
    await sandbox.deploy("meanwhile");
    await sandbox.pod("meanwhile");
    assert.equal(await statusFor(about("meanwhile")), 204);
    await servedBy([first, second], "meanwhile");
    await hasStatus("meanwhile", { url: "meanwhile.example.com" });
    assert.deepEqual([await statusFor(own), await statusFor(ping())], [503, 503]);

    await sandbox.activator.scaleToZero();
    await until(() => !podOf(third).ready);
    await third.start();
    assert.equal((await visit("ready.caddy-router.invalid", {}, third)).status, 404);
  });
  assert.equal(await statusFor(own), 204);
  await servedBy([third], "meanwhile");
  await until(() => podOf(third).ready);
});

test("caddy reload shows as a Pod event, which wakes the function and refills that replica", async () => {
  await sandbox.quiet();
  await sandbox.activator.scaleToZero();
  const [caddy] = sandbox.kubelet.caddies;
  await caddy.reload();
  assert.equal((await visit("vscode", {}, caddy)).status, 404);
  await servedBy([caddy], "vscode");
  await sandbox.caddiesReady();
});

test("an event that an earlier pass covered still finds a Caddy that lost its routes", async () => {
  await unheard(async () => {
    const old = eventFor("update", await sandbox.kube.get("Deployment", "default", "vscode"));
    await sandbox.activator.send(direct(ping()));
    const [caddy] = sandbox.kubelet.caddies;
    await caddy.reload();
    assert.equal(await statusFor(old), 204);
    assert.equal((await visit("vscode", {}, caddy)).headers["x-deployment"], "default/vscode");
  });
});

test("a hung replica holds no other back, is waited for only once, and catches up in full", async () => {
  const [first, second, hung] = sandbox.kubelet.caddies;
  await unheard(async () => {
    hung.process.signal("SIGSTOP");
    await sandbox.deploy("during");
    await sandbox.pod("during");
    assert.equal(await statusFor(about("during")), 204);
    await servedBy([first, second], "during");

    // A resync waits for the hung replica's timeout, so an event that waited too could not finish before it.
    const resync = statusFor(ping());
    await sandbox.remove("meanwhile");
    assert.equal(await Promise.race([statusFor(about("meanwhile")), resync]), 204);
    assert.equal(await resync, 503);

    hung.process.signal("SIGCONT");
    await servedBy([hung], "during");
    await answers("meanwhile", 404, {}, hung);
  });
});

test("a listed namespace is deleted, then Caddy restarts: its routes go and the others are served", async () => {
  await routed("team-a/doomed");
  await unheard(async () => {
    await sandbox.kube.delete("Namespace", undefined, "team-a");
    await until(async () => (await sandbox.kube.list("RoleBinding", "team-a")).length === 0);
  });
  const [restarted, other] = sandbox.kubelet.caddies;
  await restarted.stop();
  await restarted.start();
  await until(async () => (await statusFor(ping())) === 204);
  await servedBy([restarted], "vscode");
  for (const caddy of [restarted, other]) await answers("doomed", 404, {}, caddy);
});

test("an old instance that retries a dead replica, and then fills it, leaves the others to the new instance", async () => {
  await sandbox.caddiesReady();
  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  const [healthy, dead] = sandbox.kubelet.caddies;
  const revisionOf = async (caddy) => (await caddy.admin("GET", "/id/caddy-router:memo/revision")).json;
  await dead.stop();
  assert.equal(await statusFor(ping()), 503);

  const successor = await sandbox.deployFunction();
  successor.env.HOST_TEMPLATE = "{name}-new.{domain}";
  await successor.scaleToZero();
  await successor.send(viaBroker(ping()));
  await successor.scaleToZero();
  await serves("vscode-new", "vscode", { caddy: healthy });
  const revision = await revisionOf(healthy);
  // Knative would send its call to be filled to the successor, and the stand-in would send it to the old instance.
  const send = sandbox.activator.send.bind(sandbox.activator);
  sandbox.activator.send = (request) =>
    request.path === "/fill" ? Promise.reject(new Error("At zero")) : send(request);
  await dead.start();
  await servedBy([dead], "vscode");
  assert.equal(await revisionOf(healthy), revision);
});
