import assert from "node:assert/strict";
import { test } from "node:test";
import { READ } from "../../functions/model/annotations.ts";
import { range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { requireOwners } from "../support/login.ts";

const { sandbox, hasStatus, warnings, answers } = useSandbox(async (sandbox) => {
  await sandbox.install({ namespaces: ["default", "platform"], flags: ["--policy-namespace", "platform"] });
  await requireOwners(sandbox);
});

const letters = (count: number) =>
  range(count)
    .map((index) => String.fromCodePoint(0x4e00 + (index % 20_000)))
    .join("");

test("ten Deployments with 85,000 CJK letters for hosts get InvalidHost, and keep their main host", async () => {
  const names = range(10).map((index) => `cjk-${index}`);
  for (const name of names) await sandbox.deploy(name, { annotations: { owner: "dev", hosts: letters(85_000) } });
  for (const name of names) await hasStatus(name, { url: `${name}.example.com`, reason: "InvalidHost" });
  await sandbox.activator.scaleToZero();
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  await answers("cjk-0", 401);
});

test("every annotation has a limit, and the Event names it", async () => {
  const keys = Object.values(READ).map((key) => key.replace("gitspace.caddy.", ""));
  for (const [index, key] of keys.entries())
    await sandbox.deploy(`long-${index}`, { annotations: { owner: "dev", [key]: `a${" ".repeat(200_000)}b` } });
  for (const [index, key] of keys.entries()) {
    const limit = new RegExp(`^gitspace.caddy.${key} is longer than \\d+ characters`);
    await until(async () => assert.match((await warnings(`long-${index}`))[0].message, limit));
  }
});
