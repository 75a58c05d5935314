import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { as, requireOwners } from "../support/login.ts";

const QA = as("qa");
const { sandbox, visit, answers, serves, synced, hasStatus, warnings, openSocket, unheard } = useSandbox(
  async (sandbox) => {
    await sandbox.install({ namespaces: ["default", "platform"], flags: ["--policy-namespace", "platform"] });
    await requireOwners(sandbox, { recheck: "5s" });
    await sandbox.deploy("ide", { annotations: { owner: "dev" } });
    await serves("ide", "ide", as("dev"));
  },
);

async function shareBriefly() {
  const end = Date.now() + 8_000;
  await sandbox.annotate("ide", { share: `ops, qa until ${new Date(end).toISOString()}` });
  await serves("ide", "ide", QA);
  return end;
}

test("a share stops admitting at its time with no event, its socket follows recheck, and the others go on", async () => {
  const end = await shareBriefly();
  const socket = await openSocket("ide", QA.headers);
  await until(async () => (await visit("ide", QA)).status === 403);
  assert(Date.now() >= end, "It ended early");
  await until(() => assert.rejects(socket.say("ls")));
  await assert.rejects(openSocket("ide", QA.headers), /403/);
  await answers("ide", 200, as("ops"));
  await hasStatus("ide", { url: "ide.example.com" });
});

test("with the function at zero, it ends at the next ping", async () => {
  const end = await shareBriefly();
  await unheard(() => until(() => Date.now() > end));
  await sandbox.relay.ping();
  assert.equal((await visit("ide", QA)).status, 403);
});

test("status shows what is left", async () => {
  await sandbox.annotate("ide", { share: `qa until ${new Date(Date.now() + 3.5 * 3_600_000).toISOString()}` });
  await synced();
  assert.match((await sandbox.cli("status", "ide")).stdout, /Share ends: +for qa at \S+, in 3 hours/);
});

test("a time that cannot be read shares nothing, and an Event says how to write it", async () => {
  await sandbox.annotate("ide", { share: "ops, qa until friday" });
  await synced();
  for (const guest of [QA, as("ops")]) await answers("ide", 403, guest);
  await until(async () =>
    (await warnings("ide")).some(({ message }) => /"qa until friday" does not end in a date/.test(message)),
  );
});
