import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { CRDS } from "../sandbox/kube.ts";
import { policy } from "../sandbox/objects.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { markFunctionReady, putServingObject, servingPath } from "../sandbox/stand-ins/serving.ts";
import { until } from "../sandbox/waiting.ts";
import { fixture, needsFixtures } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { faultProxy } from "../support/fault-proxy.ts";
import { deployLogin, SIGN_IN } from "../support/login.ts";
import { stuckIn } from "../support/waiting-reasons.ts";

const { sandbox, routed, answers, unheard } = useSandbox(async (sandbox) => {
  await sandbox.install({
    namespaces: ["default", "team-a"],
    flags: ["--caddy-replicas", "2", "--policy-namespace", "team-a"],
  });
  await routed("vscode");
  await sandbox.quiet();
});

async function doctor(...flags: string[]) {
  const { stdout, code } = await sandbox.cli("doctor", "-o", "json", ...flags);
  const { checks } = JSON.parse(stdout);
  const withResult = (wanted: string) => [
    ...new Set(checks.filter(({ result }) => result === wanted).map(({ check }) => check)),
  ];
  return { checks, code, withResult };
}

/** Runs doctor, and expects exactly these checks to fail, each for its cause. */
async function expectFailures(causes: Record<string, RegExp>, ...flags: string[]) {
  const found = await doctor(...flags);
  const failed = found.checks.filter(({ result }) => result === "fail");
  assert.deepEqual(
    [found.code, found.withResult("fail").sort()],
    [1, Object.keys(causes).sort()],
    JSON.stringify(failed),
  );
  for (const [check, cause] of Object.entries(causes)) {
    assert.match(failed.flatMap((one) => (one.check === check ? one.detail : [])).join("\n"), cause);
  }
  return found;
}

async function createFunctionPod(annotations: object) {
  const metadata = {
    namespace: HOME,
    name: "function",
    labels: { "serving.knative.dev/service": "caddy-router" },
    annotations,
  };
  await sandbox.kube.create({ kind: "Pod", metadata, spec: { containers: [{ name: "app", image: "stand-in" }] } });
  return () => sandbox.kube.delete("Pod", HOME, "function");
}

test("a healthy installation has no warning, and shows the last resync after the function has stopped", async () => {
  await until(async () => "annotations" in (await sandbox.kube.get("Lease", HOME, "caddy-router")).metadata);
  const fresh = await doctor();
  assert.deepEqual([fresh.code, fresh.withResult("warn"), fresh.withResult("not-checked")], [0, [], ["resync"]]);
  await sandbox.relay.ping();
  await sandbox.activator.scaleToZero();
  const { checks, code } = await doctor();
  assert.deepEqual([code, new Set(checks.map(({ result }) => result))], [0, new Set(["ok"])]);
  assert.match(checks.at(-1).detail, /last successful full resync was at 20.*, 0 min ago/);
});

test("an unreachable Admin API, a wrong token, a wrong selector and a wrong server name", async () => {
  const { withResult } = await expectFailures(
    { "admin-api": /unreachable.*port-forward/s },
    "--caddy-admin-port",
    "2021",
  );
  assert.deepEqual(withResult("not-checked"), ["routes", "certificates"]);
  await expectFailures({ "admin-api": /401.*Check CADDY_ADMIN_TOKEN/ }, "--caddy-admin-token", "wrong");
  await expectFailures(
    { "admin-api": /No started Pod/, "caddy-pods": /has no Pod/ },
    "--caddy-pod-selector",
    "app=none",
  );
  await expectFailures(
    { "server-name": /no HTTP server named "srv9". Check CADDY_SERVER_NAME. Set it to public/ },
    "--caddy-server-name",
    "srv9",
  );
});

test("an open Admin API, a missing catch-all and a Caddy that is too old", async () => {
  const caddy = await sandbox.ownCaddy((port) => `http://site.example.com:${port} {\nrespond ok\n}`);
  const own = ["--caddy-admin-url", caddy.adminUrl, "--caddy-server-name", "srv0"];
  await sandbox.cli("sync", ...own);
  await expectFailures({ "admin-token": /answers without a token/, "catch-all": /empty 200/ }, ...own);
  const old = await faultProxy(sandbox, `http://${new URL(sandbox.caddy.url).hostname}:2020`);
  old.fault = ({ path }) =>
    path === "/adapt" ? { status: 400, text: '{"error":"unrecognized global option: ech"}' } : undefined;
  await expectFailures({ abilities: /must be 2.10 or later/ }, "--caddy-admin-url", old.url);
});

test("a wildcard site under a placeholder, with a last handle, is a catch-all", async () => {
  const caddy = await sandbox.ownCaddy((port) => `http://*.{env.DOMAIN}:${port} {\nhandle {\nrespond 404\n}\n}`, "", {
    DOMAIN: "example.com",
  });
  const own = ["--caddy-admin-url", caddy.adminUrl, "--caddy-server-name", "srv0"];
  await sandbox.cli("sync", ...own);
  assert.equal((await caddy.request("unknown.example.com")).status, 404);
  await expectFailures({ "admin-token": /answers without a token/ }, ...own);
});

test("the resync is judged by the ping's schedule", async () => {
  const lastResync = (minutes: number) => {
    const renewTime = new Date(Date.now() - minutes * 60_000).toISOString().replace("Z", "000Z");
    return sandbox.kube.patch("Lease", HOME, "caddy-router", { spec: { renewTime } });
  };
  const schedule = (schedule: string) => sandbox.kube.patch("PingSource", HOME, "caddy-router", { spec: { schedule } });
  await schedule("*/5 * * * *");
  await lastResync(20);
  await expectFailures({ resync: /20 min ago. A ping was due at/ });
  const last = new Date(Date.now() - 100 * 60_000);
  await schedule(`${last.getUTCMinutes()} ${last.getUTCHours() % 2}-23/2 * * *`);
  await lastResync(100);
  assert.equal((await doctor()).code, 0);
  await lastResync(220);
  await expectFailures({ resync: /220 min ago/ });
  await schedule("*/5 * * * *");
  await lastResync(0);
});

test("a CRD that lacks a field, as when an older installation has put its own back", async () => {
  const path = `${CRDS}/routepolicies.gitspace.caddy`;
  const { versions } = (await sandbox.kube.send("GET", path)).spec;
  const older = structuredClone(versions);
  delete older[0].schema.openAPIV3Schema.properties.spec.properties.startingPage;
  await sandbox.kube.send("PATCH", path, { spec: { versions: older } });
  await expectFailures({ crd: /older version's, which hides spec\.startingPage.*CRD: false/ });
  await sandbox.kube.send("PATCH", path, { spec: { versions } });
});

test("a Caddy that differs from the plan, and one that is empty and unready", async () => {
  await unheard(async () => {
    await sandbox.deploy("unheard");
    await sandbox.pod("unheard");
    await expectFailures({ routes: /differs from the plan in unheard.example.com/ });

    const { command } = sandbox.activator;
    sandbox.activator.command = { ...command, args: ["-e", "process.exit(1)"] };
    await sandbox.caddy.reload();
    await until(
      async () => (await sandbox.kube.get("Deployment", HOME, "caddy-router-proxy")).status.readyReplicas === 1,
    );
    await expectFailures({
      routes: /is empty, so it serves no workspace/,
      "caddy-pods": /Pod caddy-router-proxy-\S+ is not Ready/,
    });
    sandbox.activator.command = command;
  });
  await sandbox.caddiesReady();
  await sandbox.relay.ping();
});

test("a function that is not deployed, whose Service is not Ready, or whose Pod cannot start", async () => {
  const { kube } = sandbox;
  await kube.send("DELETE", servingPath(HOME, "services", "caddy-router"));
  await expectFailures({ function: /no Knative Service.*Run func deploy/ });

  await markFunctionReady(kube, HOME);
  const conditions = [{ type: "Ready", status: "False", reason: "RevisionMissing", message: "Unable to fetch image" }];
  await putServingObject(kube, HOME, "Service", "caddy-router", { conditions });
  await expectFailures({ function: /Service caddy-router is not Ready: Unable to fetch image/ });

  const pulling = { type: "ConfigurationsReady", status: "Unknown", reason: "ImagePullBackOff" };
  await putServingObject(kube, HOME, "Service", "caddy-router", {
    conditions: [{ type: "Ready", status: "Unknown" }, pulling],
  });
  await expectFailures({ function: /Service caddy-router is not Ready: ImagePullBackOff/ });

  await markFunctionReady(kube, HOME);
  const removePod = await createFunctionPod(stuckIn("Unschedulable"));
  await expectFailures({ function: /Pod function is not Ready \(Unschedulable: 0\/3 nodes/ });
  await removePod();
});

test(
  "what real Knative shows of a healthy function passes, and of one that is stuck Pending fails",
  needsFixtures,
  async () => {
    async function load(file: string) {
      // The recording's clock is moved to an hour ago.
      const text = fixture(`objects/${file}.json`).replace(
        /20\d\d-\d\d-\d\dT[\d:]+Z/g,
        new Date(Date.now() - 3_600_000).toISOString().replace(/\.\d+/, ""),
      );
      const { items } = JSON.parse(text);
      for (const { kind, metadata, status } of items.filter(({ kind }) => ["Service", "Revision"].includes(kind))) {
        await putServingObject(sandbox.kube, HOME, kind, metadata.name, status);
      }
    }
    await load("status-function-cannot-start");
    await expectFailures({ function: /Revision caddy-router-00002 has had no Ready Pod since .*being buffered/ });
    await load("status-ready");
    assert.equal((await doctor()).code, 0);
  },
);

test("a cluster-wide policy that is not accepted, and an auth service that is down", async () => {
  await sandbox.kube.create(policy("login", { auth: { forward: SIGN_IN } }, "team-a"));
  await answers("vscode", 503);
  await expectFailures({ policies: /RoutePolicy team-a\/login is not accepted.*does not exist/ });
  await deployLogin(sandbox, "team-a");
  await sandbox.scale("team-a/login", 0);
  await answers("vscode", 502);
  await expectFailures({ "auth-services": /team-a\/login has no Ready Pod/, policies: /that host has no route/ });
  await sandbox.kube.delete("RoutePolicy", "team-a", "login");
  await answers("vscode", 200);
});

test("what the user may not read is not checked, and the exit code is not 0", async () => {
  const kubeconfig = join(sandbox.folder, "limited.kubeconfig");
  const token = await sandbox.kube.tokenFor(HOME, "caddy-router");
  writeFileSync(
    kubeconfig,
    readFileSync(sandbox.plane.kubeconfig, "utf8").replace(/("?token"?: *"?)[^"\s]+/, `$1${token}`),
  );
  const { data } = await sandbox.kube.get("ConfigMap", HOME, "caddy-router");
  const flags = Object.entries<string>({ ...data, CADDY_ADMIN_TOKEN: sandbox.token }).map(
    ([name, value]) => `--${name.toLowerCase().replaceAll("_", "-")}=${value}`,
  );
  const { code, withResult } = await doctor("--kubeconfig", kubeconfig, ...flags);
  assert.deepEqual(
    [code, withResult("fail"), withResult("not-checked")],
    [1, [], ["versions", "rbac", "crd", "caddy-pods", "function", "sources", "triggers", "resync"]],
  );
});

test("missing rights, an overdue resync, and sources and Triggers that are unready or leave a namespace out", async () => {
  const { kube } = sandbox;
  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  await sandbox.activator.scaleToZero();
  await kube.delete("RoleBinding", "team-a", `caddy-router:${HOME}`);
  await kube.patch("Lease", HOME, "caddy-router", { spec: { renewTime: "2020-01-01T00:00:00.000000Z" } });
  const causes = { rbac: /caddy-router in namespace team-a cannot get\/list\/watch deployments/, resync: /2020-01-01/ };
  const uncovered = {
    sources: /No ApiServerSource watches Deployment, Pod, Service in namespace extra/,
    triggers: /No Trigger passes the events of namespace extra/,
  };
  await expectFailures({ ...causes, ...uncovered }, "--namespaces", "default,team-a,extra");

  await kube.delete("Broker", HOME, "caddy-router");
  await until(() =>
    expectFailures({
      ...causes,
      sources: /caddy-router-workloads is not Ready: SinkNotFound/,
      triggers: /is not Ready: BrokerDoesNotExist/,
    }),
  );
});
