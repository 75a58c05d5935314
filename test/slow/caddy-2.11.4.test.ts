import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { needsGo } from "../sandbox/programs.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { keepPinging, sleepChecks } from "../support/sleep.ts";

describe("on Caddy 2.11.4, which tests a retry's expression on answers too", needsGo, () => {
  const { sandbox, visit } = useSandbox((sandbox) =>
    sandbox.install({ flags: ["--sleep", "--caddy-image", "caddy:2.11.4"] }),
  );

  test("a held request is served", async () => {
    await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s" } });
    await sandbox.deploy("vscode");
    const pings = keepPinging(sandbox);
    await sleepChecks(sandbox).fallsAsleep("vscode");
    await pings.stop();
    await sandbox.quiet();
    const { status, headers } = await visit("vscode", { method: "POST", body: "x" });
    assert.deepEqual([status, headers["x-deployment"]], [200, "default/vscode"]);
  });
});
