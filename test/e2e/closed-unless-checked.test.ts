import assert from "node:assert/strict";
import { test } from "node:test";
import { policy } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";
import { applyPolicy, SIGN_IN } from "../support/login.ts";
import { OWNER, STRANGER, usePrivateWorkspace } from "../support/private-workspace.ts";

const { sandbox, visit, serves, routed, hasStatus, unheard, synced, gets, annotate } = usePrivateWorkspace();

const CHECKS_OWNERS = { auth: { forward: { ...SIGN_IN, ownership: {} } } };
const isReported = async () =>
  (await sandbox.kube.get("Deployment", "default", "ide")).status.conditions.some(
    ({ type }) => type === "gitspace.caddy/OwnerNotChecked",
  );

test("without its policy a workspace is closed on every port and path, and doctor fails until the policy is back", async () => {
  await sandbox.kube.delete("RoutePolicy", "platform", "owners");
  await annotate({ "paths-from": "web" });
  await routed("web", { annotations: { paths: "/ide=ide" } });
  for (const visitor of [{}, STRANGER, OWNER]) {
    await gets(visitor, 503, 503, 503);
    assert.match((await visit("web", { path: "/ide", ...visitor })).text, /closed, since nothing checks who may enter/);
  }
  await hasStatus("ide", { reason: "OwnerNotChecked" });
  assert(await isReported());
  const doctor = await sandbox.cli("doctor");
  assert.equal(doctor.code, 1);
  assert.match(doctor.stdout, /owners +fail .*\n +ide.example.com \(default\/ide\)\n +ide-3000.example.com/);
  assert.match((await sandbox.cli("status", "ide")).stdout, /policy +fail +OwnerNotChecked/);

  await sandbox.remove("web");
  await applyPolicy(sandbox, "platform", "owners", CHECKS_OWNERS);
  await serves("ide", "ide", OWNER);
  await until(async () => !(await isReported()));
  assert.equal((await sandbox.cli("doctor")).code, 0);
});

test("sync closes it too, with the function at zero", () =>
  unheard(async () => {
    await sandbox.kube.delete("RoutePolicy", "platform", "owners");
    assert.equal((await sandbox.cli("sync")).code, 0);
    await gets({}, 503, 503, 503);
  }));

test("ignoreOwner lifts the check, and kubectl refuses it beside ownership or by itself", async () => {
  await applyPolicy(sandbox, "platform", "owners", { auth: { forward: SIGN_IN, ignoreOwner: true } });
  await synced();
  await gets(STRANGER, 200, 200, 200);
  await gets({}, 401, 401, 401);
  const create = (auth: object) => sandbox.kube.create(policy("wrong", { auth: { ...auth, ignoreOwner: true } }));
  await assert.rejects(create(CHECKS_OWNERS.auth), /cannot have both/);
  await assert.rejects(create({}), /exactly one of/);
  await sandbox.kube.delete("RoutePolicy", "platform", "owners");
});

test("while policies cannot be read, a public host that gains an owner closes", async () => {
  await routed("public");
  const kubernetes = await interceptKubernetes(sandbox);
  kubernetes.fault = ({ path }) => (path.includes("/routepolicies") ? { status: 500 } : undefined);
  await sandbox.annotate("public", { owner: "dev" });
  await until(async () => (await visit("public")).text.includes("nothing checks who may enter"));
  kubernetes.heal();
});
