import assert from "node:assert/strict";
import http from "node:http";
import { describe, test } from "node:test";
import { range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { needsTable, onAdminPort } from "../support/host-table.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";
import { keepPinging, sleepChecks } from "../support/sleep.ts";
import { stuckIn } from "../support/waiting-reasons.ts";

describe("the host table", needsTable, () => {
  const DEV = as("dev");
  const FLAGS = ["--sleep", "--policy-namespace", "platform", "--allowed-domains", "default=example.org"];
  const seen = [];
  const OWNED = { annotations: { owner: "dev" } };
  const { sandbox, visit, serves, answers, hasStatus, openSocket, unheard } = useSandbox(async (sandbox) => {
    await sandbox.install({ namespaces: ["default", "platform"], flags: FLAGS });
    await requireOwners(sandbox, {}, { sleep: { after: "5s" } });
    await sandbox.deploy("terminal", OWNED);
    await serves("terminal", "terminal", DEV);
    sandbox.kubelet.on("request", (request) => seen.push(request));
  });

  /** Resolves to how often the proxy reloaded meanwhile. */
  async function reloadsDuring(work: () => Promise<unknown>) {
    await sandbox.quiet();
    const { loads } = sandbox.caddy;
    await work();
    await sandbox.quiet();
    return sandbox.caddy.loads - loads;
  }

  test("nothing that happens to a Deployment or its Pod reloads the proxy", async () => {
    const socket = await openSocket("terminal", DEV.headers);
    const reloads = await reloadsDuring(async () => {
      await sandbox.deploy("life", OWNED);
      const first = await sandbox.pod("life");
      await serves("life", "life", DEV);
      await sandbox.rollOut("life");
      await serves("life", "life", { ...DEV, pod: await sandbox.pod("life", first) });

      await sandbox.annotate("life", { ports: "3000,4000", protocol: "3000=https,4000=h2c", share: "qa" });
      await serves("life", "life", as("qa"));
      await sandbox.annotate("life", { hosts: "a.b.example.org", owner: null });
      await answers("a.b.example.org", 503, DEV);
      await sandbox.annotate("life", { owner: "dev", enabled: "false" });
      await answers("life", 404, DEV);
      await sandbox.annotate("life", { enabled: null });
      await serves("A.B.example.org", "life", DEV);

      const pings = keepPinging(sandbox);
      await sleepChecks(sandbox).fallsAsleep("life");
      await pings.stop();
      assert.equal((await visit("life", DEV)).headers["x-deployment"], "default/life");

      await sandbox.deploy("crashing", { ...OWNED, podAnnotations: stuckIn("CrashLoopBackOff") });
      await until(async () =>
        assert.match((await visit("crashing", as("dev", "", { accept: "text/html" }))).text, /Crash/),
      );
      for (const name of ["life", "crashing"]) await sandbox.remove(name);
      await answers("life", 404, DEV);
    });
    assert.deepEqual([reloads, await socket.say("ls")], [0, "ls"]);
    socket.close();
  });

  test("the first use of a policy reloads it once, and going back to one does not", async () => {
    const ports = range(3).map((index) => String(3000 + index));
    await sandbox.deploy("ported", {
      ...OWNED,
      ports: Object.fromEntries([...ports, "8089"].map((port) => [`p${port}`, Number(port)])),
    });
    for (const port of ports) {
      const spec = { targetRefs: [{ name: "ported", sectionName: port }], responseHeaders: { set: { "X-Of": port } } };
      assert.equal(await reloadsDuring(() => applyPolicy(sandbox, "default", `port-${port}`, spec)), 0);
    }
    const cycle = async () => {
      for (const port of ports) {
        await sandbox.annotate("ported", { "default.port": port });
        await until(async () => assert.equal((await visit("ported", DEV)).headers["x-of"], port));
      }
    };
    assert.deepEqual([await reloadsDuring(cycle), await reloadsDuring(cycle)], [3, 0]);
  });

  test("on the admin port, a Deployment's id shows its row, and every other path reaches the proxy", async () => {
    const { address } = await sandbox.pod("terminal");
    const { json } = await onAdminPort(sandbox, "/id/k8s-default-terminal");
    assert.deepEqual([json.input, json.outputs[0]], ["terminal.example.com", `${address}:8089`]);
    assert.equal((await onAdminPort(sandbox, "/id/k8s-default-missing")).status, 404);
    for (const path of ["/config/", "/id/caddy-router", "/id/caddy-router:memo/revision"])
      assert.deepEqual(await onAdminPort(sandbox, path), await sandbox.caddy.admin("GET", path));
    assert(Array.isArray((await onAdminPort(sandbox, "/reverse_proxy/upstreams")).json));

    await unheard(async () => {
      const edit = { method: "PATCH", body: '"renamed.example.com"' };
      assert.equal((await onAdminPort(sandbox, "/id/k8s-default-terminal/input", edit)).status, 200);
      await serves("renamed", "terminal", DEV);
      assert.match((await sandbox.cli("sync")).stdout, /update +k8s-default-terminal/);
    });
  });

  test("a visitor's own row does nothing, and a body arrives whole, also that of a GET", async () => {
    const headers = { ...DEV.headers, caddy_router_upstream: "127.0.0.1:1", "content-length": 3e6 };
    for (const method of ["POST", "GET"]) {
      const { text } = await visit("terminal", { method, path: "/echo", headers, body: Buffer.alloc(3e6) });
      assert.deepEqual([JSON.parse(text).deployment, JSON.parse(text).bytes], ["default/terminal", 3e6]);
    }
  });

  test("a visitor cannot keep the lookup waiting, with a body that never ends", async () => {
    const { path } = /"uri":"(?<path>\/row[^"]*)"/.exec(
      JSON.stringify(await sandbox.caddy.admin("GET", "/id/caddy-router")),
    ).groups;
    for (const guess of [path, path.split("?")[0]]) {
      const reached = until(() => seen.some(({ url }) => url.startsWith("/row")));
      const headers = { host: "terminal.example.com", "transfer-encoding": "chunked", ...DEV.headers };
      const request = http.request(sandbox.caddy.url + guess, { headers }).on("error", () => {});
      request.write("x");
      await reached;
      request.destroy();
      seen.length = 0;
    }
  });

  test("a config id that the proxy lacks, or a row that it cannot parse, gets 503 and a closed connection", async () => {
    const { table } = sandbox.caddy;
    const path = "/config/apps/http/servers/table/routes";
    await unheard(async () => {
      const rows = JSON.stringify((await table.admin("GET", path)).json);
      const edits = [
        rows.replace(/"[\w-]{16}","(proxy|\{caddy_router_answer_by_time\})"/g, '"unknown","proxy"'),
        rows.replace('"[{caddy', '"[\\t{caddy'),
      ];
      for (const edited of edits) {
        assert.notEqual(edited, rows);
        await until(async () => (await table.admin("PATCH", path, JSON.parse(edited))).status === 200);
        await answers("terminal", 503, DEV);
        const { status, headers } = await visit("terminal", { headers: { connection: "keep-alive" } });
        assert.deepEqual([status, headers.connection], [503, "close"]);
        await sandbox.cli("sync");
        await serves("terminal", "terminal", DEV);
      }
    });
  });

  test("status and doctor name the table", async () => {
    assert.match((await sandbox.cli("status", "terminal")).stdout, /caddy +ok +\S+ has the route in its host table/);
    assert.match((await sandbox.cli("doctor")).stdout, /host-table +ok +\S+: In use/);
    const { stderr } = await sandbox.cli("sync", "--caddy-admin-url", sandbox.caddy.adminUrl);
    assert.match(stderr, /does not lead to Caddy's host table.*the port that asks for the token/);
  });

  async function changeDelay(delay: string) {
    sandbox.activator.env.STREAM_CLOSE_DELAY = delay;
    await sandbox.activator.scaleToZero();
    await sandbox.relay.ping();
    await serves("terminal", "terminal", DEV);
  }

  test("a socket whose share was removed ends after STREAM_CLOSE_DELAY, with no reload", async () => {
    await changeDelay("3s");
    await sandbox.annotate("terminal", { share: "qa" });
    await serves("terminal", "terminal", as("qa"));
    const reloads = await reloadsDuring(async () => {
      const socket = await openSocket("terminal", as("qa").headers);
      await sandbox.annotate("terminal", { share: null });
      await until(() => assert.rejects(socket.say("ls")), { everyMs: 200 });
    });
    assert.deepEqual([reloads, (await visit("terminal", as("qa"))).status], [0, 403]);
  });

  test("with no delay at all, the manifests have no table, so that a change still closes every socket", async () => {
    const before = sandbox.caddy;
    const install = async (more: string[], hasTable: boolean) => {
      await sandbox.apply(["--namespaces", "default,platform", ...FLAGS, ...more]);
      await until(() => sandbox.kubelet.caddies.length === 1 && Boolean(sandbox.caddy.table) === hasTable);
      await serves("terminal", "terminal", DEV);
    };
    delete sandbox.activator.env.STREAM_CLOSE_DELAY;
    await sandbox.activator.scaleToZero();
    await install(["--stream-close-delay", "0s"], false);
    assert.notEqual(sandbox.caddy, before);
    const socket = await until(() => openSocket("terminal", DEV.headers));
    await sandbox.annotate("terminal", { share: "qa" });
    await until(() => assert.rejects(socket.say("ls")));
    await install([], true);
  });

  test("cleanup empties both processes", async () => {
    await hasStatus("terminal", { url: "terminal.example.com" });
    await sandbox.quiet();
    await sandbox.activator.stop();
    assert.equal((await sandbox.cli("cleanup")).code, 0);
    for (const caddy of [sandbox.caddy, sandbox.caddy.table])
      assert.doesNotMatch(JSON.stringify((await caddy.admin("GET", "/config/")).json), /"@id"/);
    assert.equal((await visit("terminal", DEV)).status, 404);
  });
});
