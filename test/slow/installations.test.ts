import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { policy } from "../sandbox/objects.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";
import { faultProxy, interceptKubernetes } from "../support/fault-proxy.ts";
import { installAnother, marksOn } from "../support/installations.ts";
import { keepPinging, needsActivityRecords, sleepChecks } from "../support/sleep.ts";

const STAGING = "caddy-staging";
const SHARED = ["--sleep", "--policy-namespace", "platform"];

describe(
  "production, which lists its namespaces, beside staging, which selects them by label",
  needsActivityRecords,
  () => {
    let staging;
    const { sandbox, visit, serves, answers, routed, hasStatus, statusOf, unheard } = useSandbox(async (sandbox) => {
      await sandbox.install({
        namespaces: ["default", "both"],
        others: ["platform", "trial", "nobodys"],
        flags: SHARED,
      });
      await sandbox.kube.create(policy("sleep", { sleep: { after: "5s" } }, "platform"));
      await hasMarks("platform/sleep", { [HOME]: "True" }, "RoutePolicy");
      await label("trial", "yes");
      staging = await installAnother(sandbox, "staging", [
        "--namespaces",
        "*",
        "--namespace-selector",
        "staging=yes",
        "--no-crd",
        ...SHARED,
      ]);
    });
    const { putToSleep, replicasOf, hasReplicas, staysAwake } = sleepChecks(sandbox);

    const label = (namespace: string, staging: string | null) =>
      sandbox.kube.patch("Namespace", undefined, namespace, { metadata: { labels: { staging } } });
    const hasMarks = (key: string, marks: object, kind = "Deployment") =>
      until(async () => assert.deepEqual(await marksOn(sandbox, key, kind), marks));
    const onStaging = (name: string, key: string) => serves(`${name}.staging.test`, key, { caddy: staging.caddy });
    const versionsOf = (...keys: string[]) =>
      Promise.all(
        keys.map(async (key) => (await sandbox.kube.get("Deployment", ...key.split("/"))).metadata.resourceVersion),
      );
    async function failuresOf(doctor: Promise<{ stdout: string }>) {
      const { checks } = JSON.parse((await doctor).stdout);
      return checks.filter(({ result }) => result === "fail").map(({ check, detail }) => `${check}: ${detail}`);
    }

    test("each writes the status of its own Deployments, and leaves the other's sleepers asleep", async () => {
      await routed("ide");
      await sandbox.deploy("trial/web");
      await onStaging("web", "trial/web");
      await putToSleep("ide", "trial/web");
      await hasStatus("ide", { url: "ide.example.com", reason: "Sleeping" });
      await hasStatus("trial/web", { url: "web.staging.test", reason: "Sleeping" });
      await sandbox.quiet();
      const before = await versionsOf("default/ide", "trial/web");
      await Promise.all([sandbox.activator.scaleToZero(), staging.activator.scaleToZero()]);
      assert.deepEqual(await sandbox.relay.ping(), [204, 204]);
      await Promise.all([sandbox.activator.scaleToZero(), staging.activator.scaleToZero()]);
      assert.deepEqual(await versionsOf("default/ide", "trial/web"), before);
      assert.deepEqual(
        [await marksOn(sandbox, "ide"), await marksOn(sandbox, "trial/web")],
        [{ [HOME]: "True" }, { [STAGING]: "True" }],
      );
      assert.deepEqual(await failuresOf(sandbox.cli("doctor", "-o", "json")), []);
      assert.deepEqual(await failuresOf(staging.cli("doctor", "-o", "json")), []);
    });

    test("a policy's status has one writer: the first of those that select it", async () => {
      for (const namespace of ["default", "trial", "nobodys"])
        await sandbox.kube.create(policy("page", { startingPage: true }, namespace));
      await hasMarks("page", { [HOME]: "True" }, "RoutePolicy");
      await hasMarks("trial/page", { [STAGING]: "True" }, "RoutePolicy");
      await sandbox.relay.ping();
      assert.deepEqual(await marksOn(sandbox, "platform/sleep", "RoutePolicy"), { [HOME]: "True" });
      assert.equal((await sandbox.kube.get("RoutePolicy", "nobodys", "page")).status, undefined);
    });

    test("of what an earlier release wrote on Deployments that it does not select, it takes back only its own URLs", async () => {
      for (const [name, host] of Object.entries({ ours: "ours.staging.test", theirs: "theirs.example.org" })) {
        await sandbox.deploy(`nobodys/${name}`, {
          annotations: { "route.url": host, "route.id": `k8s-nobodys-${name}` },
        });
      }
      await sandbox.relay.ping();
      await hasStatus("nobodys/ours", {});
      await staging.activator.scaleToZero();
      assert.equal((await statusOf("nobodys/theirs")).url, "theirs.example.org");
    });

    test("both route a Deployment that both select, the first keeps its status, and it wakes and stays awake", async (t) => {
      await routed("both/shared");
      await putToSleep("both/shared");
      await label("both", "yes");
      await hasReplicas("both/shared", 1);
      await serves("shared", "both/shared");
      await onStaging("shared", "both/shared");
      await hasMarks("both/shared", { [HOME]: "True", [STAGING]: "False" });
      await hasStatus("both/shared", { url: "shared.example.com" });
      t.after(keepPinging(sandbox).stop);
      await staysAwake("both/shared");
    });

    test("doctor then fails for both, and status names the other", async () => {
      assert.match(
        String(await failuresOf(staging.cli("doctor", "-o", "json"))),
        /^installations: .* caddy-system also selects both\/shared/,
      );
      assert.match(
        String(await failuresOf(sandbox.cli("doctor", "-o", "json"))),
        /^installations: .* caddy-staging also selects both\/shared/,
      );
      assert.match(
        (await sandbox.cli("status", "shared")).stdout,
        /stays awake, because two installations.*selected +warn +.* caddy-staging/s,
      );
    });

    test("while nothing changes neither writes to Kubernetes, and each watch that ends goes on without a list", async () => {
      const proxies = [
        await interceptKubernetes(sandbox),
        await faultProxy(sandbox, sandbox.kube.url, sandbox.plane.tls),
      ];
      // The API server then ends each watch after five seconds, where the function asks for a minute.
      for (const proxy of proxies) {
        proxy.fault = (request) => {
          request.path = request.path.replace(/timeoutSeconds=\d+/, "timeoutSeconds=5");
          return undefined;
        };
      }
      staging.activator.env.KUBERNETES_SERVICE_PORT = String(proxies[1].port);
      await staging.activator.scaleToZero();
      await sandbox.relay.ping();
      await sandbox.quiet();
      const targetOf = ({ path }) =>
        `${path.split("?")[0]} ${new URL(path, "http://x").searchParams.get("labelSelector")}`;
      const watchesOf = ({ seen }) => [...new Set(seen.filter(({ isWatch }) => isWatch).map(targetOf))].sort();
      const watches = proxies.map(watchesOf);
      for (const { seen } of proxies) seen.length = 0;
      await until(() => assert.deepEqual(proxies.map(watchesOf), watches), { everyMs: 500 });
      assert(watches.every(({ length }) => length >= 5));
      assert.deepEqual(
        proxies.flatMap(({ seen }) => seen.filter(({ isWatch }) => !isWatch).map(targetOf)),
        [],
      );
    });

    test("when the second lets go, its condition goes and the Deployment sleeps again", async () => {
      await label("both", null);
      await hasMarks("both/shared", { [HOME]: "True" });
      await putToSleep("both/shared");
    });

    test("a sleeper whose namespace loses the label is woken, and keeps nothing of ours", async () => {
      await label("trial", null);
      await hasMarks("trial/web", {});
      await hasMarks("trial/page", {}, "RoutePolicy");
      assert.deepEqual([await replicasOf("trial/web"), await statusOf("trial/web")], [1, {}]);
    });

    test("doctor's command takes off the marks of an installation that is gone", async () => {
      const mark = { type: "caddy-old.gitspace.caddy/Managed", status: "True" };
      await unheard(async () => {
        await staging.activator.scaleToZero();
        await sandbox.deploy("orphan");
        await sandbox.kubectl([
          "patch",
          "deployment/orphan",
          "--subresource=status",
          "-p",
          JSON.stringify({ status: { conditions: [mark] } }),
        ]);
      });
      await sandbox.relay.ping();
      await hasMarks("orphan", { "caddy-old": "True", [HOME]: "False" });
      const [failure] = await failuresOf(sandbox.cli("doctor", "-o", "json"));
      await runLines(sandbox, /caddy-router cleanup .*/.exec(failure)[0]);
      await hasStatus("orphan", { url: "orphan.example.com" });
      assert.deepEqual([await marksOn(sandbox, "orphan"), await replicasOf("ide")], [{ [HOME]: "True" }, 0]);
    });

    test("the docs' line for a further installation shares no object with the others", async () => {
      for (const namespace of ["caddy-third", "staging"]) await sandbox.namespace(namespace);
      const line = blockIn("docs/deploying.md", "staging.yaml").replace("caddy-staging", "caddy-third");
      const applied = (await runLines(sandbox, line.replace("-f -", "-f - --dry-run=server"), sandbox.folder))
        .trim()
        .split("\n");
      assert(applied.some((one) => one.startsWith("clusterrole")));
      assert.deepEqual(
        applied.filter((one) => !one.includes(" created")),
        [],
      );
    });

    test("FUNCTION_URL that leads to the other's function fails doctor", async () => {
      const failures = await failuresOf(sandbox.cli("doctor", "-o", "json", "--function-url", staging.url));
      assert.match(failures.join("\n"), /^function-url: .*the answer is "caddy-staging"/m);
    });

    test("pruning and uninstalling production leaves staging's guards, rights and sleepers, and hands over the rest", async () => {
      await Promise.all([label("both", "yes"), label("trial", "yes")]);
      await sandbox.kube.create(
        policy("login", { auth: { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } } }, "platform"),
      );
      await hasMarks("both/shared", { [HOME]: "True", [STAGING]: "False" });
      await putToSleep("trial/web");
      assert.match(await sandbox.prune(["--namespaces", "default,both", ...SHARED]), /Nothing to delete/);

      sandbox.relay.subscriber = () => Promise.reject(new Error("The function is deleted"));
      await sandbox.activator.stop();
      await runLines(sandbox, blockIn("docs/deploying.md", "prune --all").replace(/^func .*/m, ""));
      await hasStatus("both/shared", { url: "shared.staging.test" });
      await hasMarks("platform/sleep", { [STAGING]: "True" }, "RoutePolicy");
      assert.equal(await replicasOf("trial/web"), 0);

      await staging.activator.scaleToZero();
      await sandbox.deploy("trial/later");
      await hasStatus("trial/later", { url: "later.staging.test" });
      assert.equal((await visit("later.staging.test", {}, staging.caddy)).status, 401);
      await answers("web.staging.test", 200, { headers: basic("dev") }, staging.caddy);
      assert.deepEqual(await failuresOf(staging.cli("doctor", "-o", "json")), []);
    });
  },
);
