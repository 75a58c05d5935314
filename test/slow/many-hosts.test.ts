import assert from "node:assert/strict";
import { test } from "node:test";
import { policy } from "../sandbox/objects.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { basic, SECRET_HASH, useSandbox } from "../support/expect.ts";

const names = range(70).map((index) => `ws${index}`);
const ports = range(19).map((index) => 3000 + index);
const options = {
  annotations: { ports: ports.join() },
  ports: Object.fromEntries([8089, ...ports].map((port) => [`p${port}`, port])),
};

// 1,400 hosts, which is more than one map holds.
const { sandbox, visit, serves, answers } = useSandbox(async (sandbox) => {
  await sandbox.install();
  const auth = { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } };
  await sandbox.kube.create(policy("login", { targetRefs: [{ name: "ws33" }], auth }));
  await sandbox.kube.create(policy("page", { targetRefs: [{ name: "slow" }], startingPage: true }));
  await sandbox.deploy("slow", { held: true });
  await inParallel(names, 8, (name) => sandbox.deploy(name, options));
  for (const name of names) await serves(`${name}-3018`, name, { headers: basic("dev") });
  await sandbox.quiet();
});

test("across several maps, every host reaches its own Pod and port, under its own policy", async () => {
  await inParallel(names, 8, async (name) => {
    for (const port of [8089, ...ports]) {
      const host = port === 8089 ? name : `${name}-${port}`;
      const { headers } = await visit(host, { headers: basic("dev") });
      assert.deepEqual([headers["x-deployment"], headers["x-port"]], [`default/${name}`, String(port)]);
      assert.equal((await visit(host)).status, name === "ws33" ? 401 : 200, host);
    }
  });
  await answers("slow", 503);
  await answers("nobody", 404);
  await serves("WS9.Example.com", "ws9");
});

test("across several maps, a resync writes nothing, and restores a mapping that was deleted by hand", async () => {
  const { loads } = sandbox.caddy.rows;
  assert.deepEqual(await sandbox.relay.ping(), [204]);
  assert.equal(sandbox.caddy.rows.loads, loads);

  await until(async () => (await sandbox.caddy.rows.admin("DELETE", "/id/k8s-default-ws50")).status === 200);
  await answers("ws50", 404);
  await sandbox.relay.ping();
  await serves("ws50");
});
