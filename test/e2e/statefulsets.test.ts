import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { statefulSet } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";

const IDE = "statefulset/ide";
const ASKS = { annotations: { enabled: "true" } };

describe("StatefulSets", needsActivityRecords, () => {
  const { sandbox, visit, serves, answers, routed, hasStatus, statusOf, warnings, synced } = useSandbox((sandbox) =>
    sandbox.install({ flags: ["--sleep"] }),
  );
  const { putToSleep, replicasOf } = sleepChecks(sandbox);
  const stored = (name: string) => sandbox.kube.get("StatefulSet", "default", name);
  const helm = (object) =>
    sandbox.kubectl(["apply", "--server-side", "--field-manager=helm", "-f", "-"], JSON.stringify(object));

  test("without the flag none is routed, and status names the flag", async () => {
    await helm(statefulSet("ide", ASKS));
    await sandbox.deploy("statefulset/db");
    await sandbox.deploy("statefulset/web", ASKS);
    await sandbox.pod(IDE);
    await sandbox.deploy("front", { labels: { host: "web" } });
    await sandbox.apply(["--namespaces", "default", "--sleep", "--host-label", "host"]);
    await hasStatus("front", { url: "web.example.com" });
    await answers("ide", 404);
    assert.match((await sandbox.cli("status", "ide")).stderr, /only with STATEFULSETS/);
  });

  test("an upgrade with it publishes only what asks, takes no host, and writes nothing to the others", async () => {
    await sandbox.apply(["--namespaces", "default", "--sleep", "--host-label", "host", "--statefulsets"]);
    await serves("ide", IDE);
    assert.equal((await hasStatus(IDE, { url: "ide.example.com" })).id, "k8s-default-statefulset_ide");
    await hasStatus("statefulset/web", { reason: "HostConflict" });
    await until(async () => (await warnings("web"))[0].involvedObject.kind === "StatefulSet");
    await synced();
    await serves("web", "front");
    await answers("db", 404);
    assert.deepEqual((await stored("db")).metadata.annotations ?? {}, {});
    assert.match(
      (await sandbox.cli("status", "db")).stdout,
      /StatefulSet: +default\/db\n.*NotEnabled.*annotate statefulset\/db gitspace.caddy.enabled=true/s,
    );
    assert.equal((await sandbox.cli("status", "default/sts/ide")).code, 0);
    assert.match((await sandbox.cli("doctor")).stdout, /rbac +ok.*sources +ok/s);
  });

  test("its route follows its Pod, whose name stays the same", async () => {
    const { address } = await sandbox.pod(IDE);
    await sandbox.rollOut(IDE);
    await until(async () => (await sandbox.pod(IDE)).address !== address);
    await sandbox.quiet();
    await serves("ide", IDE);
  });

  test("it sleeps and wakes, and one that may not says why", async () => {
    const deleting = { persistentVolumeClaimRetentionPolicy: { whenScaled: "Delete" } };
    await sandbox.kube.create(statefulSet("scratch", ASKS, deleting));
    await serves("scratch", "statefulset/scratch");
    await routed("statefulset/notes", ASKS);
    await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s" } });
    await putToSleep(IDE, "statefulset/notes");
    await hasStatus(IDE, { url: "ide.example.com", reason: "Sleeping" });
    await hasStatus("statefulset/scratch", { url: "scratch.example.com", reason: "CannotSleep" });
    assert.match((await warnings("scratch"))[0].message, /scaling it down deletes its volumes/);
    assert.deepEqual([await replicasOf("statefulset/scratch"), await replicasOf("statefulset/db")], [1, 1]);
    await sandbox.activator.scaleToZero();
    assert.equal((await visit("ide", { method: "POST" })).headers["x-deployment"], "default/ide");
  });

  test("a chart's upgrade meets no conflict while it sleeps, and a rollback leaves it asleep", async () => {
    await putToSleep(IDE);
    await sandbox.kubectl(["rollout", "undo", "statefulset/ide"]);
    await sandbox.quiet();
    await hasStatus(IDE, { url: "ide.example.com", reason: "Sleeping" });
    await helm(statefulSet("ide", ASKS));
    await hasStatus(IDE, { url: "ide.example.com" });
  });

  test("a sleeper that is restored from a backup is woken", async () => {
    const { kind, metadata, spec } = await stored("notes");
    await sandbox.remove("statefulset/notes");
    await sandbox.kube.create({
      kind,
      spec,
      metadata: { namespace: "default", name: "notes", annotations: metadata.annotations },
    });
    await hasStatus("statefulset/notes", { url: "notes.example.com" });
    assert.equal(await replicasOf("statefulset/notes"), 1);
  });

  test("cleanup wakes it, and takes back all that we wrote", async () => {
    await putToSleep(IDE);
    sandbox.relay.drop = () => true;
    await sandbox.activator.stop();
    assert.match((await sandbox.cli("cleanup")).stdout, /woke default\/statefulset\/ide/);
    const { metadata, spec } = await stored("ide");
    assert.deepEqual(
      [metadata.annotations, spec.replicas, await statusOf(IDE)],
      [{ "gitspace.caddy.enabled": "true" }, 1, {}],
    );
  });
});
