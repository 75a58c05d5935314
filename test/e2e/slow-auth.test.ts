import assert from "node:assert/strict";
import { createServer } from "node:net";
import { describe, test } from "node:test";
import { listen } from "../sandbox/network.ts";
import { service } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { needsTable } from "../support/host-table.ts";
import { applyPolicy } from "../support/login.ts";

const ADMITTED = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const [seen, waiting] = [[], []];

/** What a tenant's own auth service does with a call, by the visitor's X-Act header. */
const ACTS = {
  admit: (socket) => socket.end(ADMITTED),
  silent: () => {},
  wait: (socket) => waiting.push(socket),
  unread: (socket) => socket.pause(),
  slow(socket) {
    const timer = setInterval(() => socket.read(), 50);
    socket.pause().on("close", () => clearInterval(timer));
  },
  /** It never falls silent, and admits after 12 s. */
  trickle(socket) {
    const bytes = [...ADMITTED];
    const timer = setInterval(() => socket.write(bytes.shift() ?? ""), 12_000 / bytes.length);
    socket.on("close", () => clearInterval(timer));
  },
};

const { sandbox, synced, visit, serves, routed, answers } = useSandbox(async (sandbox) => {
  await sandbox.install();
  const tenants = service("gate", { ports: [{ port: 4180 }] });
  const { spec } = await sandbox.kube.create({
    ...tenants,
    metadata: { ...tenants.metadata, annotations: { "sandbox/proxy": "false" } },
  });
  const sockets = [];
  const gate = createServer((socket) => {
    sockets.push(socket.on("error", () => {}));
    socket.once("data", (head) => ACTS[/x-act: (\w+)/i.exec(String(head))[1]](socket));
  });
  await listen(gate, spec.clusterIP, 4180);
  sandbox.own({ stop: () => [gate.close(), ...sockets.map((socket) => socket.destroy())] });
  await applyPolicy(sandbox, "default", "gate", {
    targetRefs: [{ name: "gated" }],
    auth: { forward: { service: "gate", port: 4180 } },
  });
  await sandbox.deploy("gated");
  await serves("gated", "gated", { headers: { "x-act": "admit" } });
  await sandbox.quiet();
  sandbox.kubelet.on("request", (request) => seen.push(request));
});

describe("an auth service gets 10 s in all", { concurrency: true }, () => {
  const UPGRADE = { connection: "upgrade", upgrade: "websocket" };
  const LONG = { "content-length": 3e7 };
  for (const [name, act, { headers, ...options }] of [
    ["a POST gets 504 when it never answers", "silent", { method: "POST", headers: {}, body: "x" }],
    ["a WebSocket gets 504 when it never answers", "silent", { headers: UPGRADE }],
    // Caddy passes on the body of a GET for the auth service's own path.
    ["a request gets 504 when it stops reading", "unread", { path: "/?", headers: LONG, body: Buffer.alloc(3e7) }],
    ["a request gets 504 when it reads slowly", "slow", { path: "/?", headers: LONG, body: Buffer.alloc(3e7) }],
    ["a request gets 504 when it trickles a 200 before it has read", "trickle", { path: "/?", headers: LONG }],
  ] as const) {
    test(name, async () => {
      const { status } = await visit("gated", { ...options, headers: { "x-act": act, ...headers } });
      assert.deepEqual([status, seen], [504, []]);
    });
  }
});

describe("a request that took over a second to be admitted is looked up again", needsTable, () => {
  /** Has the auth service admit a POST only after `work`, and after more than a second. */
  async function admittedAfter(work: () => Promise<unknown>) {
    const answer = visit("gated", { method: "POST", path: "/late", headers: { "x-act": "wait" } });
    const socket = await until(() => waiting.pop() ?? false);
    const askedAt = Date.now();
    await work();
    await until(() => Date.now() - askedAt > 1_000);
    socket.end(ADMITTED);
    return answer;
  }
  const ADMIT = { headers: { "x-act": "admit" } };

  test("it reaches the new Pod, and not the stranger who has the old one's address", async () => {
    const old = await sandbox.pod("gated");
    const { headers } = await admittedAfter(async () => {
      const stopped = new Promise((resolve) => sandbox.kubelet.once("stopped", resolve));
      await old.delete();
      await serves("gated", "gated", { ...ADMIT, pod: await sandbox.pod("gated", old) });
      await stopped;
      sandbox.kubelet.reuseAddresses = true;
      assert.equal((await routed("stranger")).address, old.address);
    });
    assert.equal(headers["x-deployment"], "default/gated");
  });

  test("it is refused if its policy has changed, or its host is gone", async () => {
    seen.length = 0;
    const narrowed = await admittedAfter(async () => {
      await sandbox.kube.patch("RoutePolicy", "default", "gate", { spec: { allowCIDRs: ["192.0.2.1"] } });
      await synced();
      await answers("gated", 403, ADMIT);
    });
    await sandbox.kube.patch("RoutePolicy", "default", "gate", { spec: { allowCIDRs: null } });
    await serves("gated", "gated", ADMIT);
    const deleted = await admittedAfter(() => sandbox.remove("gated").then(() => answers("gated", 404, ADMIT)));
    assert.deepEqual([narrowed.status, deleted.status, seen.filter(({ url }) => url === "/late")], [503, 503, []]);
  });
});
