import assert from "node:assert/strict";
import { test } from "node:test";
import { policy, service } from "../sandbox/objects.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";

const { sandbox, visit, serves, answers } = useSandbox(async (sandbox) => {
  await sandbox.install({ namespaces: ["default", "platform"], flags: ["--policy-namespace", "platform"] });
  // It is older than the policy for everyone, and its Service does not exist yet.
  const forward = { service: "second", port: 8089, stripCookies: ["_oauth2_proxy*", "second"] };
  const targetRefs = [{ namespace: "default", name: "special" }];
  await sandbox.kube.create(policy("exception", { targetRefs, auth: { forward, ignoreOwner: true } }, "platform"));
  await requireOwners(sandbox, {}, { enforce: false });
  for (const key of ["special", "plain", "platform/second"])
    await sandbox.deploy(key, { annotations: { owner: "dev" } });
});

const VISITOR = { cookie: `${as("dev").headers.cookie}; second=1; theme=dark` };

async function cookieAt(host: string, key = host) {
  const { text } = await serves(host, key, { path: "/echo", headers: VISITOR });
  return JSON.parse(text).headers.cookie;
}

async function assertLoginKeepsItsCookie() {
  await sandbox.quiet();
  const { text } = await visit("login", { path: "/oauth2/start", headers: { cookie: "_oauth2_proxy_csrf=1" } });
  assert.match(text, /You sent _oauth2_proxy_csrf=1/);
}

test("a policy for one Deployment with a missing auth Service closes only that Deployment", async () => {
  await answers("special", 503);
  assert.equal(await cookieAt("plain"), "theme=dark");
  await assertLoginKeepsItsCookie();
  assert.equal(await cookieAt("second", "platform/second"), "second=1; theme=dark");
});

test("once that Service exists, sign-in still works, and only the login host gets the login cookie", async () => {
  await sandbox.kube.create(service("second", {}, "platform"));
  assert.equal(await cookieAt("special"), "theme=dark");
  await assertLoginKeepsItsCookie();
  assert.equal(await cookieAt("plain"), "theme=dark");
  assert.equal(await cookieAt("second", "platform/second"), "second=1; theme=dark");
});

test("a tenant who names the login cookie for an auth Service of their own does not get it", async () => {
  await sandbox.kube.create(service("plain"));
  await applyPolicy(sandbox, "default", "mine", {
    auth: { forward: { service: "plain", port: 8089 }, ignoreOwner: true },
  });
  await sandbox.quiet();
  const seen = [];
  sandbox.kubelet.on("request", ({ headers }) => seen.push(headers.cookie));
  await visit("plain", { headers: VISITOR });
  assert.deepEqual(seen, ["theme=dark", "theme=dark"]);
});
