import assert from "node:assert/strict";
import { test } from "node:test";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import { isOldCaddy } from "../sandbox/programs.ts";
import { blockIn } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { needsActivityRecords } from "../support/sleep.ts";

const { routed, sandbox } = useSandbox((sandbox) => sandbox.install({ flags: ["--sleep"] }));

test("with an operator's own Caddy, doctor names the server options that it lacks, and those of the docs are enough", async () => {
  const sites = (port: number) => `:${port} {\nrespond 404\n}`;
  const on = (caddy: CaddyProcess) => ["--caddy-admin-url", caddy.adminUrl, "--caddy-server-name", "srv0"];
  const { stdout } = await sandbox.cli("doctor", ...on(await sandbox.ownCaddy(sites)));
  assert.match(stdout, /server-options +warn .*"enable_full_duplex".*\n.*"max_header_size 32KiB".*\n.*read_header 10s/);

  const mended = await sandbox.ownCaddy(sites, blockIn("docs/own-caddy.md", "enable_full_duplex").trim().slice(1, -1));
  assert.equal((await sandbox.cli("sync", ...on(mended))).code, 0);
  assert.doesNotMatch((await sandbox.cli("doctor", ...on(mended))).stdout, /server-options/);
  assert.equal((await mended.admin("GET", "/config/apps/http/servers/srv0/enable_full_duplex")).json, true);
});

test("doctor says whether this Caddy can sleep, and warns of an old version", async () => {
  await routed("app");
  await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "1h" } });
  if (!needsActivityRecords.skip)
    assert.match((await sandbox.cli("doctor")).stdout, /sleep +warn +No idle check has been recorded/);
  await sandbox.relay.ping();
  const { checks } = JSON.parse((await sandbox.cli("doctor", "-o", "json")).stdout);
  assert.match(
    checks.find(({ check }) => check === "sleep").detail,
    needsActivityRecords.skip ? /must be 2.11.2/ : /shows its activity/,
  );
  assert.equal(checks.find(({ check }) => check === "version")?.result, isOldCaddy() ? "warn" : undefined);
});
