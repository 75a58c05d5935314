import assert from "node:assert/strict";
import { test } from "node:test";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { faultProxy } from "../support/fault-proxy.ts";

const READY_HOST = "ready.caddy-router.invalid";
const { sandbox, visit, serves, routed, unheard } = useSandbox();

async function restartCaddy() {
  await sandbox.caddy.stop();
  await sandbox.caddy.start();
}

test("when Caddy and all sources restart with the function at zero, Caddy has itself filled", async () => {
  await routed("vscode");
  await unheard(async () => {
    await restartCaddy();
    await serves("vscode");
    await sandbox.caddiesReady();
  });
});

test("what changed while an adapter was down is repaired when it returns", async () => {
  const old = await sandbox.pod("vscode");
  // A late event of Caddy's own Pod would wake the function too, so until the adapter returns, all are lost.
  const pod = await sandbox.relay.withoutAdapters(/workloads/, () =>
    unheard(async () => {
      await old.delete();
      const successor = await sandbox.pod("vscode", old);
      await sandbox.quiet();
      assert.notEqual((await visit("vscode")).headers["x-pod"], successor.name);
      return successor;
    }),
  );
  await serves("vscode", "vscode", { pod });
});

test("a Caddy without the readiness probe has itself filled too", async () => {
  const before = sandbox.caddy;
  await sandbox.apply(["--namespaces", "default", "--no-readiness-probe"]);
  await until(() => sandbox.kubelet.caddies.length === 1 && sandbox.caddy !== before);
  await serves("vscode");
  await unheard(async () => {
    await restartCaddy();
    await serves("vscode");
  });
});

test("a visitor who names the probe's host learns nothing, sends the function nothing, and cannot flood it", async () => {
  const standIn = await faultProxy(sandbox, sandbox.functionUrl);
  standIn.fault = () => ({ status: 200, text: "the function's answer", headers: { "x-function": "yes" } });
  const before = sandbox.caddy;
  await sandbox.apply(["--namespaces", "default", "--function-url", ` ${standIn.url.toUpperCase()}/ `]);
  await until(() => sandbox.kubelet.caddies.length === 1 && sandbox.caddy !== before);
  await sandbox.caddiesReady();

  await unheard(async () => {
    await restartCaddy();
    await until(() => standIn.seen.length > 0);
    standIn.seen.length = 0;
    const started = Date.now();
    const flood = { method: "POST", path: "/secret?a=b", headers: { cookie: "a=b" }, body: "secret" };
    const answers = new Set();
    const ask = async () => {
      const { status, text, headers } = await visit(READY_HOST, flood);
      answers.add(`${status} ${text} ${headers["x-function"]}`);
    };
    await until(() => inParallel(range(100), 8, ask).then(() => standIn.seen.length > 1));
    assert.deepEqual([...answers], ["404 Nothing is running at this host. undefined"]);
    // Requests that arrive in the same instant can pass Caddy's check together.
    assert(standIn.seen.length <= 8 * (1 + (Date.now() - started) / 1000));
    for (const { method, path, headers } of standIn.seen) {
      assert.deepEqual(
        [method, path, headers.cookie, headers["content-length"]],
        ["GET", "/fill", undefined, undefined],
      );
    }
    standIn.stop();
    await until(async () => assert.equal((await visit(READY_HOST)).status, 404));
  });
});

test("a Lease that Argo CD left out is made by the function, and records the resync", async () => {
  await sandbox.kube.delete("Lease", "caddy-system", "caddy-router");
  await sandbox.relay.ping();
  assert((await sandbox.kube.get("Lease", "caddy-system", "caddy-router")).spec.renewTime);
});
