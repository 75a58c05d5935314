import assert from "node:assert/strict";
import { createServer as createHttp2Server } from "node:http2";
import { connect, createServer } from "node:net";
import { describe, test } from "node:test";
import { listen } from "../sandbox/network.ts";
import { deployment, service } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";
import { useRouter } from "../support/router.ts";

const router = useRouter();
const { apply, deploy, attach, addressOf, visit } = router;

const smallHeaders = (bytes: number) =>
  range(bytes / 10)
    .map((index) => `${index.toString(36).padStart(5, "h")}: 1\r\n`)
    .join("");

/** A Deployment whose Pod is this server. */
async function deployServer(name: string, server, annotations = {}) {
  await deploy(name, { annotations, podAnnotations: { "sandbox/listen": "false" } });
  await listen(server, addressOf("Deployment", name), 8089);
  router.own({ stop: () => server.close() });
}

/** It answers 200 with as many bytes of headers as the request's `X-Bytes` asks for. */
const flooder = () =>
  createServer((socket) =>
    socket
      .on("error", () => {})
      .once("data", (request) => {
        const bytes = Number(/x-bytes: (\d+)/i.exec(String(request))[1]);
        socket.end(`HTTP/1.1 200 OK\r\n${smallHeaders(bytes)}Connection: close\r\nContent-Length: 0\r\n\r\n`);
      }),
  );

const statusWith = async (host: string, bytes: number) =>
  (await visit(host, { headers: { "x-bytes": bytes }, maxHeaderSize: 1e6 })).status;

test("a Pod, a Service and an auth service may answer with 60 KB of headers, and get 502 for 70 KB or 9 MB", async () => {
  await deployServer("pod", flooder());
  for (const name of ["via", "auth"]) await apply(service(name));
  await deployServer("via", flooder(), { mode: "service" });
  await deployServer("auth", flooder());
  await deploy("guarded");
  const auth = { forward: { service: "auth", port: 8089 } };
  await attach("guard", { targetRefs: [{ name: "guarded" }], auth });
  for (const host of ["pod", "via", "guarded"]) {
    assert.equal(await statusWith(host, 60_000), 200, host);
    for (const bytes of [70_000, 9_000_000]) assert.equal(await statusWith(host, bytes), 502, `${host} ${bytes}`);
  }
});

test("the same limit holds over h2c", async () => {
  const server = createHttp2Server({ maxSendHeaderBlockLength: 1e6 }, ({ headers }, response) => {
    const count = Number(headers["x-bytes"]) / 1000;
    response.writeHead(200, Object.fromEntries(range(count).map((index) => [`h${index}`, "x".repeat(950)]))).end();
  });
  server.on("session", (session) => session.on("error", () => {}).unref());
  await deployServer("h2c", server, { protocol: "h2c" });
  assert.deepEqual([await statusWith("h2c", 60_000), await statusWith("h2c", 200_000)], [200, 502]);
});

/** All that Caddy sends until it closes the connection. */
async function answerTo(text: string, port = 8080) {
  const socket = connect(port, new URL(router.caddy.url).hostname).on("error", () => {});
  const chunks = [];
  socket.on("data", (chunk) => chunks.push(chunk)).write(text);
  await new Promise((resolve) => socket.once("close", resolve));
  return Buffer.concat(chunks).toString();
}

const START = "GET / HTTP/1.1\r\nHost: web.example.com\r\nConnection: close\r\n";

test("a visitor's headers get 431 past 32 KiB, on the admin port too, and ones that never end lose their connection", async () => {
  await deploy("web");
  assert.match(await answerTo(`${START}Cookie: ${"x".repeat(31_000)}\r\n\r\n`), /^HTTP\/1.1 200/);
  for (const port of [8080, 2020]) assert.match(await answerTo(START + smallHeaders(40_000), port), /^HTTP\/1.1 431/);
  assert.doesNotMatch(await answerTo(START + smallHeaders(1_000)), /^HTTP\/1.1 200/);
  assert.equal((await router.caddy.admin("GET", "/config/apps/http/servers/public/read_header_timeout")).json, 10e9);
});

describe("with MAX_HEADER_SIZE", () => {
  const raised = useRouter([deployment("web")], { MAX_HEADER_SIZE: "128 KiB" });

  test("a visitor may send more", async () => {
    await raised.serves("web", "web", { headers: { cookie: "x".repeat(120_000) } });
  });
});
