import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { HOME } from "../sandbox/sandbox.ts";
import { cli, limitedUser } from "../support/cli.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";
import { adminPortOf } from "../support/host-table.ts";
import { marksOn } from "../support/installations.ts";
import { applyPolicy } from "../support/login.ts";

const { sandbox, visit, hasStatus, statusOf } = useSandbox(async (sandbox) => {
  const flags = ["--policy-namespace", "platform", "--allowed-domains", "default=example.net", "--sleep"];
  await sandbox.install({ namespaces: ["default", "team-a"], others: ["platform"], flags });
  const auth = { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } };
  await applyPolicy(sandbox, "platform", "login", { auth });
  for (const key of ["vscode", "team-a/web"]) {
    await sandbox.deploy(key);
    await hasStatus(key, { url: `${key.split("/").at(-1)}.example.com` });
  }
  await sandbox.quiet();
  sandbox.relay.drop = () => true;
  await sandbox.activator.stop();
  await sandbox.deploy("waiting");
});

afterEach(async () => {
  assert.equal((await visit("vscode")).status, 401);
  assert.equal((await visit("vscode", { headers: basic("dev") })).headers["x-deployment"], "default/vscode");
  assert.equal((await statusOf("vscode")).url, "vscode.example.com");
});

for (const [flags, named] of [
  [["--namespaces", "team-a"], "NAMESPACES"],
  [["--label-selector", "tier=web"], "LABEL_SELECTOR"],
  [["--base-domain", "example.org"], "BASE_DOMAIN"],
  [["--host-template", "{name}-{namespace}.{domain}"], "HOST_TEMPLATE"],
  [["--policy-namespace", "team-a"], "POLICY_NAMESPACE"],
  [["--allowed-domains", "team-a=a.example.org", "--no-sleep"], "ALLOWED_DOMAINS and SLEEP"],
] as const) {
  test(`sync ${flags.join(" ")} is refused, and names ${named}`, async () => {
    const { code, stderr } = await sandbox.cli("sync", ...flags);
    assert.deepEqual([code, /differs in (.*) from the installation/.exec(stderr)?.[1]], [1, named]);
  });
}

test("a wrong -n does not pass for a cluster without an installation", async () => {
  const { data } = await sandbox.kube.get("ConfigMap", HOME, "caddy-router");
  const caddy = {
    CADDY_POD_SELECTOR: "",
    CADDY_ADMIN_URL: adminPortOf(sandbox.caddy),
    CADDY_ADMIN_TOKEN: sandbox.token,
  };
  const { stderr } = await cli(["sync", "-n", "team-a"], { ...data, ...caddy, KUBECONFIG: sandbox.plane.kubeconfig });
  assert.match(stderr, /installed settings cannot be read in namespace team-a/);
});

test("status for one namespace takes no other's route for an orphan", async () => {
  const { stdout, code } = await sandbox.cli("status", "--namespaces", "team-a");
  assert.deepEqual([code, stdout.trim().split("\n").at(-1)], [0, "1 workload: 1 Routed"]);
});

test("sync may spell the installed settings otherwise, adds no mark, and does not pass for the function's resync", async () => {
  await sandbox.kube.patch("Lease", HOME, "caddy-router", { spec: { renewTime: "2020-01-01T00:00:00.000000Z" } });
  await sandbox.kubectl(["rollout", "status", "deployment/waiting"]);
  const { stdout } = await sandbox.cli("sync", "--namespaces", "Team-A, default", "--base-domain", "Example.com.");
  assert.match(stdout, /create .*waiting.example.com/);
  assert.deepEqual([await marksOn(sandbox, "waiting"), await marksOn(sandbox, "vscode")], [{}, { [HOME]: "True" }]);
  assert.match((await sandbox.cli("doctor")).stdout, /^resync +fail +.*2020-01-01/m);
});

test("whoever may not read the installed settings is refused, unless they come as files, as in the function's Pod", async () => {
  const resources = "deployments,deployments/status,replicasets,pods,services,namespaces,events,routepolicies";
  const KUBECONFIG = await limitedUser(sandbox, resources);
  const { data } = await sandbox.kube.get("ConfigMap", HOME, "caddy-router");
  const { stderr } = await cli(["sync"], { ...data, KUBECONFIG, CADDY_ADMIN_TOKEN: sandbox.token });
  assert.match(stderr, /installed settings cannot be read in namespace caddy-system/);
  const { SETTINGS_DIR } = sandbox.activator.environment;
  assert.equal((await cli(["sync"], { KUBECONFIG, SETTINGS_DIR })).stdout, "Nothing to change.\n");
});

test("cleanup for one namespace needs --keep-route, and then removes the annotations of that one", async () => {
  assert.match((await sandbox.cli("cleanup", "--namespaces", "team-a")).stderr, /in NAMESPACES from.*--keep-route/);
  assert.equal((await statusOf("team-a/web")).url, "web.example.com");
  assert.equal((await sandbox.cli("cleanup", "--namespaces", "team-a", "--keep-route")).code, 0);
  assert.deepEqual(await statusOf("team-a/web"), {});
});
