import assert from "node:assert/strict";
import { test } from "node:test";
import { cli } from "../support/cli.ts";
import { direct, ping, viaBroker } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";

const { sandbox, hasStatus, unheard } = useSandbox(async (sandbox) => {
  await sandbox.install({ namespaces: ["secret-team"] });
  sandbox.activator.env = {};
  await sandbox.activator.scaleToZero();
  await sandbox.deploy("secret-team/secret-stopped", { replicas: 0 });
  await hasStatus("secret-team/secret-stopped", { reason: "ScaledToZero" });
});

const send = ({ headers }, more = {}) => sandbox.activator.send({ headers: { ...headers, ...more } });

test("a direct caller on loopback gets counts alone, with no token or a wrong one", async () => {
  for (const [index, headers] of [{}, { authorization: "Bearer " }, { authorization: "Bearer wrong" }].entries()) {
    await unheard(async () => {
      await sandbox.deploy(`secret-team/secret-${index}`);
      await sandbox.pod(`secret-team/secret-${index}`);
      await sandbox.quiet();
      const { text } = await send(direct(ping()), headers);
      assert.deepEqual(JSON.parse(text).counts, { changes: 1, reasons: 1, errors: 0 });
      assert.doesNotMatch(text, /secret|ScaledToZero/);
    });
  }
});

test("with the admin token it gets the names and the reasons", async () => {
  const { text } = await send(direct(ping()), { authorization: `Bearer ${sandbox.token}` });
  const [{ deployment, reason }] = JSON.parse(text).reasons;
  assert.deepEqual([deployment, reason], ["secret-team/secret-stopped", "ScaledToZero"]);
});

test("an error names nothing either, also to a caller who passes for the Broker", async () => {
  const kubernetes = await interceptKubernetes(sandbox);
  kubernetes.fault = ({ path }) => (path.includes("/secret-team/pods") ? { status: 500 } : undefined);
  for (const event of [direct(ping()), viaBroker(ping())]) {
    const { status, text } = await send(event);
    assert.equal(status, 503);
    assert.match(text, /Not done: 1 error/);
    assert.doesNotMatch(text, /secret/);
  }
});

test("the manifests never turn TRUST_DIRECT_CALLS on", async () => {
  const args = ["manifests", "--base-domain", "example.com", "--namespaces", "default", "--image", "function"];
  const { code, stdout } = await cli(args, { TRUST_DIRECT_CALLS: "true" });
  assert.deepEqual([code, stdout.includes("TRUST_DIRECT_CALLS")], [0, false]);
});
