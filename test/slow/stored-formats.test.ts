import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { basic, useSandbox } from "../support/expect.ts";
import { faultProxy } from "../support/fault-proxy.ts";
import { adminPortOf } from "../support/host-table.ts";
import { as } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";
import { type Format, loadCaddyConfig, restore, storedBy } from "../support/stored.ts";

const DEV = as("dev@example.com");

/** The function first sees the stored objects after `beforeUpgrade`, which gets what doctor said of them. */
function useStored(format: Format, beforeUpgrade = async (_doctor: string) => {}) {
  const used = useSandbox();
  const { sandbox, unheard, visit, serves, answers, hasStatus } = used;

  test("its policies are accepted, its Lease is read, and nothing that a user wrote is changed", async () => {
    for (const namespace of ["platform", "preview"]) await sandbox.namespace(namespace);
    await sandbox.apply(["--namespaces", "default,platform,preview", "--policy-namespace", "platform", "--sleep"]);
    await unheard(async () => {
      const { command } = sandbox.activator;
      // Otherwise doctor would start the function.
      sandbox.activator.command = { ...command, args: ["-e", "process.exit(1)"] };
      await restore(sandbox, format);
      await sandbox.pod("platform/login");
      const { stdout } = await sandbox.cli("doctor");
      assert.match(stdout, /The last successful full resync was at 2027-01-01/);
      assert.match(stdout, /policies +ok +Every RoutePolicy is accepted/);
      await beforeUpgrade(stdout);
      sandbox.activator.command = command;
    });
    await sandbox.activator.send({ method: "GET", path: "/fill" });
    await hasStatus("web", { url: "web.example.com" });
    for (const { kind, metadata, spec } of storedBy(format).filter(({ kind }) => kind === "RoutePolicy")) {
      await until(async () => {
        const now = await sandbox.kube.get(kind, metadata.namespace, metadata.name);
        const { status, observedGeneration } = now.status.conditions[0];
        assert.deepEqual([now.spec, status, observedGeneration], [spec, "True", now.metadata.generation]);
      });
    }
  });

  test("its annotations and policies do what they did", async () => {
    assert.equal((await serves("web")).headers["x-port"], "8080");
    assert.equal((await serves("web-3000", "web")).headers["x-team"], "a");
    await answers("locked", 401);
    await serves("locked", "locked", { headers: basic("dev") });
    assert.equal((await visit("ide")).status, 401);
  });
  return used;
}

function wakesSleepers({ sandbox, visit }: ReturnType<typeof useStored>) {
  const { replicasOf } = sleepChecks(sandbox);
  const replicas = () => Promise.all(["ide", "trio", "applied", "stopped"].map(replicasOf));
  test("its sleepers sleep on until their owner asks, and wake to the replicas that they had", async () => {
    assert.equal((await visit("ide", as("eve@example.com"))).status, 403);
    assert.deepEqual(await replicas(), [0, 0, 0, 0]);
    for (const [name, visitor] of Object.entries({
      ide: as("qa@example.com"),
      trio: as("trio@example.com"),
      applied: DEV,
    }))
      assert.equal((await visit(name, visitor)).headers["x-deployment"], `default/${name}`);
    assert.equal((await visit("stopped", DEV)).status, 404);
    assert.deepEqual(await replicas(), [1, 3, 1, 0]);
  });
}

describe("what e68d344 stored", () => void useStored("e68d344"));

describe("what 1a7dc8d stored", needsActivityRecords, () => wakesSleepers(useStored("1a7dc8d")));

describe("what d21ecca stored", needsActivityRecords, () => {
  let doctor: string;
  const beforeEachWrite = [];
  const used = useStored("d21ecca", async (text) => {
    doctor = text;
    await loadCaddyConfig(sandbox, "d21ecca");
    const admin = await faultProxy(sandbox, adminPortOf(sandbox.caddy));
    admin.fault = async ({ method, path }) => {
      if (method === "PATCH") beforeEachWrite.push([path.startsWith("/table") ? "table" : "proxy", await statuses()]);
      return undefined;
    };
    sandbox.activator.env.CADDY_ADMIN_URL = admin.url;
  });
  const { sandbox, visit, serves } = used;
  const statuses = async () =>
    (await Promise.all([visit("web"), visit("ide"), visit("ide", as("eve@example.com"))])).map(({ status }) => status);

  test("its Caddy config serves until the table is written, answers 503 until the proxy is, and opens nothing", async () => {
    const expected = [
      ["table", [200, 401, 403]],
      ["proxy", [503, 503, 503]],
    ];
    assert.deepEqual([beforeEachWrite.slice(0, 2), await statuses()], [expected, [200, 401, 403]]);
    assert(beforeEachWrite.slice(2).every(([, seen]) => seen.join() === "200,401,403"));
  });
  wakesSleepers(used);

  test("before the upgrade, doctor lists the hosts that close, the shares that are void, and what stops sleeping", () => {
    assert.match(doctor, /owners +fail .*\n +unchecked.example.com \(default\/unchecked\)\nshares/);
    assert.match(doctor, /shares +warn .*\n +default\/ambiguous: .*write 3000=guest@example.com.*\n\S/);
    assert.match(doctor, /sleep-together +warn .*\n +default\/orders .*\n +default\/shop .*\n\S/);
  });

  test("after it they are so", async () => {
    assert.equal((await visit("unchecked", as("ann@example.com"))).status, 503);
    assert.equal((await visit("ambiguous", as("guest@example.com"))).status, 403);
    for (const name of ["shop", "orders"]) await sleepChecks(sandbox).hasReplicas(name, 1);
  });

  test("its group wakes as one through a path, and deny still holds", async () => {
    assert.equal((await visit("site", as("sam", "team-a,suspended"))).status, 403);
    await serves("site", "preview/api", { path: "/api", ...as("sam", "team-a") });
    for (const name of ["site", "db"]) await sleepChecks(sandbox).hasReplicas(`preview/${name}`, 1);
    assert.match((await sandbox.cli("status", "site")).stdout, /Hours: +\w+ 03:00-03:01 \(Europe\/Berlin\)/);
  });
});
