import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { SECRET_HASH, useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";

const flags = ["--namespace-selector", " workspaces = yes ", "--policy-namespace", "platform"];
const { sandbox, visit, serves, answers, routed, statusOf } = useSandbox((sandbox) =>
  sandbox.install({ namespaces: ["*"], others: ["platform", "jane"], flags }),
);

async function labelWhileAsleep(namespace: string, workspaces: string | null) {
  await sandbox.quiet();
  await sandbox.activator.scaleToZero();
  await sandbox.kube.patch("Namespace", undefined, namespace, { metadata: { labels: { workspaces } } });
}

test("a namespace outside the selector is not routed, and does not wake the function", async () => {
  await sandbox.quiet();
  await sandbox.activator.scaleToZero();
  const { starts } = sandbox.activator;
  await sandbox.deploy("jane/ide");
  await sandbox.pod("jane/ide");
  await sandbox.quiet();
  assert.equal(sandbox.activator.starts, starts);
  await sandbox.relay.ping();
  assert.deepEqual([(await visit("ide")).status, await statusOf("jane/ide")], [404, {}]);
  assert.match((await sandbox.cli("status", "jane/ide")).stdout, /does not match NAMESPACE_SELECTOR/);
});

test("labelling a namespace routes what is in it, and a new one works, with no new manifests and no ping", async () => {
  await labelWhileAsleep("jane", "yes");
  await serves("ide", "jane/ide");
  await sandbox.kube.create({ kind: "Namespace", metadata: { name: "joe", labels: { workspaces: "yes" } } });
  await routed("joe/shell");
  assert.equal((await sandbox.cli("doctor")).code, 0);
});

test("POLICY_NAMESPACE need not match the selector", async () => {
  await sandbox.quiet();
  await sandbox.activator.scaleToZero();
  const auth = { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } };
  await applyPolicy(sandbox, "platform", "login", { auth });
  await answers("shell", 401);
});

test("a namespace that loses its label loses its routes and our annotations", async () => {
  await labelWhileAsleep("jane", null);
  await answers("ide", 404);
  await until(async () => assert.deepEqual(await statusOf("jane/ide"), {}));
});
