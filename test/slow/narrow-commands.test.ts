import assert from "node:assert/strict";
import { join } from "node:path";
import { afterEach, test } from "node:test";
import { HOME } from "../sandbox/sandbox.ts";
import { cli, limitedUser } from "../support/cli.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";
import { adminPortOf } from "../support/host-table.ts";
import { marksOn } from "../support/installations.ts";
import { applyPolicy } from "../support/login.ts";

const flags = [
  "--policy-namespace",
  "platform",
  "--allowed-domains",
  "team-a=a.example.org,default=example.net",
  "--sleep",
];
const { sandbox, visit, hasStatus, statusOf } = useSandbox(async (sandbox) => {
  await sandbox.install({ namespaces: ["default", "team-a"], others: ["platform"], flags });
  const auth = { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } };
  await applyPolicy(sandbox, "platform", "login", { auth, sleep: { after: "1h" } });
  await sandbox.deploy("vscode", { annotations: { hosts: "www.example.net" } });
  await sandbox.deploy("team-a/web", { labels: { tier: "web" }, annotations: { paths: "/api=api" } });
  await sandbox.deploy("team-a/api", { annotations: { "paths-from": "web" } });
  for (const key of ["vscode", "team-a/web", "team-a/api"])
    await hasStatus(key, { url: `${key.split("/").at(-1)}.example.com` });
  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  await sandbox.activator.stop();
});

async function expectGuarded(host: string, key: string, path = "/") {
  assert.equal((await visit(host, { path })).status, 401, host);
  assert.equal((await visit(host, { path, headers: basic("dev") })).headers["x-deployment"], key);
}

afterEach(async () => {
  await expectGuarded("vscode", "default/vscode");
  await expectGuarded("www.example.net", "default/vscode");
  assert.equal((await statusOf("vscode")).url, "vscode.example.com");
});

async function deployUnheard(key: string, options = {}) {
  await sandbox.deploy(key, options);
  await sandbox.kubectl(["-n", key.split("/")[0], "rollout", "status", `deployment/${key.split("/")[1]}`]);
}

test("sync for one namespace brings that up to date, and takes no other's host", async () => {
  for (const key of ["team-a/new", "team-a/vscode", "default/waiting"]) await deployUnheard(key);
  const { stdout, code } = await sandbox.cli("sync", "--namespaces", "team-a", "-o", "json");
  assert.deepEqual(
    [code, JSON.parse(stdout).changes.map(({ action, host }) => `${action} ${host}`)],
    [0, ["create new.example.com"]],
  );
  await expectGuarded("new", "team-a/new");
  assert.equal((await statusOf("team-a/vscode")).reason, "HostConflict");
});

test("sync does not pass for the function's own resync", async () => {
  const renewTime = "2020-01-01T00:00:00.000000Z";
  await sandbox.kube.patch("Lease", HOME, "caddy-router", { spec: { renewTime } });
  assert.match((await sandbox.cli("sync")).stdout, /create .*waiting.example.com/);
  assert.match((await sandbox.cli("doctor")).stdout, /^resync +fail +.*2020-01-01/m);
});

test("sync under a narrower selector keeps the other Deployments, and the paths that lead to them", async () => {
  assert.equal((await sandbox.cli("sync", "--label-selector", "tier=web")).stdout, "Nothing to change.\n");
  await expectGuarded("web", "team-a/web");
  await expectGuarded("web", "team-a/api", "/api");
});

for (const [flags, cause] of [
  [["--policy-namespace", "team-a"], /installed POLICY_NAMESPACE is platform/],
  [["--allowed-domains", "team-a=a.example.org"], /www.example.net would lose its route/],
  [["--no-sleep"], /would lose its route, its guard or its sleep/],
] as const) {
  test(`sync ${flags.join(" ")} is refused`, async () => {
    const { code, stderr } = await sandbox.cli("sync", ...flags);
    assert.equal(code, 1);
    assert.match(stderr, cause);
  });
}

test("a wrong -n does not pass for a cluster without an installation", async () => {
  const caddy = [
    "--caddy-admin-url",
    adminPortOf(sandbox.caddy),
    "--caddy-server-name",
    "public",
    "--caddy-admin-token",
    sandbox.token,
  ];
  const { stderr } = await sandbox.cli(
    "sync",
    "-n",
    "team-a",
    "--namespaces",
    "team-a",
    "--base-domain",
    "example.com",
    ...caddy,
  );
  assert.match(stderr, /installed settings cannot be read in namespace team-a/);
});

test("sync adds no mark, which under wider settings nobody would take back", async () => {
  await sandbox.namespace("theirs");
  await deployUnheard("theirs/app");
  assert.equal((await sandbox.cli("sync", "--namespaces", "theirs")).code, 0);
  assert.deepEqual([await marksOn(sandbox, "theirs/app"), await marksOn(sandbox, "vscode")], [{}, { [HOME]: "True" }]);
  await sandbox.cli("cleanup", "--namespaces", "theirs");
});

test("a narrow sync does not make an empty Caddy Ready", async () => {
  await sandbox.caddy.reload();
  assert.match((await sandbox.cli("sync", "--namespaces", "team-a")).stderr, /is empty, and would turn Ready/);
  assert.equal((await visit("ready.caddy-router.invalid")).status, 404);
  await sandbox.cli("sync");
});

test("someone who may not read the installed settings is refused without POLICY_NAMESPACE, and keeps the rest with it", async () => {
  const resources = "deployments,deployments/status,replicasets,pods,services,namespaces,events,routepolicies";
  const KUBECONFIG = await limitedUser(sandbox, resources);
  const { data } = await sandbox.kube.get("ConfigMap", HOME, "caddy-router");
  const env = { ...data, KUBECONFIG, CADDY_ADMIN_TOKEN: sandbox.token, NAMESPACES: "team-a", POLICY_NAMESPACE: "" };
  await deployUnheard("team-a/later");

  assert.match((await cli(["sync"], env)).stderr, /installed settings cannot be read.*POLICY_NAMESPACE/);
  assert.match((await cli(["sync", "--policy-namespace", "default"], env)).stderr, /would lose its route, its guard/);
  assert.equal((await visit("later")).status, 404);
  assert.equal((await cli(["sync", "--policy-namespace", "platform"], env)).code, 0);
  await expectGuarded("later", "team-a/later");
  assert.match((await cli(["cleanup", "--no-sleep"], env)).stderr, /could no longer be woken/);
  // As in the function's own Pod.
  const { SETTINGS_DIR } = sandbox.activator.environment;
  assert.equal((await cli(["sync"], { KUBECONFIG, SETTINGS_DIR })).stdout, "Nothing to change.\n");
});

test("cleanup by label leaves the routes of a namespace that it cannot read", async () => {
  await sandbox.kubectl(["delete", "clusterrolebinding", "dev"]);
  await sandbox.kubectl([
    "-n",
    HOME,
    "create",
    "rolebinding",
    "dev",
    "--clusterrole=cluster-admin",
    "--serviceaccount=default:default",
  ]);
  const { stderr } = await cli(["cleanup", "--label-selector", "tier=web"], {
    KUBECONFIG: join(sandbox.folder, "dev"),
  });
  assert.match(stderr, /namespaces\/default\/deployments: 403/);
});

test("cleanup for one namespace removes the routes and the annotations of that one", async () => {
  assert.equal((await sandbox.cli("cleanup", "--namespaces", "team-a")).code, 0);
  assert.deepEqual(
    [(await visit("web")).status, (await visit("web", { path: "/api" })).status, await statusOf("team-a/web")],
    [404, 404, {}],
  );
});
