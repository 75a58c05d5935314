// Sends the same bytes to an app directly and through Caddy, and compares what each side gets.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect, createServer as createSocketServer } from "node:net";
import { describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { bodyOf, call, shut } from "../sandbox/http.ts";
import { listen } from "../sandbox/network.ts";
import { deployment, policy } from "../sandbox/objects.ts";
import { as, SIGN_IN } from "../support/login.ts";
import { loginIn, useRouter } from "../support/router.ts";

const FILE = randomBytes(100_000);
const GZIP = gzipSync("stored ".repeat(500));
const TEXT = { "Content-Type": "text/plain" };

type Answer = { status?: number; headers?: object; body?: string | Buffer; chunked?: boolean; trailers?: object };
type Exchange = { line?: string; headers?: string[]; body?: string | Buffer; answer?: Answer };

const EXCHANGES: Record<string, Exchange> = {
  "a bare GET": {},
  "a binary upload and download": {
    line: "PUT /file",
    headers: [`Content-Length: ${FILE.length}`],
    body: FILE,
    answer: { status: 201, headers: { "Content-Type": "application/octet-stream" }, body: FILE },
  },
  "an empty POST": { line: "POST /", headers: ["Content-Length: 0"], answer: { status: 204, headers: {}, body: "" } },
  "a chunked upload": { line: "POST /", headers: ["Transfer-Encoding: chunked"], body: "3\r\nabc\r\n0\r\n\r\n" },
  "a request's trailer": {
    line: "POST /",
    headers: ["Transfer-Encoding: chunked", "Trailer: X-Sum"],
    body: "3\r\nabc\r\n0\r\nX-Sum: 1\r\n\r\n",
  },
  "an answer's trailer": {
    answer: { headers: { ...TEXT, Trailer: "X-Sum" }, chunked: true, trailers: { "X-Sum": "1" } },
  },
  "a range": {
    headers: ["Range: bytes=2-4", 'If-Range: "a"'],
    answer: { status: 206, headers: { ...TEXT, "Content-Range": "bytes 2-4/9", Etag: '"a"' }, body: "cde" },
  },
  "a stored gzip file that was not asked for": {
    answer: { headers: { ...TEXT, "Content-Encoding": "gzip" }, body: GZIP },
  },
  "an encoding that was asked for": {
    headers: ["Accept-Encoding: br;q=1, gzip"],
    answer: { headers: { ...TEXT, "Content-Encoding": "gzip", Vary: "Accept-Encoding" }, body: GZIP },
  },
  "a HEAD": { line: "HEAD /", answer: { headers: TEXT, body: "unsent" } },
  "not modified": { headers: ['If-None-Match: "a"'], answer: { status: 304, headers: { Etag: '"a"' }, body: "" } },
  "a redirect without a body": { answer: { status: 302, headers: { Location: "../a%2Fb?{env.HOME}" }, body: "" } },
  "the app's own 404": { answer: { status: 404, headers: { ...TEXT, Server: "app" } } },
  "the app's own 502": { answer: { status: 502 } },
  "repeated headers": {
    headers: ["X-Many: a", "X-Many: b", "Cookie: a=1; b=2", "X-Empty:"],
    answer: { headers: { ...TEXT, "Set-Cookie": ["a=1", "b=2"] } },
  },
  "the Via of other proxies": {
    headers: ["Via: 1.1 {env.HOME}"],
    answer: { headers: { ...TEXT, Via: "1.0 cache, 1.1 Caddy" } },
  },
  "an unusual method": { line: "PROPFIND /dav/", headers: ["Depth: 1"] },
  ...Object.fromEntries(
    ["/a%2Fb/%2e%2e/c", "//a///b/./../c/", "/a;b=c/%E5%90%8D/%7e/+", "/?a=1;b=%zz&&c={env.HOME}|", "/a?"].map(
      (path) => [`the path ${path}`, { line: `GET ${path}` }],
    ),
  ),
};

/** Each hop frames a message and keeps its connection in its own way. */
const HOP_BY_HOP = /^(connection|keep-alive):/i;
const FORWARDED = /^x-forwarded-(for|host|proto):/i;

const linesOf = (raw: string[]) =>
  raw
    .flatMap((name, index) => (index % 2 === 0 ? `${name}: ${raw[index + 1]}` : []))
    .filter((line) => !HOP_BY_HOP.test(line))
    .sort((a, b) => a.split(":")[0].localeCompare(b.split(":")[0]));

let answer: Answer;
let received;
const app = createServer(async (request, response) => {
  const body = await bodyOf(request);
  const { method, url, rawHeaders, rawTrailers } = request;
  received = { method, url, headers: linesOf(rawHeaders), body, trailers: rawTrailers };
  const { status = 200, headers = TEXT, body: text = "hello", chunked, trailers = {} } = answer;
  const length = chunked || [204, 304].includes(status) ? {} : { "Content-Length": Buffer.byteLength(text) };
  response.writeHead(status, { Date: "Fri, 01 Jan 2027 00:00:00 GMT", ...headers, ...length }).addTrailers(trailers);
  response.end(text);
});

const NAMES = ["plain", "sleepy", "private", "bare"];
const DEV = `Cookie: ${as("dev").headers.cookie}`;
const OWNERS = { auth: { forward: { ...SIGN_IN, ownership: {} } } };
const only = (name: string, spec: object) => policy(name, { targetRefs: [{ name }], ...spec });
const podAnnotations = { "sandbox/listen": "false" };
const router = useRouter(
  [
    ...loginIn("default"),
    ...NAMES.map((name, index) => deployment(name, { podAnnotations, annotations: index > 1 ? { owner: "dev" } : {} })),
    only("sleepy", { sleep: { after: "1h" } }),
    only("private", OWNERS),
    only("bare", { ...OWNERS, responseHeaders: { remove: ["server", "Via", "Content-Security-Policy"] } }),
  ],
  {},
  async () => {
    for (const name of NAMES) {
      const server = createSocketServer((socket) => app.emit("connection", socket));
      await listen(server, router.addressOf("Deployment", name), 8089);
      router.own({ stop: () => server.close() });
    }
    router.own({ stop: () => shut(app) });
  },
);

/** Resolves to the request as the app got it, and the answer as the client did. */
async function exchange(url: string, name: string, { line = "GET /", headers = [], body = "", ...rest }: Exchange) {
  [answer, received] = [rest.answer ?? {}, undefined];
  const { hostname, port } = new URL(url);
  const socket = connect(Number(port), hostname);
  socket.write([`${line} HTTP/1.1`, `Host: ${name}.example.com`, "Connection: close", ...headers, "", ""].join("\r\n"));
  socket.write(body);
  const text = (await bodyOf(socket as never)).toString("latin1");
  const end = text.indexOf("\r\n\r\n");
  const [status, ...lines] = text.slice(0, end).split("\r\n");
  const answered = linesOf(lines.flatMap((one) => /^(.*?): ?(.*)$/.exec(one).slice(1)));
  return { request: received, answer: { status, headers: answered, body: text.slice(end + 4) } };
}

async function bothWays(name: string, sent: Exchange, more: string[] = []) {
  const direct = await exchange(`http://${router.addressOf("Deployment", name)}:8089`, name, sent);
  const proxied = await exchange(router.caddy.url, name, { ...sent, headers: [...(sent.headers ?? []), ...more] });
  const { headers } = proxied.request;
  assert.equal(headers.filter((line) => FORWARDED.test(line)).length, 3);
  proxied.request.headers = headers.filter((line) => !FORWARDED.test(line));
  return { direct, proxied };
}

for (const name of ["plain", "sleepy", "private"]) {
  describe(`a ${name} host changes nothing but X-Forwarded-* and its own guards`, () => {
    for (const [what, sent] of Object.entries(EXCHANGES)) {
      test(what, async () => {
        const hasCookie = sent.headers?.some((line) => line.startsWith("Cookie"));
        const login = name === "private" ? [DEV] : [];
        const withLogin = hasCookie && name === "private" ? { ...sent, headers: sent.headers.slice(0, 2) } : sent;
        const { direct, proxied } = await bothWays(name, withLogin, login);
        if (name === "private")
          proxied.answer.headers = proxied.answer.headers.filter((line) => !line.includes(": frame-ancestors "));
        assert.deepEqual(proxied, direct);
      });
    }
  });
}

describe("the differences that the docs list", () => {
  const added = ({ direct, proxied }, side: "request" | "answer") =>
    proxied[side].headers.filter((line) => !direct[side].headers.includes(line));

  for (const chunked of [false, true]) {
    test(`an untyped ${chunked ? "stream" : "body"} gets an empty type, and no guessed one`, async () => {
      const seen = await bothWays("plain", { answer: { headers: {}, body: "<html><script>1</script>", chunked } });
      assert.deepEqual(added(seen, "answer"), ["Content-Type: "]);
      assert.equal(seen.proxied.answer.body, seen.direct.answer.body);
    });
  }

  test("the names of headers get Go's capitals", async () => {
    const seen = await bothWays("plain", { headers: ["x-API-key: a"], answer: { headers: { ...TEXT, ETag: "a" } } });
    assert.deepEqual([added(seen, "request"), added(seen, "answer")], [["X-Api-Key: a"], ["Etag: a"]]);
  });

  test("a path with a character that a URL may not hold is escaped afresh", async () => {
    assert.equal((await bothWays("plain", { line: "GET /a%2Fb/{c}|" })).proxied.request.url, "/a/b/%7Bc%7D%7C");
  });

  test("Alt-Svc is dropped", async () => {
    const { proxied } = await bothWays("plain", { answer: { headers: { ...TEXT, "Alt-Svc": 'h3=":443"' } } });
    assert(!proxied.answer.headers.join().includes("Alt-Svc"));
  });
});

test("a WebSocket's handshake gets no header of Caddy's", async () => {
  const upgrade = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
  app.once("upgrade", (_, socket) => socket.end(upgrade));
  const { hostname, port } = new URL(router.caddy.url);
  const socket = connect(Number(port), hostname);
  socket.write("GET / HTTP/1.1\r\nHost: plain.example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
  const [head] = await once(socket, "data");
  socket.destroy();
  assert.equal(String(head).replace(/Date: .*\r\n/, ""), upgrade);
});

test("responseHeaders removes what Caddy adds: from the app's answers, from refusals and from our pages", async () => {
  answer = { headers: { ...TEXT, Via: "1.0 cache" } };
  const namesAt = async (name: string, visitor = {}) => {
    const { headers } = await call(router.caddy.url, { headers: { host: `${name}.example.com`, ...visitor } });
    return ["content-security-policy", "server", "via"].filter((one) => one in headers);
  };
  const visitors = [as("dev").headers, {}, as("eve").headers];
  assert.deepEqual(await Promise.all(visitors.map((one) => namesAt("private", one))), [
    ["content-security-policy", "via"],
    ["via"],
    ["server"],
  ]);
  assert.deepEqual(await Promise.all(visitors.map((one) => namesAt("bare", one))), [[], [], []]);
});
