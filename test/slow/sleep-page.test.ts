import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { keepPinging, needsActivityRecords, sleepChecks } from "../support/sleep.ts";

describe("the lines of docs/sleep.md", needsActivityRecords, () => {
  const { sandbox, serves, answers, hasStatus } = useSandbox();
  const { replicasOf, hasReplicas, fallsAsleep } = sleepChecks(sandbox);
  const run = (text: string) => runLines(sandbox, blockIn("docs/sleep.md", text));
  /** Before any visit, since Caddy notes one as lasting for up to a fifth of the idle time. */
  const shorten = (namespace: string) =>
    sandbox.kube.patch("RoutePolicy", namespace, "sleep", { spec: { sleep: { after: "5s", awake: null } } });
  const says = (name: string, pattern: RegExp) =>
    until(async () => assert.match((await sandbox.cli("status", name)).stdout, pattern));

  test("a workspace sleeps and wakes", async () => {
    await run("vscode.yaml");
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
    await run("preview.yaml");
    await says("site", /Group: +api, db, site\n(.*\n)? +Hours: +Mon-Fri 08:30-19:00 \(Europe\/Berlin\)/);
    await shorten("preview");
    await Promise.all(["preview/site", "preview/api", "preview/db"].map(fallsAsleep));
    await serves("site", "preview/site");
    assert.equal(await replicasOf("preview/db"), 1);
  });

  test("one step stops a sleeper", async () => {
    await fallsAsleep("vscode");
    await run("field-manager=stop");
    await hasStatus("vscode", { reason: "ScaledToZero" });
    await answers("vscode", 404);
    assert.equal(await replicasOf("vscode"), 0);
  });
});
