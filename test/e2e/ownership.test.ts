import assert from "node:assert/strict";
import { test } from "node:test";
import { INLINE } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { as } from "../support/login.ts";
import { OWNER, QA, STRANGER, usePrivateWorkspace } from "../support/private-workspace.ts";

const { annotate, visit, statusAt, openSocket, gets, setForward, hasStatus, warnedOf, unheard, synced, sandbox } =
  usePrivateWorkspace();

test("the owner gets in and anyone else is refused, while the function is at zero", async () => {
  await unheard(async () => {
    await gets(OWNER, 200, 200, 200);
    await gets(STRANGER, 403, 403, 403);
    await gets({}, 401, 401, 401);
    await assert.rejects(openSocket("ide", STRANGER.headers), /403/);
    assert.equal(sandbox.activator.process.running(), false);
  });
});

test("a share opens a port without a reload of the proxy, and status says who may enter", async () => {
  const { loads } = sandbox.caddy;
  await annotate({ owner: "group:team-a", share: "3000=group:ops, web=QA@example.com, 8000=signed-in" });
  await gets(QA, 403, 200, 200);
  const { stdout } = await sandbox.cli("status", "ide");
  assert.deepEqual(
    [...stdout.matchAll(/Who: +(.*)/g)].map(([, who]) => who),
    ["group:team-a (owner)", "group:team-a (owner), qa@example.com, group:ops", "anyone who is signed in"],
  );
  await annotate({ owner: "dev@example.com" });
  await gets(OWNER, 200, 200, 200);
  if (!INLINE) assert.equal(sandbox.caddy.loads, loads);
});

test("names with any marks are read back from Caddy as they were written", async () => {
  const name = `"{http.vars.x} \\{ .*+?|^$()[] ""'=:@, ÉЖς𐐀\u212aſß名😀"`;
  await annotate({ share: `user:${name}, group:${name}` });
  await hasStatus("ide", { url: "ide.example.com" });
  assert.equal((await sandbox.cli("sync", "--dry-run")).stdout, "Nothing to change.\n");
});

test("a share that cannot be read gets a reason and an Event, and doctor lists it", async () => {
  await annotate({ share: "group:cn=web,ou=teams,dc=example,dc=org" });
  await hasStatus("ide", { url: "ide.example.com", reason: "InvalidPort" });
  await warnedOf("ide", /port "ou" has no host.*quote that name/);
  assert.match((await sandbox.cli("doctor")).stdout, /shares +warn .*\n +default\/ide: .*port "ou" has no host/);
});

test("the docs' line denies a user and a group, and status names them", async () => {
  await annotate({ share: "signed-in" });
  await runLines(sandbox, blockIn("docs/sign-in.md", '"deny"'));
  await synced();
  const visitors = [as("leaver@example.com"), as("x", "suspended"), QA];
  assert.deepEqual(await Promise.all(visitors.map((visitor) => statusAt("ide", visitor))), [403, 403, 200]);
  assert.match((await sandbox.cli("status", "ide")).stdout, /signed in, but never leaver@example.com, group:suspended/);
  await annotate({ share: "3000=group:cn=Team A" });
});

test("an owner that no policy checks closes every host, and a bare `ownership:` that reaches the API server does check", async () => {
  await setForward({ ownership: null });
  await hasStatus("ide", { reason: "OwnerNotChecked" });
  await warnedOf("ide", /no RoutePolicy checks/);
  await gets(STRANGER, 503, 503, 503);
  const { apiVersion, kind, spec } = await sandbox.kube.get("RoutePolicy", "platform", "owners");
  spec.auth.forward.ownership = null;
  const bare = JSON.stringify({ apiVersion, kind, metadata: { namespace: "platform", name: "owners" }, spec });
  await sandbox.kube.delete("RoutePolicy", "platform", "owners");
  await sandbox.kubectl(["apply", "--server-side", "-f", "-"], bare);
  await synced();
  await gets(STRANGER, 403, 403, 403);
});

test("while policies cannot be read, a new instance keeps the check, and still follows a change of owner", async () => {
  await annotate({ owner: "qa@example.com" });
  const name = "caddy-router:caddy-system";
  const { rules } = await sandbox.kube.get("Role", "platform", name);
  const without = rules.filter(({ resources }) => !resources.includes("routepolicies"));
  await unheard(() => sandbox.kube.patch("Role", "platform", name, { rules: without }));
  await annotate({ owner: "dev@example.com" });
  await gets(OWNER, 200, 200, 200);
  await gets(QA, 403, 403, 403);
  await gets(as("x", "cn=team a"), 403, 200, 403);
  assert.match((await visit("login", { path: "/oauth2/start" })).text, /Sign in here/);
  await sandbox.kube.patch("Role", "platform", name, { rules });
  await until(async () => (await sandbox.relay.ping()).at(-1) === 204);
});
