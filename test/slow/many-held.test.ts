import assert from "node:assert/strict";
import { test } from "node:test";
import { range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";

const names = range(21).map((index) => `stuck-${index}`);
const held: Array<Promise<number | undefined>> = [];

const { sandbox, visit, routed, hasStatus, metric } = useSandbox(async (sandbox) => {
  const namespaces = ["default", "team-a"];
  await sandbox.install({ namespaces, flags: ["--sleep"] });
  for (const one of namespaces) await applyPolicy(sandbox, one, "sleep", { sleep: { after: "1h", holdFor: "4m" } });
  const keys = [...names, "abandoned", "team-a/other"];
  for (const key of keys) await sandbox.deploy(key, { held: true });
  for (const key of keys) await hasStatus(key, { reason: "NoReadyPod" });
  await sandbox.quiet();
});

const holds = (count: number) =>
  until(async () => assert.equal(await metric("held_requests"), count), { everyMs: 100 });

test("300 clients that have hung up leave room for one that waits", async () => {
  for (const _ of range(10)) {
    const clients = range(30).map(() => new AbortController());
    const gone = clients.map(({ signal }) => assert.rejects(visit("abandoned", { signal }), { name: "AbortError" }));
    await holds(30);
    for (const client of clients) client.abort();
    await Promise.all([...gone, holds(0)]);
  }
  const answer = visit("abandoned");
  await holds(1);
  await (await sandbox.pod("abandoned")).setReady(true);
  assert.equal((await answer).headers["x-deployment"], "default/abandoned");
});

test("5,000 requests are held in all, the next is refused, and events and waiting pages go on", async () => {
  for (const name of names.slice(1)) {
    const send = () => visit(name, { timeout: 240_000 }).catch(() => undefined);
    held.push(...range(250).map(async () => (await send())?.status));
    await holds(held.length);
  }
  const { status, headers } = await visit(names[0]);
  assert.deepEqual([status, headers["retry-after"]], [503, "2"]);
  assert.match((await visit(names[0], { headers: { accept: "text/html" } })).text, /waking up/);
  await routed("meanwhile");
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  assert.equal(await metric("held_requests"), 5_000);
});

test("while one namespace has all the room, another's requests are held in place of its newest", async () => {
  const refused = [];
  for (const answer of held) void answer.then((status) => refused.push(status));
  const answers = range(100).map(() => visit("other", { method: "POST", body: "x" }));
  await until(() => refused.length >= 100);
  assert.equal(await metric("held_requests"), 5_000);

  await (await sandbox.pod("team-a/other")).setReady(true);
  for (const { headers } of await Promise.all(answers)) assert.equal(headers["x-deployment"], "team-a/other");
  await holds(4_900);
  assert.deepEqual(refused, Array(100).fill(503));
});
