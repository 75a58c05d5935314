import assert from "node:assert/strict";
import { test } from "node:test";
import { useSandbox } from "../support/expect.ts";

const { sandbox, visit, serves, answers, routed, hasStatus, statusOf } = useSandbox((sandbox) =>
  sandbox.install({ namespaces: ["default", "team-a"], flags: ["--caddy-replicas", "2"] }),
);

const json = async (...args: string[]) => {
  const { stdout, code } = await sandbox.cli(...args, "-o", "json");
  return { ...JSON.parse(stdout), code };
};

test("status lists each host, upstream and state on each replica, with only a kubeconfig", async () => {
  const { address } = await routed("vscode");
  await sandbox.deploy("team-a/broken", { ports: { http: 8080 }, annotations: { "default.port": "web" } });
  await hasStatus("team-a/broken", { reason: "InvalidPort" });
  await sandbox.quiet();
  const { stdout, code } = await sandbox.cli("status");
  const [hosts, counts] = stdout.trim().split("\n\n");
  assert.equal(counts, "2 workloads: 1 Routed, 1 InvalidPort");
  assert.deepEqual((await json("status")).counts, { Routed: 1, InvalidPort: 1 });
  const [header, ...rows] = hosts.split("\n").map((line) => line.split(/ +/));
  assert.equal(code, 0);
  assert.match(header.join(" "), /^NAMESPACE NAME HOST UPSTREAM STATE( caddy-router-proxy-\S+){2}$/);
  assert.deepEqual(rows, [
    ["default", "vscode", "vscode.example.com", `${address}:8089`, "Routed", "InSync", "InSync"],
    ["team-a", "broken", "broken.example.com", "-", "InvalidPort", "InSync", "InSync"],
  ]);
});

test("status of one says why it has no route and what to change", async () => {
  const { stdout, code } = await sandbox.cli("status", "https://Broken.example.com/path");
  assert.equal(code, 1);
  assert.match(
    stdout,
    /Why: +InvalidPort: No port "web" is declared.*\nChange: +kubectl .* gitspace.caddy.default.port=8080/,
  );
  assert.equal((await sandbox.cli("status", "default/vscode")).code, 0);
  assert.match((await sandbox.cli("status", "kube-system/dns")).stderr, /kube-system is not one of NAMESPACES/);
  assert.match(
    (await sandbox.cli("status", "nobody")).stderr,
    /No workload in default, team-a has the name or host nobody/,
  );
  assert.match(
    (await sandbox.cli("status", "-n", "elsewhere")).stderr,
    /no readable ConfigMap caddy-router in namespace elsewhere/,
  );
});

test("status of a custom host that was refused names the reason", async () => {
  await sandbox.annotate("vscode", { hosts: "www.example.org, shop.example.org" });
  await hasStatus("vscode", { url: "vscode.example.com", reason: "HostNotAllowed" });
  const { stdout, code } = await sandbox.cli("status", "Shop.example.org");
  assert.equal(code, 1);
  assert.match(stdout, /selected +fail +HostNotAllowed: shop.example.org is under none/);
  await sandbox.quiet();
});

test("sync --dry-run shows the diff and writes nothing; sync writes it", async () => {
  sandbox.relay.drop = () => true;
  await sandbox.activator.scaleToZero();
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

test("cleanup removes our route and our annotations, and nothing else", async () => {
  // A function that is still deployed would fill Caddy again.
  await sandbox.activator.stop();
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
