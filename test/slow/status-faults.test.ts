import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { range, until } from "../sandbox/waiting.ts";
import { about, viaBroker } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes, NEVER } from "../support/fault-proxy.ts";

let kubernetes;
const { sandbox, serves, hasStatus, statusOf, unheard } = useSandbox(async (sandbox) => {
  await sandbox.install();
  kubernetes = await interceptKubernetes(sandbox);
});
afterEach(() => kubernetes.heal());

const statusFor = async (event) => (await sandbox.activator.send(viaBroker(event))).status;
const ready = (key: string) => sandbox.deploy(key).then(() => sandbox.pod(key));

test("a failed status write fails no event and undoes no route, and is tried again", async () => {
  await unheard(async () => {
    await ready("unstamped");
    kubernetes.fault = ({ method }) => (method === "PATCH" ? { status: 500 } : undefined);
    assert.equal(await statusFor(about("unstamped")), 204);
    await serves("unstamped");
    await until(() => kubernetes.seen.filter(({ path }) => path.includes("/unstamped/status")).length > 3);
    assert.deepEqual(await statusOf("unstamped"), {});
    kubernetes.heal();
    await hasStatus("unstamped", { url: "unstamped.example.com" });
  });
});

test("a status write that hangs delays no route and no answer", async () => {
  kubernetes.fault = ({ method }) => (method === "PATCH" ? NEVER : undefined);
  for (const name of range(6).map((index) => `hanging-${index}`)) {
    await ready(name);
    assert.equal(await statusFor(about(name)), 204);
    await serves(name);
    assert.deepEqual(await statusOf(name), {});
  }
  kubernetes.heal();
  await sandbox.activator.scaleToZero("SIGKILL");
});
