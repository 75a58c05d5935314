import assert from "node:assert/strict";
import { test } from "node:test";
import { Kube } from "../sandbox/kube.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { MEMBER, OWNER, QA, STRANGER, usePrivateWorkspace } from "../support/private-workspace.ts";

const { sandbox, serves, statusAt, gets, annotate, synced, unheard } = usePrivateWorkspace();

/** Restarts `ide`, changes its annotations, and rolls back once the old revision has `key` as `expected`. */
async function undoAfter(change: () => Promise<unknown>, key: string, expected: string | undefined) {
  const first = await sandbox.pod("ide");
  await sandbox.rollOut("ide");
  const second = await sandbox.pod("ide", first);
  await change();
  await until(async () => {
    const old = await sandbox.kube.get("ReplicaSet", "default", first.name.replace(/-\w+$/, ""));
    assert.equal(old.metadata.annotations[`gitspace.caddy.${key}`], expected);
  });
  await sandbox.kubectl(["rollout", "undo", "deployment/ide"]);
  await sandbox.pod("ide", second);
  await until(() => sandbox.kubelet.podsOf("default/ide").length === 1);
  await synced();
}

test("a share that was removed after a restart stays removed, and one that was added is not written to the old revision", async () => {
  await annotate({ share: "qa@example.com, 3000=group:team-a" });
  await undoAfter(() => annotate({ share: "eve@example.com, 3000=group:team-a" }), "share", "3000=group:team-a");
  await gets(QA, 403, 403, 403);
  await gets(STRANGER, 403, 403, 403);
  await gets(MEMBER, 403, 200, 403);
});

test("a former owner stays out, also when sync saw the change and the function did not", async () => {
  const bySync = () =>
    unheard(async () => {
      await sandbox.annotate("ide", { owner: "qa@example.com" });
      assert.equal((await sandbox.cli("sync")).code, 0);
    });
  await undoAfter(bySync, "owner", "qa@example.com");
  await gets(OWNER, 403, 403, 403);
  await gets(QA, 200, 200, 200);
});

test("a path that was shut out stays out, and an opt-out stays", async () => {
  await annotate({ "paths-from": "web" });
  await sandbox.deploy("web", { annotations: { owner: "qa@example.com", paths: "/ide=ide" } });
  await serves("web", "ide", { path: "/ide", ...QA });
  await undoAfter(() => annotate({ "paths-from": null }), "paths-from", undefined);
  assert.equal(await statusAt("web", { path: "/ide", ...QA }), 404);
  await undoAfter(() => annotate({ enabled: "false" }), "enabled", "false");
  await gets(QA, 404, 404, 404);
});

test("the function may not change a ReplicaSet itself", async () => {
  const asFunction = new Kube(sandbox.kube.url, sandbox.kube.ca, await sandbox.kube.tokenFor(HOME, "caddy-router"));
  const [{ metadata }] = await sandbox.kube.list("ReplicaSet", "default", "app=ide");
  const scale = (path: string) => asFunction.patch("ReplicaSet", "default", path, { spec: { replicas: 7 } });
  await assert.rejects(scale(metadata.name), /forbidden/);
  assert.notEqual((await scale(`${metadata.name}/status`)).spec.replicas, 7);
  asFunction.close();
});
