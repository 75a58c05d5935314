import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import https from "node:https";
import { test } from "node:test";
import grpc from "@grpc/grpc-js";
import { WebSocketServer } from "ws";
import { shut } from "../sandbox/http.ts";
import { listen } from "../sandbox/network.ts";
import { deployment } from "../sandbox/objects.ts";
import { isOldCaddy } from "../sandbox/programs.ts";
import { certificateFor } from "../support/certificates.ts";
import { basic, SECRET_HASH } from "../support/expect.ts";
import { openChat, serveChat } from "../support/grpc.ts";
import { useRouter } from "../support/router.ts";

const annotations = { ports: "3000,4000,5000", protocol: " 3000 = HTTPS, 4000=h2c" };
const router = useRouter([deployment("app", { annotations })], { HTTP2: "true" });
const { remove, attach, addressOf, visit, answers, serves, openSocket } = router;

const serve = async (server, port: number) =>
  router.own({ server: await listen(server, addressOf("Deployment", "app"), port), stop: () => shut(server) }).server;

async function expectHttps() {
  assert.equal((await answers("app-3000", 200)).text, "secure at app-3000.example.com");
  const socket = await openSocket("app-3000");
  assert.equal(await socket.say("ls"), "ls");
  socket.close();
}

async function expectGrpc() {
  const chat = openChat(router, "app-4000.example.com");
  // Each answer comes before the next message is sent, so nothing on the way buffers.
  for (const word of ["one", "two"]) assert.equal(await chat.say(word), word.toUpperCase());
  const { code, metadata } = await chat.end();
  assert.deepEqual([code, metadata.get("x-trailer")], [grpc.status.OK, ["done"]]);
}

test("a Pod that speaks only HTTPS is served, with its Host and its WebSockets, and its certificate is not verified", async () => {
  const { cert, key } = await certificateFor("unrelated.invalid");
  const server = await serve(
    https.createServer({ cert, key }, ({ headers }, response) => response.end(`secure at ${headers.host}`)),
    3000,
  );
  new WebSocketServer({ server }).on("connection", (socket) =>
    socket.on("error", () => {}).on("message", (data) => socket.send(String(data))),
  );
  await expectHttps();
  await serves("app");
});

test("a real gRPC call with streaming and trailers reaches a Pod that speaks only h2c", async () => {
  await serveChat(router, `${addressOf("Deployment", "app")}:4000`);
  await expectGrpc();
});

test("both work under a sleep policy", async () => {
  await attach("sleep", { sleep: { after: "1h" } });
  await expectHttps();
  await expectGrpc();
  await remove("RoutePolicy", "sleep");
});

test("Caddy closes an idle connection before a Node server would, so no POST meets that close", async () => {
  const server = await serve(
    createServer((request, response) => request.resume().on("end", () => response.end())),
    5000,
  );
  const [[socket]] = await Promise.all([once(server, "connection"), visit("app-5000")]);
  const closer = await new Promise((resolve) =>
    socket.on("end", () => resolve("Caddy")).on("timeout", () => resolve("the Pod")),
  );
  assert.equal(closer, "Caddy");
  assert.equal((await visit("app-5000", { method: "POST", body: "x" })).status, 200);
});

test("a Host in any spelling reaches the same route, under the same policy, and no other host does", {
  skip: isOldCaddy() && "Before 2.11, a Host with capitals gets 404",
}, async () => {
  await attach("guard", {
    auth: { basic: { users: [{ name: "dev", bcrypt: SECRET_HASH }] } },
  });
  const statusAt = async (host: string, headers = {}) =>
    (await visit("app.example.com", { headers: { host, ...headers } })).status;
  for (const host of [
    "APP.Example.com",
    "app.example.com:8080",
    "app.example.com.",
    "App.example.COM.:443",
    "app.example.com.:",
  ]) {
    assert.deepEqual([await statusAt(host), await statusAt(host, basic("dev"))], [401, 200], host);
  }
  for (const host of [
    "app.example.com..",
    ".app.example.com.",
    "x.app.example.com.",
    "other.example.com.",
    "example.com.",
  ]) {
    assert.equal(await statusAt(host, basic("dev")), 404, host);
  }
});
