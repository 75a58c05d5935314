import assert from "node:assert/strict";
import { test } from "node:test";
import { policy, service } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";
import { applyPolicy, as, deployLogin, requireOwners, SIGN_IN } from "../support/login.ts";

const { sandbox, synced, visit, serves, answers, routed, hasStatus } = useSandbox((sandbox) =>
  sandbox.install({
    namespaces: ["default", "team-a", "team-b", "platform"],
    flags: ["--policy-namespace", "platform", "--host-label", "host"],
  }),
);

const OPEN = { auth: { none: {} } };
const signInAt = (name: string) => ({
  forward: { ...SIGN_IN, signInURL: `https://${name}.Example.com:443/oauth2/start` },
});
const signInPage = (host: string, headers = {}) => answers(host, 200, { path: "/oauth2/start", headers });
const conditionOf = async (namespace: string, name: string, type: string) =>
  (await sandbox.kube.get("RoutePolicy", namespace, name)).status.conditions.find((one) => one.type === type);
const overridden = (namespace: string, name: string, message: RegExp) =>
  until(async () => assert.match((await conditionOf(namespace, name, "Overridden")).message, message));

test("an enforced policy leaves its own login host open, which gets its cookie whatever the Deployment is named", async () => {
  await deployLogin(sandbox, "team-a", "door", {
    ports: { auth: 8089, metrics: 9090 },
    annotations: { ports: "9090" },
  });
  await routed("team-a/shell");
  await applyPolicy(sandbox, "team-a", "login", { enforce: true, auth: signInAt("door") });
  assert.match((await signInPage("door", { cookie: "_oauth2_proxy_csrf=1" })).text, /You sent _oauth2_proxy_csrf=1/);
  await answers("shell", 401);
  await answers("door-9090", 401);
});

test("signInURL opens no host that is not the auth Service's own port", async () => {
  await routed("team-b/sidecar", { ports: { ide: 8089, auth: 4180 } });
  await sandbox.kube.create(service("login", { selector: { app: "sidecar" }, ports: [{ port: 4180 }] }, "team-b"));
  await applyPolicy(sandbox, "team-b", "login", { auth: signInAt("sidecar") });
  assert.match((await sandbox.cli("status", "sidecar")).stdout, /Who: +anyone whom the auth service admits/);
  await sandbox.kube.delete("RoutePolicy", "team-b", "login");

  await sandbox.kube.patch("RoutePolicy", "team-a", "login", { spec: { auth: signInAt("shell") } });
  await synced();
  await answers("door", 401);
  await answers("shell", 401);
  await sandbox.kube.patch("RoutePolicy", "team-a", "login", { spec: { auth: signInAt("door") } });
  await signInPage("door");
});

test("in POLICY_NAMESPACE the login Deployment takes its host from an older tenant's, and keeps it while stopped", async () => {
  await routed("login");
  await sandbox.annotate("login", { owner: "eve" });
  await requireOwners(sandbox);
  await signInPage("login");
  await hasStatus("platform/login", { url: "login.example.com" });
  await hasStatus("login", { reason: "HostConflict" });
  await sandbox.scale("platform/login", 0);
  await answers("login", 404);
  await hasStatus("login", { reason: "HostConflict" });
  await sandbox.scale("platform/login", 1);
  await signInPage("login");
});

test("a tenant's look-alike of the login Deployment is guarded like any other, also at the login host", async () => {
  await sandbox.kube.patch("Deployment", "platform", "login", { metadata: { labels: { host: "moved" } } });
  await hasStatus("login", { url: "login.example.com" });
  await answers("login", 401, { path: "/oauth2/start" });
  await sandbox.kube.patch("Deployment", "platform", "login", { metadata: { labels: { host: null } } });
  await signInPage("login");
});

test("a tenant's own login host does not get out of the wider policy", async () => {
  await hasStatus("team-a/door", { reason: "NoOwner" });
  await sandbox.annotate("team-a/door", { owner: "dev" });
  await answers("door", 401, { path: "/oauth2/start" });
  await overridden("team-a", "login", /auth comes from RoutePolicy platform\/owners/);
});

test("without a namespace, a newer policy for one Deployment loses to the older one, and says so", async () => {
  for (const namespace of ["team-a", "team-b"]) {
    await sandbox.deploy(`${namespace}/docs`, {
      labels: { host: `docs-${namespace}` },
      ports: { main: 8089, web: 3000 },
      annotations: { owner: "dev", ports: "3000" },
    });
    await serves(`docs-${namespace}`, `${namespace}/docs`, as("dev"));
  }
  await applyPolicy(sandbox, "platform", "public-docs", { targetRefs: [{ name: "docs" }], ...OPEN });
  await overridden("platform", "public-docs", /auth comes from RoutePolicy platform\/owners/);
  assert.doesNotMatch((await conditionOf("platform", "public-docs", "Accepted")).message, /applies to its targets/);
  assert.equal(await conditionOf("platform", "owners", "Overridden"), undefined);
  assert.equal((await visit("docs-team-a")).status, 401);
});

test("with a namespace, it makes one exception to the enforced policy, which a tenant still cannot change", async () => {
  const targetRefs = [{ namespace: "team-a", name: "docs" }];
  await sandbox.kube.patch("RoutePolicy", "platform", "public-docs", { spec: { targetRefs } });
  await serves("docs-team-a", "team-a/docs");
  assert.equal((await visit("docs-team-b")).status, 401);
  await overridden("platform", "owners", /auth comes from RoutePolicy platform\/public-docs/);
  await until(async () => (await conditionOf("platform", "public-docs", "Overridden")) === undefined);

  const auth = { basic: { users: [{ name: "ops", bcrypt: SECRET_HASH }] } };
  await applyPolicy(sandbox, "platform", "web", { targetRefs: [{ ...targetRefs[0], sectionName: "web" }], auth });
  await applyPolicy(sandbox, "team-a", "mine", { targetRefs: [{ name: "docs", sectionName: "web" }], ...OPEN });
  await answers("docs-team-a-3000", 401);
  await serves("docs-team-a-3000", "team-a/docs", { headers: basic("ops") });
  await serves("docs-team-a", "team-a/docs");
});

test("an exception that cannot be applied closes its own target, and not the login host of that name", async () => {
  await sandbox.kube.create(
    policy(
      "typo",
      { targetRefs: [{ namespace: "default", name: "login" }], auth: { forward: { service: "none", port: 80 } } },
      "platform",
    ),
  );
  await until(async () => (await conditionOf("platform", "typo", "Accepted")).status === "False");
  assert.equal((await visit("login", { path: "/oauth2/start" })).status, 200);
});

test("outside POLICY_NAMESPACE a ref with a namespace is refused, and does nothing to that namespace", async () => {
  await sandbox.kube.create(
    policy("reach", { targetRefs: [{ namespace: "team-b", name: "docs" }], ...OPEN }, "team-a"),
  );
  await until(async () =>
    assert.match((await conditionOf("team-a", "reach", "Accepted")).message, /only a policy in POLICY_NAMESPACE/),
  );
  assert.equal((await visit("docs-team-b")).status, 401);
  await serves("docs-team-b", "team-b/docs", as("dev"));
});

test("the way back from sign-in has the scheme that a trusted balancer saw, and nobody else's", async () => {
  const wayBack = async (localAddress: string) => {
    const headers = { accept: "text/html", "x-forwarded-proto": "https" };
    return new URL((await answers("docs-team-b", 302, { localAddress, headers })).headers.location).searchParams.get(
      "rd",
    );
  };
  const [balancer, visitor] = [8, 9].map((last) => `${sandbox.block.prefix}.0.${last}`);
  await sandbox.caddy.admin("PUT", "/config/apps/http/servers/public/trusted_proxies", {
    source: "static",
    ranges: [balancer],
  });
  assert.equal(await wayBack(balancer), "https://docs-team-b.example.com/");
  assert.equal(await wayBack(visitor), "http://docs-team-b.example.com/");
});
