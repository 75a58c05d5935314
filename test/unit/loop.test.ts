import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { TimeoutError } from "../../functions/runtime/http.ts";
import { TRIGGER_TIMEOUT_S } from "../../functions/runtime/limits.ts";
import { range } from "../sandbox/waiting.ts";
import { answer, targetOf } from "../simulation/fake-api.ts";
import { FakeCaddy } from "../simulation/fake-caddy.ts";
import { FakeCluster } from "../simulation/fake-cluster.ts";
import { startInstance } from "../simulation/instance.ts";
import { response } from "../simulation/response.ts";
import { inVirtualTime } from "../simulation/virtual-time.ts";
import { watch } from "../simulation/watch.ts";
import { createDeployment, createNamespace, createPod } from "../simulation/workloads.ts";

const ENVIRONMENT = { BASE_DOMAIN: "example.com", NAMESPACES: "default" };
const RESYNC = { type: "resync" } as const;

/** A controller whose servers answer at once, or as `faults` says. */
function setUp(faults: { kubernetes?(request); caddy?(request, caddy) } = {}, settings = {}, kind = undefined) {
  const [cluster, caddy] = [new FakeCluster(), new FakeCaddy(kind)];
  const calls = [];
  createNamespace(cluster, "default");
  const controller = startInstance(
    { ...ENVIRONMENT, ...settings },
    async (request) => {
      calls.push(request);
      const target = targetOf(request.path);
      const lines = () => watch(cluster, target, request, () => 0);
      const healthy = () => (target.watchAfter === undefined ? answer(cluster, request) : response(200, lines()));
      return faults.kubernetes?.(request) ?? healthy();
    },
    async (request, url) => {
      calls.push({ ...request, url });
      if (url === "http://down") throw new TimeoutError("injected");
      return faults.caddy?.(request, caddy) ?? caddy.answer(request);
    },
  );
  return {
    controller,
    calls,
    faults,
    caddy,
    cluster,
    deploy: (name: string) =>
      createPod(cluster, createDeployment(cluster, `default/${name}`), `10.0.0.${cluster.version}`),
    hosts: () => caddy.state.served.map(({ host }) => host),
  };
}

const endless = {
  "Kubernetes throttles without end": { kubernetes: () => response(429, "", { "retry-after": "2" }) },
  "every write meets a conflict": {
    caddy: (request, caddy) => caddy.answer({ ...request, headers: { "if-match": '"/config/ stale"' } }),
  },
};

for (const [name, faults] of Object.entries(endless)) {
  test(`when ${name}, the event fails before the Trigger's timeout`, () =>
    inVirtualTime(1, async () => {
      const { failures } = await setUp(faults).controller.handle(RESYNC);
      assert.match(failures[0], /429|not done within|keeps changing/);
      assert(performance.now() < TRIGGER_TIMEOUT_S * 1000);
    }));
}

const unavailable = () => response(503);

/** Each leaves a different retry pending: a replica's, a list's and a status write's. */
const outages = {
  "Caddy is down": { caddy: unavailable },
  "policies cannot be listed": {
    kubernetes: ({ path }) => (path.includes("/routepolicies") ? unavailable() : undefined),
  },
  "status cannot be written": { kubernetes: ({ method }) => (method === "PATCH" ? unavailable() : undefined) },
};

/** Routes `first`, and then deploys `second` during an outage. `heal` ends that. */
async function duringOutage(outage: object) {
  const world = setUp();
  world.deploy("first");
  await world.controller.handle(RESYNC);
  await sleep(1_000);
  Object.assign(world.faults, outage);
  world.deploy("second");
  await sleep(3_000);
  return { ...world, heal: () => Object.assign(world.faults, { caddy: undefined, kubernetes: undefined }) };
}

for (const [name, outage] of Object.entries(outages)) {
  test(`a controller that is closed while ${name} leaves no timer, and writes nothing afterwards`, () =>
    inVirtualTime(1, async (clock) => {
      const { controller, calls, deploy, heal } = await duringOutage(outage);
      await controller.close();
      calls.length = 0;
      heal();
      await sleep(1);
      assert.equal(clock.countTimers(), 0);
      deploy("third");
      await sleep(120_000);
      assert.deepEqual(calls, []);
    }));

  test(`when the wall clock steps back 60 s while ${name}, the retry comes on time`, () =>
    inVirtualTime(1, async (clock) => {
      const { calls, heal, hosts } = await duringOutage(outage);
      clock.setSystemTime(Date.now() - 60_000);
      calls.length = 0;
      heal();
      await sleep(6_000);
      assert.deepEqual(hosts(), ["first.example.com", "second.example.com"]);
      assert(calls.some(({ path }) => path.includes("/second/status")));
    }));
}

test("when the wall clock steps back 60 s during a run of paced writes, routes come as soon as before", async () => {
  const delaysWith = async (stepMs: number) => {
    const delays: number[] = [];
    await inVirtualTime(1, async (clock) => {
      const { controller, deploy, hosts } = setUp();
      await controller.handle(RESYNC);
      for (const index of range(20)) {
        if (index === 15) clock.setSystemTime(Date.now() + stepMs);
        const startedAt = performance.now();
        deploy(`app-${index}`);
        while (hosts().length <= index) await sleep(10);
        delays.push(performance.now() - startedAt);
      }
    });
    return delays;
  };
  assert.deepEqual(await delaysWith(-60_000), await delaysWith(0));
});

test("with every namespace forbidden, Caddy's calls cause one list a minute, and the table keeps its old deadline", () =>
  inVirtualTime(1, async () => {
    const { controller, calls, faults, deploy, caddy } = setUp({}, { NAMESPACES: "*" }, "table");
    const resyncDue = () => JSON.parse(caddy.state.table[0].handle[0].state).resyncDue;
    deploy("first");
    await controller.handle(RESYNC);
    const { at } = resyncDue();
    await sleep(at * 1000 - Date.now() + 61_000);
    faults.kubernetes = ({ path }) => (path.includes("/services?limit") ? response(403) : undefined);
    calls.length = 0;
    for (const _ of range(150)) await controller.routing.fill().then(() => sleep(1_000));
    assert.equal(calls.filter(({ path }) => path.includes("/pods?limit")).length, 3);
    assert.deepEqual(resyncDue(), { at: at + 300, unread: { "*": at } });
  }));

test("a probe of Caddy's version that fails is asked again, and does not make that Caddy count as old", () =>
  inVirtualTime(1, async () => {
    const probes = [response(502)];
    const { controller, caddy } = setUp(
      { caddy: ({ path }) => (path === "/adapt" ? probes.pop() : undefined) },
      {},
      "table",
    );
    assert.match((await controller.handle(RESYNC)).failures[0], /did not tell its version/);
    await sleep(1_000);
    assert.match(JSON.stringify(caddy.state.proxy), /isRecent\\":true/);
  }));

test("a function that meets both a host table and STREAM_CLOSE_DELAY=0 refuses", () =>
  inVirtualTime(1, async () => {
    const { controller, caddy } = setUp({}, { STREAM_CLOSE_DELAY: "0s" }, "table");
    assert.match((await controller.handle(RESYNC)).failures[0], /has a host table.*STREAM_CLOSE_DELAY=0/);
    assert.equal(caddy.state.ready, false);
  }));

test("a warning is given once, and forgotten when its cause is gone", () =>
  inVirtualTime(1, async () => {
    const { controller, calls, cluster } = setUp();
    const typo = createDeployment(cluster, "default/typo", { annotations: { prots: "3000" } });
    const warnings = async (annotations: object) => {
      calls.length = 0;
      cluster.edit(cluster.get("Deployment", "default/typo"), ({ metadata }) =>
        Object.assign(metadata, { annotations }),
      );
      await controller.handle(RESYNC);
      await sleep(3_000);
      return calls.filter(({ body }) => body?.includes("prots")).length;
    };
    const { annotations } = structuredClone(typo.metadata);
    const counts = [];
    for (const next of [annotations, { ...annotations, "gitspace.caddy.default.port": "81" }, {}, annotations])
      counts.push(await warnings(next));
    assert.deepEqual(counts, [1, 0, 0, 1]);
  }));

test("a Caddy that rejects every write fails the event, and no Deployment is blamed", () =>
  inVirtualTime(1, async () => {
    const { controller, calls, faults, deploy, hosts } = setUp();
    await controller.handle(RESYNC);
    faults.caddy = ({ method }) => (method === "PATCH" ? response(500, "loading new config: no such file") : undefined);
    deploy("first");
    assert.match((await controller.handle(RESYNC)).failures[0], /did not take a write.*no such file/);
    faults.caddy = undefined;
    await sleep(6_000);
    assert.deepEqual(
      [hosts(), calls.some(({ body }) => body?.includes("CaddyRejected"))],
      [["first.example.com"], false],
    );
  }));

test("a replica that is down is tried at each retry, and not at each change", () =>
  inVirtualTime(1, async () => {
    const { controller, calls, deploy, hosts } = setUp({}, { CADDY_ADMIN_URL: "http://up,http://down" });
    await controller.handle(RESYNC);
    await sleep(30_000);
    calls.length = 0;
    for (const index of range(20)) await sleep(1_000).then(() => deploy(`app-${index}`));
    await sleep(1_000);
    assert.equal(hosts().length, 20);
    // The retries are at least 2.5 s apart by now.
    const tries = calls.filter(({ url }) => url === "http://down").length;
    assert(tries > 0 && tries <= 9, `${tries} tries`);
  }));

test("a namespace that may be listed but not watched counts as unreadable, and is not listed again and again", () =>
  inVirtualTime(1, async () => {
    const denied = ({ path }) => (path.includes("/pods?watch") ? response(403, "cannot watch pods") : undefined);
    const { controller, calls } = setUp({ kubernetes: denied });
    await controller.handle(RESYNC);
    await sleep(1_000);
    calls.length = 0;
    await sleep(30_000);
    assert.deepEqual(calls, []);
    assert.match((await controller.routing.fill()).failures[0], /cannot watch pods/);
  }));

test("with resourceVersions of 19 digits, each change that a watch brings is applied", () =>
  inVirtualTime(1, async () => {
    const { controller, deploy, hosts } = setUp();
    await controller.handle(RESYNC);
    for (const name of ["a", "b"]) deploy(name);
    await sleep(1_000);
    assert.deepEqual(hosts(), ["a.example.com", "b.example.com"]);
  }));

test("a workload whose labels change at every read holds up no plan", () =>
  inVirtualTime(1, async () => {
    const { controller, faults, cluster, deploy, hosts } = setUp();
    await controller.handle(RESYNC);
    let reads = 0;
    faults.kubernetes = ({ path }) => {
      if (!path.includes("/routepolicies?") || ++reads > 50) return undefined;
      cluster.edit(cluster.get("Deployment", "default/restless"), ({ metadata }) =>
        Object.assign(metadata.labels, { read: String(reads) }),
      );
    };
    deploy("restless");
    await sleep(1_000);
    assert.deepEqual([hosts(), reads < 5], [["restless.example.com"], true]);
  }));
