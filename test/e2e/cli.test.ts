import assert from "node:assert/strict";
import { test } from "node:test";
import { HOME } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { faultProxy } from "../support/fault-proxy.ts";

const { sandbox, visit, serves, answers, routed, hasStatus, statusOf } = useSandbox((sandbox) =>
  sandbox.install({ namespaces: ["default", "team-a"], flags: ["--caddy-replicas", "2"] }),
);

const json = async (...args: string[]) => {
  const { stdout, code } = await sandbox.cli(...args, "-o", "json");
  return { ...JSON.parse(stdout), code };
};

/** Runs doctor, and expects exactly these checks to fail, each for its cause. */
async function expectFailures(causes: Record<string, RegExp>, ...flags: string[]) {
  const { checks, code } = await json("doctor", ...flags);
  const failed = checks.filter(({ result }) => result === "fail");
  assert.deepEqual(
    [code, new Set(failed.map(({ check }) => check))],
    [1, new Set(Object.keys(causes))],
    JSON.stringify(failed),
  );
  for (const [check, cause] of Object.entries(causes)) {
    assert.match(
      failed
        .filter((finding) => finding.check === check)
        .map(({ detail }) => detail)
        .join("\n"),
      cause,
    );
  }
}

test("status lists each host, upstream and state on each replica, with only a kubeconfig", async () => {
  const { address } = await routed("vscode");
  await sandbox.deploy("team-a/broken", { annotations: { "default.port": "web" } });
  await hasStatus("team-a/broken", { reason: "InvalidPort" });
  await sandbox.quiet();
  const { stdout, code } = await sandbox.cli("status");
  const [header, ...rows] = stdout
    .trim()
    .split("\n")
    .map((line) => line.split(/ +/));
  assert.equal(code, 0);
  assert.match(header.join(" "), /^NAMESPACE NAME HOST UPSTREAM STATE( caddy-router-proxy-\S+){2}$/);
  assert.deepEqual(rows, [
    ["default", "vscode", "vscode.example.com", `${address}:8089`, "Routed", "InSync", "InSync"],
    ["team-a", "broken", "broken.example.com", "-", "InvalidPort", "-", "-"],
  ]);
});

test("status of one says why it has no route and what to change", async () => {
  const { stdout, code } = await sandbox.cli("status", "https://Broken.example.com/path");
  assert.equal(code, 1);
  assert.match(stdout, /Why: +InvalidPort: No port "web" is declared.*\nChange: +Give a number/);
  assert.equal((await sandbox.cli("status", "default/vscode")).code, 0);
  assert.match((await sandbox.cli("status", "kube-system/dns")).stderr, /kube-system is not one of NAMESPACES/);
  assert.match(
    (await sandbox.cli("status", "nobody")).stderr,
    /No Deployment in default, team-a has the name or host nobody/,
  );
  assert.match(
    (await sandbox.cli("status", "-n", "elsewhere")).stderr,
    /no readable ConfigMap caddy-router in namespace elsewhere/,
  );
});

test("doctor passes on a good installation, and shows the last resync after the function has stopped", async () => {
  assert.equal((await json("doctor")).checks.find(({ check }) => check === "resync").result, "warn");
  await sandbox.relay.ping();
  await sandbox.activator.scaleToZero();
  const { checks, code } = await json("doctor");
  assert.deepEqual([code, new Set(checks.map(({ result }) => result))], [0, new Set(["ok"])]);
  assert.match(
    checks.find(({ check }) => check === "resync").detail,
    /last successful full resync was at 20.*, 0 min ago/,
  );
  sandbox.relay.drop = () => true;
});

test("sync --dry-run shows the diff and writes nothing; sync writes it", async () => {
  await sandbox.deploy("pending");
  await sandbox.pod("pending");
  await sandbox.remove("vscode");
  const { changes, code } = await json("sync", "--dry-run");
  assert.deepEqual([code, changes.length], [0, 4]);
  assert.deepEqual(
    new Set(changes.map(({ action, host }) => `${action} ${host}`)),
    new Set(["create pending.example.com", "delete vscode.example.com"]),
  );
  assert.equal((await visit("pending")).status, 404);
  assert.match(
    (await sandbox.cli("status")).stdout,
    /pending .* Routed +Missing +Missing\n.*vscode .* Orphaned +Stale +Stale/,
  );
  assert.equal((await sandbox.cli("status", "pending")).code, 1);

  assert.match((await sandbox.cli("sync")).stdout, /create +k8s-default-pending +pending.example.com/);
  await serves("pending");
  await answers("vscode", 404);
  assert.equal((await sandbox.cli("sync", "--dry-run")).stdout, "Nothing to change.\n");
});

test("where Caddy is out of reach, status shows the Kubernetes side and the port-forward line", async () => {
  for (const command of ["status", "sync"]) {
    const { stdout, stderr, code } = await sandbox.cli(command, "--caddy-admin-port", "2021");
    assert.equal(code, 1);
    assert.match(stderr, /kubectl -n caddy-system port-forward pod\/caddy-router-proxy-\S+ 2019:2021/);
    if (command === "status") assert.match(stdout, /pending.example.com +127\S+ +Routed +Unreachable/);
  }
  const forwarded = `http://${new URL(sandbox.caddy.url).hostname}:2020`;
  assert.equal((await sandbox.cli("status", "pending", "--caddy-admin-url", forwarded)).code, 0);
});

test("doctor finds an unreachable Admin API, a wrong token and a wrong server name", async () => {
  await expectFailures({ "admin-api": /unreachable.*port-forward/s }, "--caddy-admin-port", "2021");
  await expectFailures({ "admin-api": /401.*Check CADDY_ADMIN_TOKEN/ }, "--caddy-admin-token", "wrong");
  await expectFailures({ "admin-api": /No started Pod/ }, "--caddy-pod-selector", "app=none");
  await expectFailures(
    { "server-name": /no HTTP server named "srv9". Check CADDY_SERVER_NAME/ },
    "--caddy-server-name",
    "srv9",
  );
});

test("doctor finds an open Admin API, a missing catch-all and a Caddy that is too old", async () => {
  const caddy = await sandbox.ownCaddy((port) => `http://site.example.com:${port} {\nrespond ok\n}`);
  const causes = { "admin-token": /answers without a token/, "catch-all": /empty 200/ };
  await expectFailures(causes, "--caddy-admin-url", caddy.adminUrl, "--caddy-server-name", "srv0");
  const old = await faultProxy(sandbox, `http://${new URL(sandbox.caddy.url).hostname}:2020`);
  old.fault = ({ path }) =>
    path === "/adapt" ? { status: 400, text: '{"error":"unrecognized global option: ech"}' } : undefined;
  await expectFailures({ abilities: /must be 2.10 or later/ }, "--caddy-admin-url", old.url);
});

test("cleanup removes our route and our annotations, and nothing else", async () => {
  const before = (await sandbox.caddy.admin("GET", "/config/")).json;
  before.apps.http.servers.public.routes.shift();
  assert.equal((await sandbox.cli("cleanup")).code, 0);
  assert.deepEqual((await sandbox.caddy.admin("GET", "/config/")).json, before);
  for (const caddy of sandbox.kubelet.caddies) await answers("pending", 404, {}, caddy);
  assert.deepEqual([await statusOf("pending"), await statusOf("team-a/broken")], [{}, {}]);
  const { annotations } = (await sandbox.kube.get("Deployment", "team-a", "broken")).metadata;
  assert.equal(annotations["gitspace.caddy.default.port"], "web");
  assert.equal((await sandbox.cli("cleanup")).stdout, "Nothing to remove.\n");
});

test("doctor finds missing rights, an overdue resync, and sources and Triggers that are unready or leave a namespace out", async () => {
  const { kube } = sandbox;
  await kube.delete("RoleBinding", "team-a", `caddy-router:${HOME}`);
  await kube.patch("Lease", HOME, "caddy-router", { spec: { renewTime: "2020-01-01T00:00:00.000000Z" } });
  const causes = { rbac: /caddy-router in namespace team-a cannot get\/list\/watch deployments/, resync: /2020-01-01/ };
  await expectFailures(causes);

  const uncovered = {
    sources: /No ApiServerSource watches Deployment, Pod, Service in namespace extra/,
    triggers: /No Trigger passes the events of namespace extra/,
  };
  await expectFailures({ ...causes, ...uncovered }, "--namespaces", "default,team-a,extra");

  await kube.delete("Broker", HOME, "caddy-router");
  await kube.delete("Trigger", HOME, "caddy-router-ping");
  await until(() =>
    expectFailures({
      ...causes,
      sources: /caddy-router-workloads is not Ready: SinkNotFound/,
      triggers: /is not Ready: BrokerDoesNotExist.*No Trigger passes the ping/s,
    }),
  );
});
