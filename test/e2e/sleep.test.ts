import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { policy, service } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, deployLogin, SIGN_IN } from "../support/login.ts";
import { keepPinging, needsActivityRecords, openStream, sleepChecks, whileRequesting } from "../support/sleep.ts";

describe("sleep", needsActivityRecords, () => {
  const { sandbox, serves, answers, routed, hasStatus, warnings, openSocket, metric } = useSandbox(async (sandbox) => {
    await sandbox.install({ namespaces: ["default", "team-a"], flags: ["--sleep", "--caddy-replicas", "2"] });
    await applyPolicy(sandbox, "default", "sleep", {
      sleep: { together: false, after: " 5 S", ignorePaths: ["/healthz", "/stream/x*"] },
    });
    keepPinging(sandbox, 1_000);
  });
  const { replicasOf, hasReplicas, fallsAsleep, idleTimePasses, staysAwake, sleepOf } = sleepChecks(sandbox);

  const second = () => sandbox.kubelet.caddies[1];
  const eventOf = (key: string, reason: string) =>
    until(async () => (await warnings(key)).find((event) => event.reason === reason) ?? false, { everyMs: 200 });

  describe("falling asleep", { concurrency: true }, () => {
    test("never visited, its clock starts when it is Ready; it then sleeps, keeps its URL, and tells of it", async () => {
      await sandbox.deploy("unvisited", { held: true });
      await staysAwake("unvisited");
      await (await sandbox.pod("unvisited")).setReady(true);
      await fallsAsleep("unvisited");
      await hasStatus("unvisited", { url: "unvisited.example.com", reason: "Sleeping" });
      const [slept, active] = (await eventOf("unvisited", "Sleeping")).message.match(/\d[\d:.T-]+Z/g).map(Date.parse);
      assert(slept - active >= 5_000, "It slept sooner than the policy allows");
      assert((await metric("sleeps_total")) > 0);
      const { code, stdout } = await sandbox.cli("status", "unvisited");
      assert.deepEqual([code, /Sleep: +(.*)/.exec(stdout)[1]], [0, "Asleep until its next request"]);
    });

    test("requests to a further host, on the other replica, keep it awake", async () => {
      await routed("busy", { ports: { main: 8089, web: 3000 }, annotations: { ports: "3000" } });
      await whileRequesting(() => serves("busy-3000", "busy", { caddy: second() }), staysAwake("busy"));
      await fallsAsleep("busy");
    });

    test("an open WebSocket keeps it awake across reloads, and the idle time counts from its close", async () => {
      await routed("terminal");
      const socket = await until(() => openSocket("terminal", {}, second()));
      await staysAwake("terminal");
      assert.equal(await socket.say("ls"), "ls");
      const { state, lastActivity, sleepsAt } = await sleepOf("terminal");
      assert.deepEqual([state, Date.parse(sleepsAt) - Date.parse(lastActivity)], ["Awake", 5_000]);
      const closedAt = Date.now();
      socket.close();
      const [, active] = (await eventOf("terminal", "Sleeping")).message.match(/\d[\d:.T-]+Z/g).map(Date.parse);
      assert(active >= closedAt);
    });

    test("a socket to the Pod still counts after a change to service mode", async () => {
      await sandbox.kube.create(service("moved"));
      await routed("moved");
      const socket = await until(() => openSocket("moved"));
      await sandbox.annotate("moved", { mode: "service" });
      await staysAwake("moved");
      socket.close();
      await fallsAsleep("moved");
    });

    for (const [name, headers] of Object.entries({ events: { accept: "text/event-stream" }, download: {} })) {
      test(`one stream that outlasts the idle time keeps it awake: ${name}`, async () => {
        await routed(name);
        const stream = await until(() => openStream(second(), name, headers));
        await staysAwake(name);
        assert(stream.isOpen());
        stream.close();
        await fallsAsleep(name);
      });
    }

    test("a monitor that polls an ignored path neither keeps it awake nor wakes it", async () => {
      await sandbox.deploy("monitored");
      await answers("monitored", 200, { path: "/healthz" });
      const poll = () => sandbox.request("monitored.example.com", { path: "/healthz" }).catch(() => {});
      await whileRequesting(
        poll,
        fallsAsleep("monitored").then(() => idleTimePasses()),
      );
      assert.match((await answers("monitored", 503, { path: "/stream/x/y" })).text, /does not wake it/);
      assert.deepEqual(
        (await warnings("monitored")).map(({ reason }) => reason),
        ["Sleeping"],
      );
    });

    test("keep-awake holds it up for good or until a time, wakes it, and errs on the safe side", async () => {
      await routed("job", { annotations: { "keep-awake": " True" } });
      await routed("typo", { annotations: { "keep-awake": "tomorrow" } });
      await routed("timed", { annotations: { "keep-awake": "2999-01-01 18:00 +01:00" } });
      await staysAwake("job", "typo", "timed");
      await hasStatus("typo", { url: "typo.example.com", reason: "InvalidAnnotation" });
      const { state, sleepsAt } = await sleepOf("timed");
      assert.deepEqual([state, sleepsAt], ["KeptAwake", "2999-01-01T17:00:00Z"]);
      await sandbox.annotate("timed", { "keep-awake": new Date().toISOString() });
      await fallsAsleep("timed");
      await sandbox.annotate("timed", { "keep-awake": "yes" });
      await hasReplicas("timed", 1);
    });

    test("a forgotten tab's socket keeps it awake no longer than maxAwake", async () => {
      await applyPolicy(sandbox, "default", "tab", {
        targetRefs: [{ name: "tab" }],
        sleep: { together: false, after: "5s", maxAwake: "8s" },
      });
      await routed("tab");
      await until(() => openSocket("tab"));
      await fallsAsleep("tab");
    });

    test("in service mode, three replicas before sleep are three after", async () => {
      await sandbox.kube.create(service("trio"));
      await routed("trio", { replicas: 3, annotations: { mode: "service" } });
      await (await sandbox.pod("trio")).setReady(false);
      await fallsAsleep("trio");
      await sandbox.annotate("trio", { note: "edited in its sleep" });
      await sandbox.rollOut("trio");
      await serves("trio");
      assert.equal(await replicasOf("trio"), 3);
      assert.match((await eventOf("trio", "Woken")).message, /Scaled to 3 .* for a request to trio.example.com/);
    });

    test("what a person stopped stays stopped, also after a rollout is undone", async () => {
      await routed("stopped");
      await fallsAsleep("stopped");
      await sandbox.rollOut("stopped");
      await serves("stopped");
      await sandbox.kubectl(["scale", "deployment/stopped", "--replicas=0"]);
      await sandbox.kubectl(["rollout", "undo", "deployment/stopped"]);
      await hasStatus("stopped", { reason: "ScaledToZero" });
      await answers("stopped", 404);
      assert.equal(await replicasOf("stopped"), 0);
    });

    test("a sleeper that is restored from a backup, without its status, wakes to its own replica count", async () => {
      await sandbox.kube.create(service("restored"));
      await routed("restored", { replicas: 2, annotations: { mode: "service" } });
      await fallsAsleep("restored");
      const { metadata, spec } = await sandbox.kube.get("Deployment", "default", "restored");
      await sandbox.remove("restored");
      const { namespace, name, annotations } = metadata;
      await sandbox.kube.create({ kind: "Deployment", metadata: { namespace, name, annotations }, spec });
      assert.match((await eventOf("restored", "Woken")).message, /Scaled to 2 .* backup/);
      await serves("restored");
    });

    test("the auth service never sleeps, a broken policy wakes nothing, and removing the policy strands nothing", async () => {
      await deployLogin(sandbox, "team-a");
      await applyPolicy(sandbox, "team-a", "all", {
        auth: { forward: SIGN_IN },
        sleep: { together: false, after: "5s" },
      });
      await sandbox.deploy("team-a/left");
      await fallsAsleep("team-a/left");
      await sandbox.kube.patch("RoutePolicy", "team-a", "all", { spec: { auth: { forward: { port: 1 } } } });
      await hasStatus("team-a/left", { reason: "PolicyNotApplied" });
      assert.deepEqual([await replicasOf("team-a/left"), await replicasOf("team-a/login")], [0, 1]);
      await sandbox.kube.delete("RoutePolicy", "team-a", "all");
      await serves("left", "team-a/left");
      await until(
        async () =>
          !JSON.stringify((await sandbox.kube.get("Deployment", "team-a", "left")).status).match(/Sleeping|Activity/),
      );
    });
  });

  test("kubectl refuses a sleep that cannot work, and says why", async () => {
    for (const [spec, why] of [
      [{ sleep: { after: "4s" } }, /of 5s or more/],
      [{ sleep: { after: "30" } }, /such as 30m/],
      [{ sleep: { after: "1h", holdFor: "5m" } }, /from 1s to 240s/],
      [{ sleep: { after: "1h", ignorePaths: ["/{env.HOME}"] } }, /ignorePaths/],
      [{ sleep: { after: "1h" }, targetRefs: [{ name: "a", sectionName: "web" }] }, /whole workloads/],
    ] as const) {
      await assert.rejects(sandbox.kube.create(policy("wrong", spec)), why);
    }
  });
});
