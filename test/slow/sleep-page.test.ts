import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { ROOT } from "../sandbox/programs.ts";
import { until } from "../sandbox/waiting.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { keepPinging, needsActivityRecords, sleepChecks } from "../support/sleep.ts";

describe("the lines of docs/sleep.md", needsActivityRecords, () => {
  const { sandbox, serves, answers, hasStatus } = useSandbox((sandbox) => sandbox.install({ flags: ["--sleep"] }));
  const { replicasOf, hasReplicas, fallsAsleep } = sleepChecks(sandbox);
  const run = (text: string) => runLines(sandbox, blockIn("docs/sleep.md", text));
  /** Before any visit, since Caddy notes one as lasting for up to a fifth of the idle time. */
  const shorten = (namespace: string) =>
    sandbox.kube.patch("RoutePolicy", namespace, "sleep", { spec: { sleep: { after: "5s", awake: null } } });
  const says = (name: string, pattern: RegExp) =>
    until(async () => assert.match((await sandbox.cli("status", name)).stdout, pattern));

  test("a workspace sleeps and wakes", async () => {
    await sandbox.kubectl(["apply", "-f", join(ROOT, "eventing/samples/vscode.yaml")]);
    await run("ignorePaths");
    keepPinging(sandbox, 1_000);
    await says("vscode", /Sleep: +Last active at .* It sleeps at the first ping after /);
    await shorten("default");
    await fallsAsleep("vscode");
    await serves("vscode");
    await fallsAsleep("vscode");
    await run("keep-awake=true");
    await hasReplicas("vscode", 1);
    await sandbox.annotate("vscode", { "keep-awake": null });
  });

  test("a preview sleeps and wakes as one", async () => {
    await sandbox.namespace("preview");
    await sandbox.apply(["--namespaces", "default,preview", "--sleep", "--statefulsets"]);
    await applyPolicy(sandbox, "preview", "open", { auth: { none: {}, ignoreOwner: true } });
    await sandbox.kubectl(["apply", "-f", join(ROOT, "eventing/samples/preview.yaml")]);
    await run("together: true");
    await says("site", /Group: +api, site, statefulset\/db\n(.*\n)? +Hours: +Mon-Fri 08:30-19:00 \(Europe\/Berlin\)/);
    await shorten("preview");
    await Promise.all(["preview/site", "preview/api", "preview/statefulset/db"].map(fallsAsleep));
    await serves("site", "preview/site");
    assert.equal(await replicasOf("preview/statefulset/db"), 1);
  });

  test("with the lines of docs/previews.md, CI notices a broken image on a sleeper", async () => {
    await fallsAsleep("preview/site");
    const deploy = (IMAGE: string) =>
      runLines(sandbox, blockIn("docs/previews.md", "rollout status").replace("5m", "3s"), undefined, { IMAGE });
    await assert.rejects(deploy("site:broken"), /timed out waiting/);
    await runLines(sandbox, blockIn("docs/previews.md", "rollout status"), undefined, { IMAGE: "site:mended" });
  });

  test("one step stops a sleeper", async () => {
    await fallsAsleep("vscode");
    await run("field-manager=stop");
    await hasStatus("vscode", { reason: "ScaledToZero" });
    await answers("vscode", 404);
    assert.equal(await replicasOf("vscode"), 0);
  });
});
