import assert from "node:assert/strict";
import { test } from "node:test";
import { policy } from "../sandbox/objects.ts";
import { range, until } from "../sandbox/waiting.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";
import { applyPolicy, as, deployLogin, SIGN_IN } from "../support/login.ts";

const { visit, answers, serves, hasStatus, warnings, routed, synced, sandbox } = useSandbox((sandbox) =>
  sandbox.install({
    namespaces: ["default", "team-a"],
    flags: ["--policy-namespace", "platform", "--allowed-domains", "team-a=example.org"],
    others: ["platform"],
  }),
);

const basicFor = (name: string) => ({ basic: { users: [{ name, bcrypt: SECRET_HASH }] } });
const conditionsOf = async (namespace: string, name: string) =>
  (await sandbox.kube.get("RoutePolicy", namespace, name)).status.conditions;

test("a policy takes effect when created and when edited, and ends when deleted", async () => {
  await routed("basic");
  await applyPolicy(sandbox, "default", "basic", { auth: basicFor("dev") });
  assert.equal((await visit("basic")).status, 401);
  await sandbox.kube.patch("RoutePolicy", "default", "basic", { spec: { auth: basicFor("ops") } });
  await until(async () => (await conditionsOf("default", "basic"))[0].observedGeneration === 2);
  await synced();
  assert.equal((await visit("basic", { headers: basic("dev") })).status, 401);
  await serves("basic", "basic", { headers: basic("ops") });
  await sandbox.kube.delete("RoutePolicy", "default", "basic");
  await serves("basic");
});

test("status names the policy behind each field, and a policy has a condition for as long as it loses", async () => {
  await routed("levels", { annotations: { ports: "3000" } });
  const marks = (level: string) => ({ requestHeaders: { set: { "X-Level": level } } });
  await applyPolicy(sandbox, "platform", "cluster", {
    ...marks("cluster"),
    responseHeaders: { set: { "X-Wide": "yes" } },
  });
  await applyPolicy(sandbox, "default", "port", {
    targetRefs: [{ name: "levels", sectionName: 3000 }],
    ...marks("port"),
  });
  const { stdout } = await sandbox.cli("status", "levels-3000.example.com");
  assert.match(stdout, /requestHeaders: .*"port".* from default\/port \(port level\)/);
  assert.match(stdout, /responseHeaders: .*X-Wide.* from platform\/cluster \(cluster level\)/);

  const loss = async () => (await conditionsOf("platform", "cluster")).find(({ type }) => type === "Overridden");
  await until(async () => assert.match((await loss()).message, /requestHeaders comes from RoutePolicy default\/port/));
  await sandbox.kube.patch("RoutePolicy", "platform", "cluster", { spec: { enforce: true } });
  await until(async () => (await loss()) === undefined);
});

test("the API server refuses a blank denied name, an unknown separator and too short a recheck", async () => {
  for (const [forward, why] of [
    [{ ownership: { deny: [" "] } }, /deny\[0\]/],
    [{ ownership: { groupsSeparator: "pipe" } }, /groupsSeparator/],
    [{ recheck: "4s" }, /of 5s or more/],
  ] as const) {
    await assert.rejects(sandbox.kube.create(policy("wrong", { auth: { forward: { ...SIGN_IN, ...forward } } })), why);
  }
});

test("under a policy that already exists, no request reaches a new Pod without auth", async () => {
  const seen = [];
  sandbox.kubelet.on("request", (request) => seen.push(request));
  await deployLogin(sandbox, "team-a");
  await applyPolicy(sandbox, "team-a", "login", { auth: { forward: SIGN_IN } });
  const names = range(5).map((index) => `user-${index}`);
  await Promise.all(
    names.map(async (name) => {
      const first = until(
        async () => {
          const { status } = await visit(name);
          return status !== 404 && status;
        },
        { everyMs: 1 },
      );
      await sandbox.deploy(`team-a/${name}`);
      assert.equal(await first, 401);
    }),
  );
  assert.deepEqual(
    seen.filter(({ deployment }) => deployment.startsWith("team-a/user-")),
    [],
  );
  await serves("user-1", "team-a/user-1", as("dev"));
  assert.match((await sandbox.cli("status", "user-1")).stdout, /Who: +anyone whom the auth service admits/);
});

test("a private host on a domain that the login cookie does not cover gets a warning with the cause", async () => {
  await sandbox.annotate("team-a/user-1", { hosts: "ide.example.org" });
  await hasStatus("team-a/user-1", { url: "user-1.example.com", reason: "OutsideLoginDomain" });
  const cause = /login cookie of login.example.com does not cover ide.example.org/;
  await until(async () => (await warnings("team-a/user-1")).some(({ message }) => cause.test(message)));
  assert.match((await sandbox.cli("status", "ide.example.org")).stdout, cause);
});

test("forward auth in POLICY_NAMESPACE guards every namespace, and closes them when its Service goes", async () => {
  await deployLogin(sandbox, "platform");
  await applyPolicy(sandbox, "platform", "everyone", { auth: { forward: SIGN_IN } });
  await serves("levels", "levels", as("dev"));
  assert.equal((await visit("levels")).status, 401);
  await sandbox.kube.delete("Service", "platform", "login");
  await answers("levels", 503, as("dev"));
});
