import assert from "node:assert/strict";
import { test } from "node:test";
import { policy, service } from "../sandbox/objects.ts";
import { needsRelease, release } from "../sandbox/release.ts";
import { range, until } from "../sandbox/waiting.ts";
import { direct, ping } from "../support/events.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";
import { faultProxy } from "../support/fault-proxy.ts";
import { applyPolicy, as } from "../support/login.ts";

const namespaces = ["default", "team-a"];
let [old, current, latest, terminal] = [];

const { sandbox, visit, serves, answers, routed, hasStatus, statusOf, openSocket } = useSandbox(async (sandbox) => {
  if (needsRelease.skip) return;
  await sandbox.install({ namespaces, release: await release() });
  old = sandbox.activator;
  await sandbox.deploy("login", { annotations: { enabled: "false" }, podAnnotations: { "sandbox/app": "auth" } });
  for (const object of [
    service("login"),
    policy("forward", { targetRefs: [{ name: "signed" }], auth: { forward: { service: "login", port: 8089 } } }),
    policy("basic", { auth: { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } } }, "team-a"),
    policy("page", { targetRefs: [{ name: "slow" }], startingPage: true }),
    policy("broken", { targetRefs: [{ name: "closed" }], auth: { forward: { service: "none", port: 80 } } }),
  ]) {
    await sandbox.kube.create(object);
  }
  for (const key of ["signed", "closed", "team-a/guarded"]) await sandbox.deploy(key);
  await sandbox.deploy("slow", { held: true });
  await routed("open", { ports: { main: 8089, web: 3000 }, annotations: { ports: "3000" } });
  await expectEveryAnswer();
  await sandbox.quiet();
  terminal = await openSocket("open");
});

async function expectEveryAnswer() {
  await serves("open");
  assert.equal((await serves("open-3000", "open")).headers["x-port"], "3000");
  for (const host of ["signed", "guarded"]) await answers(host, 401);
  await serves("signed", "signed", { headers: { cookie: "_oauth2_proxy=dev" } });
  await serves("guarded", "team-a/guarded", { headers: basic("dev") });
  assert.match((await answers("slow", 503)).text, /starting/);
  assert.match((await answers("closed", 503)).text, /access policy/);
}

const revision = async () => (await sandbox.caddy.admin("GET", "/id/caddy-router:memo/revision")).json;

/** Has this instance resync while the tenants' namespaces cannot be read. */
async function resyncBlind(instance, unreadable = namespaces) {
  const kubernetes = await faultProxy(sandbox, sandbox.kube.url, sandbox.plane.tls);
  kubernetes.fault = ({ path }) =>
    unreadable.some((name) => path.includes(`/${name}/`)) ? { status: 500 } : undefined;
  await instance.scaleToZero();
  instance.env.KUBERNETES_SERVICE_PORT = String(kubernetes.port);
  const before = await revision();
  assert.equal((await instance.send(direct(ping()))).status, 503);
  assert.notEqual(await revision(), before);
  await instance.scaleToZero();
  delete instance.env.KUBERNETES_SERVICE_PORT;
}

test(
  "the released route is read whole, and survives being rewritten while Kubernetes is unreadable",
  needsRelease,
  async () => {
    await old.scaleToZero();
    current = await sandbox.deployFunction();
    await resyncBlind(current);
    await expectEveryAnswer();
  },
);

test("the release reads our route whole as well, so a rollback loses nothing", needsRelease, async () => {
  await resyncBlind(old);
  await expectEveryAnswer();
});

test("under the released manifests, whose Roles lack watch, events keep the routes right", needsRelease, async () => {
  const before = await statusOf("open");
  sandbox.relay.subscriber = (request) => current.send(request);
  const first = await routed("fresh");
  await first.delete();
  await serves("fresh", "fresh", { pod: await sandbox.pod("fresh", first) });
  await applyPolicy(sandbox, "default", "fresh", { targetRefs: [{ name: "fresh" }], allowCIDRs: ["192.0.2.1"] });
  await answers("fresh", 403);
  await sandbox.remove("fresh");
  await answers("fresh", 404);
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  assert.deepEqual(await statusOf("open"), before);
});

test(
  "beside an instance of the release that still gets events, every change lands and both come to rest",
  needsRelease,
  async () => {
    let turn = 0;
    sandbox.relay.subscriber = (request) => [old, current][turn++ % 2].send(request);
    const names = range(4).map((index) => `overlap-${index}`);
    await Promise.all(names.map((name) => routed(name)));
    await sandbox.remove(names[0]);
    await answers(names[0], 404);
    await sandbox.quiet();
    sandbox.relay.subscriber = (request) => current.send(request);
    await sandbox.relay.ping();
    await sandbox.quiet();
    const settled = await revision();
    await sandbox.relay.ping();
    assert.equal(await revision(), settled);
    await expectEveryAnswer();
    assert.equal(await terminal.say("still here"), "still here");
    terminal.close();
  },
);

test(
  "after a redeploy, the old instance still watches but writes nothing, though it renders differently",
  needsRelease,
  async () => {
    await old.scaleToZero();
    await current.scaleToZero();
    await sandbox.apply(["--namespaces", namespaces.join()]);
    await sandbox.caddiesReady();
    await routed("before");
    await expectEveryAnswer();
    await old.scaleToZero();
    latest = await sandbox.deployFunction();
    await latest.scaleToZero();
    latest.env.STREAM_CLOSE_DELAY = "1h";
    await sandbox.quiet();
    sandbox.relay.subscriber = (request) => latest.send(request);
    await sandbox.relay.ping();

    const written = () => current.logs.filter((line) => line.includes('"route ')).length;
    const before = written();
    for (const name of ["after-1", "after-2"]) await routed(name);
    await sandbox.quiet();
    assert.deepEqual([written(), current.process.running()], [before, true]);
    assert.match(
      JSON.stringify((await sandbox.caddy.admin("GET", "/id/caddy-router")).json),
      /"stream_close_delay":"1h"/,
    );
    await hasStatus("after-2", { url: "after-2.example.com" });
    assert.equal((await until(() => visit("before"))).status, 200);
  },
);

test(
  "under the new CRD the release still accepts its policies, and opens nothing that has an owner",
  needsRelease,
  async () => {
    const auth = { forward: { service: "login", port: 8089, ownership: {} } };
    await applyPolicy(sandbox, "default", "owners", { targetRefs: [{ name: "mine" }], auth });
    await sandbox.deploy("mine", { annotations: { owner: "dev" } });
    await serves("mine", "mine", as("dev"));
    await sandbox.quiet();
    sandbox.relay.subscriber = (request) => old.send(request);
    await latest.scaleToZero();

    await resyncBlind(old, ["default"]);
    assert.equal((await visit("mine", as("eve"))).status, 404);
    await sandbox.relay.ping();
    await answers("mine", 503, as("eve"));
    await expectEveryAnswer();
  },
);
