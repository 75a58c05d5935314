import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { deployment, policy, service } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes, NEVER } from "../support/fault-proxy.ts";
import { applyPolicy, deployLogin, SIGN_IN } from "../support/login.ts";
import { keepPinging, needsActivityRecords, sleepChecks, whileRequesting } from "../support/sleep.ts";
import { stuckIn } from "../support/waiting-reasons.ts";

const NO_ROUTE = { annotations: { enabled: "false" } };
const TOGETHER = { after: "5s", together: true, holdFor: "4m" };

describe("sleep.together", needsActivityRecords, () => {
  const { sandbox, visit, serves, routed, hasStatus, warnings, metric } = useSandbox(async (sandbox) => {
    const flags = ["--sleep", "--policy-namespace", "platform", "--label-selector", "!unrouted"];
    await sandbox.install({ namespaces: ["*"], others: ["platform"], flags });
    await applyPolicy(sandbox, "default", "canaries", { sleep: { after: "5s" } });
    keepPinging(sandbox, 1_000);
  });
  const { replicasOf, fallsAsleep, idleTimePasses, staysAwake, sleepOf } = sleepChecks(sandbox);

  /** A namespace with a site of the same name and further members. Resolves to their keys, the site's first. */
  async function preview(name: string, members: object, spec: object | null = { sleep: TOGETHER }) {
    await sandbox.namespace(name);
    await routed(`${name}/${name}`);
    for (const [member, options] of Object.entries(members)) await sandbox.deploy(`${name}/${member}`, options);
    if (spec) await applyPolicy(sandbox, name, "sleep", spec);
    return [name, ...Object.keys(members)].map((member) => `${name}/${member}`);
  }
  const allFallAsleep = (keys: string[]) => Promise.all(keys.map(fallsAsleep));
  const told = (key: string, pattern: RegExp) =>
    until(async () => assert.match((await warnings(key)).map(({ message }) => message).join("\n"), pattern));
  const isServedAtOnce = async (name: string) =>
    assert.equal((await visit(name, { timeout: 40_000 })).headers["x-deployment"], `${name}/${name}`);

  describe("a group", { concurrency: 6 }, () => {
    test("follows its site, sleeps when all are idle, and wakes each member to its own replica count", async () => {
      const keys = await preview("shop", { cache: {}, worker: NO_ROUTE, api: { replicas: 3 } });
      const inUse = async () => {
        await until(() => sandbox.kubelet.podsOf("shop/api").length === 3);
        await staysAwake(...keys);
        const { group, keptAwakeBy } = await sleepOf("shop/worker");
        assert.deepEqual(group, ["api", "cache", "shop", "worker"]);
        assert.deepEqual(keptAwakeBy, { cause: "activity", deployment: "shop" });
      };
      await whileRequesting(() => serves("shop", "shop/shop"), inUse());
      await allFallAsleep(keys);
      await told("shop/worker", /Scaled to zero .* since it was idle/);
      await isServedAtOnce("shop");
      assert.deepEqual(await Promise.all(keys.map(replicasOf)), [1, 1, 1, 3]);
      await told("shop/api", /Scaled to 3 .*(for a request to shop.example.com|since \w+ of its group is awake)/);
    });

    test("without it, an API with a Service and a worker stay awake under their site, until the policy says false", async () => {
      const keys = await preview("apart", { backend: {}, jobs: {} }, null);
      await sandbox.deploy("apart/solo", { annotations: { owner: "dev" } });
      await sandbox.kube.create(service("backend", {}, "apart"));
      await applyPolicy(sandbox, "apart", "sleep", { auth: { none: {}, ignoreOwner: true }, sleep: { after: "5s" } });
      await staysAwake(...keys);
      await fallsAsleep("apart/solo");
      const { conditions } = (await sandbox.kube.get("RoutePolicy", "apart", "sleep")).status;
      assert.match(
        conditions.find(({ type }) => type === "TogetherNotSet").message,
        /together: true .* together: false/,
      );
      assert.match((await sandbox.cli("status", "apart/jobs")).stdout, /It stays awake, because others may call it/);
      assert.match(
        (await sandbox.cli("doctor")).stdout,
        /sleep-together +warn .*\n(.*RoutePolicy apart\/sleep\)\n){3}/,
      );

      const setTogether = (together) =>
        sandbox.kube.patch("RoutePolicy", "apart", "sleep", { spec: { sleep: { together } } });
      await setTogether(false);
      await whileRequesting(() => serves("apart", "apart/apart"), fallsAsleep("apart/backend"));
      await setTogether(null);
      await told("apart/backend", /Scaled to 1 .* since others may call it/);
    });

    test("keep-awake on one member keeps all awake, and wakes all", async () => {
      const keys = await preview("batch", { job: { annotations: { enabled: "false", "keep-awake": "true" } } });
      await staysAwake(...keys);
      assert.match((await sandbox.cli("status", "batch/batch")).stdout, /Kept awake by: +job \(keep-awake\)/);
      await sandbox.annotate("batch/job", { "keep-awake": null });
      await allFallAsleep(keys);
      await sandbox.annotate("batch/job", { "keep-awake": "true" });
      await told("batch/batch", /Scaled to 1 .* because of keep-awake on job/);
    });

    test("a member that never turns Ready keeps nothing up, and is waited for half of holdFor at most", async () => {
      const members = { slow: { ...NO_ROUTE, held: true } };
      await allFallAsleep(await preview("patient", members, { sleep: { ...TOGETHER, holdFor: "20s" } }));
      await isServedAtOnce("patient");
    });

    test("a member that cannot start is not waited for", async () => {
      await allFallAsleep(
        await preview("crash", { worker: { ...NO_ROUTE, podAnnotations: stuckIn("CrashLoopBackOff") } }),
      );
      await isServedAtOnce("crash");
    });

    test("what a person stopped stays stopped, and a member that is scaled up or added wakes the rest", async () => {
      const keys = await preview("grow", { off: NO_ROUTE }, null);
      await sandbox.scale("grow/off", 0);
      await applyPolicy(sandbox, "grow", "sleep", { sleep: TOGETHER });
      await allFallAsleep(keys);
      await isServedAtOnce("grow");
      assert.equal(await replicasOf("grow/off"), 0);

      await allFallAsleep(keys);
      await sandbox.scale("grow/off", 1);
      await told("grow/grow", /since off of its group is awake/);
      await allFallAsleep(keys);
      await sandbox.deploy("grow/added", NO_ROUTE);
      await told("grow/off", /since added of its group is awake/);
    });

    test("a member whose policy is broken wakes with those that it slept with", async () => {
      await allFallAsleep(await preview("split", { db: {} }));
      const broken = { targetRefs: [{ name: "db" }], auth: { forward: SIGN_IN } };
      await sandbox.kube.create(policy("broken", broken, "split"));
      await hasStatus("split/db", { reason: "PolicyNotApplied" });
      await isServedAtOnce("split");
      await told("split/db", /Scaled to 1 /);
    });

    test("a member that slept without a Ready Pod still wakes after two server-side applies", async () => {
      const apply = (note: string) => {
        const options = { namespace: "fix", held: true, podAnnotations: { note }, ...NO_ROUTE };
        const { spec, ...worker } = deployment("worker", options);
        const manifest = JSON.stringify({ ...worker, spec: { ...spec, replicas: undefined } });
        return sandbox.kubectl(["apply", "--server-side", "-f", "-"], manifest);
      };
      await preview("fix", {}, null);
      await apply("first");
      await applyPolicy(sandbox, "fix", "sleep", { sleep: { ...TOGETHER, holdFor: "20s" } });
      await allFallAsleep(["fix/fix", "fix/worker"]);
      for (const note of ["second", "third"]) await apply(note);
      await isServedAtOnce("fix");
      await told("fix/worker", /Scaled to 1 /);
    });

    test("with no host it stays awake, and status says why", async () => {
      await preview("hostless", { worker: NO_ROUTE }, null);
      await sandbox.annotate("hostless/hostless", NO_ROUTE.annotations);
      await applyPolicy(sandbox, "hostless", "sleep", { sleep: TOGETHER });
      await staysAwake("hostless/hostless", "hostless/worker");
      assert.match((await sleepOf("hostless/worker")).detail, /no host that could wake it/);
    });

    test("targetRefs makes a smaller one", async () => {
      const targetRefs = [{ name: "part" }, { name: "inside" }];
      await preview("part", { inside: NO_ROUTE, outside: NO_ROUTE }, { targetRefs, sleep: TOGETHER });
      await allFallAsleep(["part/part", "part/inside"]);
      assert.equal(await replicasOf("part/outside"), 1);
    });

    test("it leaves out infrastructure, the auth service, what is not selected, and without their flag StatefulSets", async () => {
      const others = {
        knative: { labels: { "serving.knative.dev/service": "hello" } },
        unselected: { labels: { unrouted: "true" } },
      };
      const [site, ...rest] = await preview("mixed", others, null);
      await deployLogin(sandbox, "mixed");
      await sandbox.kube.create({ ...deployment("db", { namespace: "mixed" }), kind: "StatefulSet" });
      await applyPolicy(sandbox, "mixed", "sleep", { auth: { forward: SIGN_IN }, sleep: TOGETHER });
      await fallsAsleep(site);
      await staysAwake(...rest, "mixed/login");
      assert.equal((await sandbox.kube.get("StatefulSet", "mixed", "db")).spec.replicas, 1);
    });
  });

  test("a request is held until all that were woken are Ready, and so is one that comes meanwhile", async () => {
    await allFallAsleep(await preview("whole", { db: { ...NO_ROUTE, held: true } }));
    const first = isServedAtOnce("whole");
    const [site, db] = await Promise.all([sandbox.pod("whole/whole"), sandbox.pod("whole/db")]);
    await until(async () => (await sandbox.kube.get("Deployment", "whole", "whole")).status.readyReplicas === 1);
    await hasStatus("whole/whole", { url: "whole.example.com", reason: "NoReadyPod" });
    const second = isServedAtOnce("whole");
    await until(async () => (await metric("held_requests")) === 2);
    await idleTimePasses();
    assert.deepEqual([await metric("held_requests"), (await sandbox.pod("whole/whole")).name], [2, site.name]);
    await db.setReady(true);
    await Promise.all([first, second]);
  });

  test("a function that is killed halfway through a sleep or a wake strands nothing", async () => {
    const api = await interceptKubernetes(sandbox);
    async function killAt(member: string, other: string, replicas: number) {
      const scale = ({ method, path }) => method === "PATCH" && path.includes(`/half/deployments/${member}/scale`);
      api.seen.length = 0;
      api.fault = (request) => (scale(request) ? NEVER : undefined);
      await until(async () => api.seen.some(scale) && (await replicasOf(`half/${other}`)) === replicas);
      await sandbox.activator.scaleToZero("SIGKILL");
      api.heal();
    }
    const [, keys] = await Promise.all([
      killAt("worker", "half", 0),
      preview("half", { worker: { ...NO_ROUTE, replicas: 2 } }),
    ]);
    await allFallAsleep(keys);
    // A browser gets the waiting page, so no held request is left to finish the wake.
    await Promise.all([killAt("worker", "half", 1), visit("half", { headers: { accept: "text/html" } })]);
    await told("half/worker", /Scaled to 2 /);
    await isServedAtOnce("half");
  });

  test("a policy in POLICY_NAMESPACE makes one group for each namespace but kube-system", async () => {
    const [used, unused] = await Promise.all(["used", "unused"].map((name) => preview(name, { db: NO_ROUTE }, null)));
    const system = await preview("kube-system", { coredns: NO_ROUTE }, null);
    await applyPolicy(sandbox, "platform", "sleep", { sleep: TOGETHER });
    await whileRequesting(
      () => serves("used", "used/used"),
      Promise.all([allFallAsleep(unused), staysAwake(...used, ...system)]),
    );
    assert.deepEqual((await sleepOf("used/db")).group, ["db", "used"]);
  });
});
