import assert from "node:assert/strict";
import { createServer } from "node:net";
import { describe, test } from "node:test";
import { listen } from "../sandbox/network.ts";
import { service } from "../sandbox/objects.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";

const ADMITTED = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const seen = [];

/** What a tenant's own auth service does with a call, by the visitor's X-Act header. */
const ACTS = {
  admit: (socket) => socket.end(ADMITTED),
  silent: () => {},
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

const { visit, serves } = useSandbox(async (sandbox) => {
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
  await applyPolicy(sandbox, "default", "gate", { auth: { forward: { service: "gate", port: 4180 } } });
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
