import assert from "node:assert/strict";
import { test } from "node:test";
import { range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";

const { sandbox, visit, routed, hasStatus, metric } = useSandbox((sandbox) => sandbox.install({ flags: ["--sleep"] }));

test("5,000 requests are held in all, the next is refused, and events and waiting pages go on", async () => {
  const names = range(21).map((index) => `stuck-${index}`);
  await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "1h", holdFor: "4m" } });
  for (const name of names) await sandbox.deploy(name, { held: true });
  for (const name of names) await hasStatus(name, { reason: "NoReadyPod" });
  await sandbox.quiet();

  const held = [];
  for (const name of names.slice(1)) {
    held.push(...range(250).map(() => visit(name, { timeout: 240_000 }).catch(() => undefined)));
    await until(async () => (await metric("held_requests")) === held.length, { everyMs: 100 });
  }
  const { status, headers } = await visit(names[0]);
  assert.deepEqual([status, headers["retry-after"]], [503, "2"]);
  assert.match((await visit(names[0], { headers: { accept: "text/html" } })).text, /waking up/);
  await routed("meanwhile");
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  assert.equal(await metric("held_requests"), 5_000);
});
