// One instance of the function in virtual time, against a fake Kubernetes and Caddy.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "../sandbox/waiting.ts";
import { answer, targetOf } from "../simulation/fake-api.ts";
import { FakeCaddy } from "../simulation/fake-caddy.ts";
import { FakeCluster } from "../simulation/fake-cluster.ts";
import { startInstance } from "../simulation/instance.ts";
import { response } from "../simulation/response.ts";
import { inVirtualTime } from "../simulation/virtual-time.ts";
import { watch } from "../simulation/watch.ts";
import { createDeployment, createNamespace, createPod, createPolicy, editPolicy } from "../simulation/workloads.ts";

function setUp(patchMs = 0) {
  const [cluster, caddy] = [new FakeCluster(), new FakeCaddy("table")];
  for (const namespace of ["busy", "quiet", "platform"]) createNamespace(cluster, namespace);
  const kubernetes = async (request) => {
    const target = targetOf(request.path);
    if (request.method === "PATCH") await sleep(patchMs);
    if (target.watchAfter === undefined) return answer(cluster, request);
    return response(
      200,
      watch(cluster, target, request, () => 0),
    );
  };
  const environment = { BASE_DOMAIN: "example.com", NAMESPACES: "*", POLICY_NAMESPACE: "platform" };
  return {
    cluster,
    async start() {
      const instance = startInstance(environment, kubernetes, async (request) => caddy.answer(request));
      await instance.handle({ type: "resync" });
      return instance;
    },
    deploy: (key: string) =>
      createPod(cluster, createDeployment(cluster, key), `10.0.${cluster.version >> 8}.${cluster.version & 255}`),
    isServed: (name: string) => caddy.state.served.some(({ host }) => host === `${name}.example.com`),
    statusOf: (key: string, field: string) =>
      cluster.get("Deployment", key).metadata.annotations[`gitspace.caddy.route.${field}`],
    async editPolicyIn(namespace: string, times = 1) {
      const edited = () => cluster.all("RoutePolicy").find(({ metadata }) => metadata.namespace === namespace);
      for (const _ of range(times)) {
        editPolicy(cluster, edited());
        await sleep(1_000);
      }
    },
  };
}

test("past 30 reloads, a namespace's changed hosts wait closed for their turn, also with a new instance", () =>
  inVirtualTime(1, async () => {
    const { cluster, start, deploy, isServed, statusOf, editPolicyIn } = setUp();
    for (const key of ["busy/edited", "busy/untouched", "quiet/neighbour"]) deploy(key);
    createPolicy(cluster, "busy", "edited");
    createPolicy(cluster, "quiet", "neighbour");
    const first = await start();
    await editPolicyIn("busy", 30);
    assert(isServed("edited"));
    await editPolicyIn("busy");
    assert.deepEqual(["edited", "untouched", "neighbour"].map(isServed), [false, true, true]);
    assert.equal(statusOf("busy/edited", "reason"), "TooManyReloads");

    await first.close();
    const second = await start();
    await sleep(240_000);
    assert(!isServed("edited"));
    await sleep(60_000);
    assert.deepEqual([isServed("edited"), statusOf("busy/edited", "reason")], [true, undefined]);

    await editPolicyIn("busy");
    assert(!isServed("edited"));
    // The proxy reloads for the neighbour anyway.
    await editPolicyIn("quiet");
    assert.deepEqual(["edited", "neighbour"].map(isServed), [true, true]);
    await second.close();
  }));

test("POLICY_NAMESPACE has no budget of reloads, and uses up no tenant's", () =>
  inVirtualTime(1, async () => {
    const { cluster, start, deploy, isServed, editPolicyIn } = setUp();
    deploy("quiet/app");
    createPolicy(cluster, "platform", "app", { enforce: true });
    createPolicy(cluster, "quiet", "app", { requestHeaders: { remove: ["X-Debug"] } });
    const instance = await start();
    await editPolicyIn("platform", 40);
    assert(isServed("app"));
    await instance.close();
  }));

test("waiting for status writes ends with the one that is under way", () =>
  inVirtualTime(1, async () => {
    const { start, deploy } = setUp(100);
    deploy("quiet/app");
    const instance = await start();
    await instance.status.flush(600_000);
    assert(performance.now() < 600_000);
    await instance.close();
  }));

test("a backlog of status delays no new Deployment's, and its writes do not each cause a plan", () =>
  inVirtualTime(1, async () => {
    const { start, deploy, statusOf } = setUp(100);
    const keys = range(400).map((index) => `busy/old-${index}`);
    for (const key of keys) deploy(key);
    const written = () => keys.filter((key) => statusOf(key, "url")).length;
    const instance = await start();
    await sleep(1_000);
    const news = ["busy/new", "quiet/other"];
    for (const key of news) deploy(key);
    await sleep(500);
    assert.deepEqual([news.every((key) => statusOf(key, "url")), written() < 100], [true, true]);
    await sleep(12_000);
    assert.equal(written(), 400);
    assert(instance.routing.plan.number < 50, `${instance.routing.plan.number} plans`);
    await instance.close();
  }));
