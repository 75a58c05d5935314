import assert from "node:assert/strict";
import { createServer } from "node:net";
import { describe, test } from "node:test";
import { listen } from "../sandbox/network.ts";
import { deployment, policy, service } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { needsTable } from "../support/host-table.ts";
import { useRouter } from "../support/router.ts";

const ADMITTED = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const waiting = [];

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

const GATE = service("gate", { ports: [{ port: 4180 }] });

const router = useRouter(
  [
    { ...GATE, metadata: { ...GATE.metadata, annotations: { "sandbox/proxy": "false" } } },
    policy("gate", { targetRefs: [{ name: "gated" }], auth: { forward: { service: "gate", port: 4180 } } }),
    deployment("gated"),
  ],
  {},
  startGate,
);
const { patch, deploy, rollOut, remove, addressOf, visit, answers, serves, seen } = router;

async function startGate() {
  const sockets = [];
  const gate = createServer((socket) => {
    sockets.push(socket.on("error", () => {}));
    socket.once("data", (head) => ACTS[/x-act: (\w+)/i.exec(String(head))[1]](socket));
  });
  await listen(gate, addressOf("Service", "gate"), 4180);
  router.own({ stop: () => [gate.close(), ...sockets.map((socket) => socket.destroy())] });
  await serves("gated", "gated", { headers: { "x-act": "admit" } });
  seen.length = 0;
}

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

  test("it reaches the new Pod, and not another tenant's Pod that has the old one's address", async () => {
    const old = addressOf("Deployment", "gated");
    const { headers } = await admittedAfter(async () => {
      await rollOut("gated");
      await deploy("newcomer");
      assert.equal(addressOf("Deployment", "newcomer"), old);
    });
    assert.equal(headers["x-deployment"], "default/gated");
  });

  test("it is refused if its policy has changed, or its host is gone", async () => {
    seen.length = 0;
    const narrowed = await admittedAfter(async () => {
      await patch("RoutePolicy", "gate", { spec: { allowCIDRs: ["192.0.2.1"] } });
      await answers("gated", 403, ADMIT);
    });
    await patch("RoutePolicy", "gate", { spec: { allowCIDRs: null } });
    await serves("gated", "gated", ADMIT);
    const deleted = await admittedAfter(() => remove("Deployment", "gated").then(() => answers("gated", 404, ADMIT)));
    assert.deepEqual([narrowed.status, deleted.status, seen.filter(({ url }) => url === "/late")], [503, 503, []]);
  });
});
