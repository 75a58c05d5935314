import assert from "node:assert/strict";
import { test } from "node:test";
import { useSandbox } from "../support/expect.ts";

const { sandbox, serves, routed, hasStatus } = useSandbox();

test("after a redeploy, the old instance still watches but writes nothing, though it renders differently", async () => {
  await routed("before");
  const [old, latest] = [sandbox.activator, await sandbox.deployFunction()];
  await latest.scaleToZero();
  latest.env.STREAM_CLOSE_DELAY = "1h";
  await sandbox.quiet();
  sandbox.relay.subscriber = (request) => latest.send(request);
  await sandbox.relay.ping();

  const writesOf = ({ logs }) => logs.filter((line: string) => line.includes('"route ')).length;
  const before = writesOf(old);
  assert.notEqual(before, 0);
  for (const name of ["after-1", "after-2"]) await routed(name);
  await sandbox.quiet();
  assert.deepEqual([writesOf(old), old.process.running()], [before, true]);
  const { json } = await sandbox.caddy.admin("GET", "/id/caddy-router");
  assert.match(JSON.stringify(json), /"stream_close_delay":"1h"/);
  await hasStatus("after-2", { url: "after-2.example.com" });
  await serves("before");
});
