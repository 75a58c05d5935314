import assert from "node:assert/strict";
import { test } from "node:test";
import { call } from "../sandbox/http.ts";
import { INLINE } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";
import { needsActivityRecords, sleepChecks, whileRequesting } from "../support/sleep.ts";

const PATHS = " /api/ = API, api/v2/*=next,\n/hooks=api : hooks, /gone=missing";
const DEV = as("dev");

const { visit, hasStatus, warnings, sandbox } = useSandbox(async (sandbox) => {
  const flags = ["--policy-namespace", "platform", "--sleep", "--allowed-domains", "default=example.org"];
  await sandbox.install({ namespaces: ["default", "platform"], flags });
  await requireOwners(sandbox, { signInURL: undefined, ownership: { allowPublic: true } });
  await sandbox.deploy("api", {
    ports: { main: 8089, hooks: 8081 },
    annotations: { owner: "dev", ports: "8081", share: "qa, 8081=public", "paths-from": "other, Web" },
  });
  await sandbox.deploy("next", { annotations: { owner: "qa", "paths-from": "web" } });
  await sandbox.deploy("web", {
    annotations: { owner: "dev", paths: PATHS, hosts: "shop.example.org", ports: "8089" },
  });
  for (const name of ["api", "next"]) await hasStatus(name, { url: `${name}.example.com` });
  await hasStatus("web", { url: "web.example.com", reason: "PathTargetNotFound" });
});
const { fallsAsleep, putToSleep, replicasOf } = sleepChecks(sandbox);

/** The Deployment and the port that answered, or else the status. The path is sent as it is. */
async function reached(path: string, visitor: { headers?: object } = DEV, host = "web.example.com", method = "GET") {
  const send = () => call(sandbox.caddy.url, { path, method, headers: { host, ...visitor.headers } });
  const { status, headers } = await (INLINE ? until(send) : send());
  return status === 200 ? `${String(headers["x-deployment"]).replace("default/", "")}:${headers["x-port"]}` : status;
}

test("a path reaches its target, and status follows it", async () => {
  assert.deepEqual([await reached("/"), await reached("/api")], ["web:8089", "api:8089"]);
  await sandbox.quiet();
  assert.equal((await sandbox.cli("sync", "--dry-run")).stdout, "Nothing to change.\n");
  const followed = await sandbox.cli("status", "web.example.com/api/v2/orders");
  assert.equal(followed.code, 0);
  assert.match(
    followed.stdout,
    /api\/v2 -> next\n.*\n.*\n +Who: +qa \(owner\)\n[\s\S]*selected +ok +default\/next has the host web.example.com\/api\/v2\n/,
  );
  assert.deepEqual(followed.stdout.match(/auth: \w+/g), ["auth: forward"]);
  const broken = await sandbox.cli("status", "https://web.example.com/gone");
  assert.equal(broken.code, 1);
  assert.match(broken.stdout, /selected +fail +PathTargetNotFound: \/gone leads to missing/);
  assert.match((await sandbox.cli("status")).stdout, /web.example.com\/hooks -> api +127\S+:8081 +Routed +InSync/);
});

test("a target that no longer agrees gets an Event, and no proxy reloads", async () => {
  const { loads } = sandbox.caddy;
  await sandbox.annotate("web", { paths: "/api=api" });
  await sandbox.annotate("api", { "paths-from": "webs" });
  await hasStatus("web", { url: "web.example.com", reason: "PathNotAllowed" });
  await until(async () => (await warnings("web")).some(({ message }) => /does not name web/.test(message)));
  assert.deepEqual([await reached("/"), await reached("/api")], ["web:8089", 404]);
  if (!INLINE) assert.equal(sandbox.caddy.loads, loads);
});

test("a request is activity for its target, and wakes it", needsActivityRecords, async () => {
  await sandbox.deploy("front", { annotations: { owner: "dev", paths: "/api=back" } });
  await sandbox.deploy("back", { annotations: { owner: "dev", "paths-from": "front" } });
  await hasStatus("back", { url: "back.example.com" });
  await applyPolicy(sandbox, "default", "sleep", {
    targetRefs: [{ name: "front" }, { name: "back" }],
    sleep: { after: "5s" },
  });
  const { name } = await sandbox.pod("back");
  await whileRequesting(() => visit("front", { path: "/api", ...DEV }), putToSleep("front"));
  assert.equal((await sandbox.pod("back")).name, name);
  await putToSleep("back");
  await fallsAsleep("back");
  assert.deepEqual(
    [await reached("/api", DEV, "front.example.com", "POST"), await replicasOf("front")],
    ["back:8089", 0],
  );
});
