import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { useSandbox } from "../support/expect.ts";
import { faultProxy } from "../support/fault-proxy.ts";
import { becomesReady, needsTable } from "../support/host-table.ts";

describe("a host table that fails", needsTable, () => {
  let [calls, socket] = [];
  const { sandbox, visit, serves, routed, openSocket, unheard } = useSandbox(async (sandbox) => {
    await sandbox.boot();
    calls = await faultProxy(sandbox, sandbox.functionUrl);
    await sandbox.install({ flags: ["--function-url", calls.url] });
    await routed("vscode");
    socket = await openSocket("vscode");
  });

  const FAULTS = {
    dead: [(table) => table.stop(), /host table does not answer/],
    hung: [(table) => table.process.signal("SIGSTOP"), /host table does not answer/],
    empty: [(table) => table.stop().then(() => table.start()), /has an empty host table/],
  } as const;

  for (const [name, [cause, diagnosis]] of Object.entries(FAULTS)) {
    test(`when it is ${name}, visitors get 503 and the Pod turns unready, no socket closes, and no ping is needed`, async () => {
      const { caddy, kubelet } = sandbox;
      const { loads } = caddy;
      await unheard(async () => {
        kubelet.restartsSidecars = false;
        calls.fault = () => "reset";
        await cause(caddy.table);
        const [known, unknown, doctor] = await Promise.all([visit("vscode"), visit("unknown"), sandbox.cli("doctor")]);
        for (const { status, headers, text } of [known, unknown]) {
          assert.deepEqual([status, headers["retry-after"]], [503, "2"]);
          assert.match(text, /cannot be looked up/);
        }
        assert.match(doctor.stdout, diagnosis);
        await becomesReady(sandbox, caddy, false);

        kubelet.restartsSidecars = true;
        calls.heal();
        await serves("vscode");
        await becomesReady(sandbox, caddy, true);
      });
      assert.deepEqual([await socket.say(name), caddy.loads], [name, loads]);
    });
  }

  test("a proxy that restarts does not serve the table's stale rows", async () => {
    const { caddy } = sandbox;
    socket.close();
    await routed("stale");
    await unheard(async () => {
      await sandbox.annotate("stale", { enabled: "false" });
      const reached = [];
      sandbox.kubelet.on("request", ({ deployment }) => reached.push(deployment));
      await caddy.stop();
      await caddy.start();
      for (let tries = 0; !reached.includes("default/vscode"); tries++) {
        assert(tries < 100_000);
        for (const host of ["stale", "vscode"]) await visit(host).catch(() => {});
      }
      assert(!reached.includes("default/stale"));
    });
  });
});
