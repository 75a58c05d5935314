import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { describe, test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes, type Seen } from "../support/fault-proxy.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";

describe("a wake by a function that has just started", needsActivityRecords, () => {
  const KEYS = ["team-a/first", "team-b/second", "team-b/late"];
  const list = new EventEmitter();
  let kubernetes: Awaited<ReturnType<typeof interceptKubernetes>>;
  const listsCluster = ({ path }: Seen) => /v1\/(deployments|replicasets|pods)\?/.test(path);

  const { sandbox, visit, hasStatus, metric } = useSandbox(async (sandbox) => {
    const flags = ["--sleep", "--policy-namespace", "platform"];
    await sandbox.install({ namespaces: ["*"], others: ["team-a", "team-b", "platform"], flags });
    await requireOwners(sandbox);
    await applyPolicy(sandbox, "platform", "sleep", { sleep: { after: "5s" } });
    for (const key of KEYS) await sandbox.deploy(key, { annotations: { owner: "dev" } });
    await sleepChecks(sandbox).putToSleep(...KEYS);
    await sandbox.rollOut("team-b/late", { "sandbox/ready": "false" });
    await sandbox.quiet();
    kubernetes = await interceptKubernetes(sandbox);
    kubernetes.fault = (seen) => (listsCluster(seen) ? once(list, "goes on").then(() => undefined) : undefined);
  });
  const post = async (name: string) => (await visit(name, { ...as("dev"), method: "POST" })).headers["x-deployment"];

  test("requests in two namespaces are answered while the list of the cluster is stalled", async () => {
    assert.deepEqual(await Promise.all(["first", "second"].map(post)), ["team-a/first", "team-b/second"]);
    const lists = () => kubernetes.seen.filter((seen) => listsCluster(seen) && seen.path.includes("/deployments"));
    await until(() => lists().length > 0);
    // A list that had timed out would have been sent again.
    assert.equal(lists().length, 1);
  });

  test("a request that is held when the list arrives is served, and Caddy learns of the earlier wakes", async () => {
    const answer = post("late");
    const pod = await sandbox.pod("team-b/late");
    kubernetes.heal();
    list.emit("goes on");
    await hasStatus("team-a/first", { url: "first.example.com" });
    await until(async () => (await metric("held_requests")) === 1);
    await pod.setReady(true);
    assert.equal(await answer, "team-b/late");
  });
});
