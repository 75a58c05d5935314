import http from "node:http";
import https from "node:https";
import { bodyOf, call, shut } from "../sandbox/http.ts";
import { listen } from "../sandbox/network.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

export interface Seen {
  method: string;
  path: string;
  headers: http.IncomingHttpHeaders;
  isWatch: boolean;
  /** Passes the request on to the real server. */
  forward(): ReturnType<typeof call>;
}

type Answer = { status: number; text?: string; bytes?: Buffer; headers?: object } | "reset" | undefined;

export const NEVER = new Promise<Answer>(() => {});

/** Sits in front of a real server. It passes on every request for which `fault` returns nothing. */
export async function faultProxy(sandbox: Sandbox, target: string, tls?: { cert: string; key: Buffer }) {
  const port = await sandbox.block.freePort();
  const agent = new (tls ? https : http).Agent({ keepAlive: Boolean(tls), ca: tls?.cert });
  const watches = new Map<http.IncomingMessage, Seen>();
  let stalled: RegExp | undefined;
  const proxy = {
    port,
    url: `${tls ? "https" : "http"}://127.0.0.1:${port}`,
    seen: [] as Seen[],
    fault: (_request: Seen): Answer | Promise<Answer> => undefined,
    /** Holds back what the watches on matching paths send, also on those that are opened later, until `heal`. */
    stall(pattern: RegExp) {
      stalled = pattern;
      for (const [stream, { path }] of watches) if (pattern.test(path)) stream.pause();
    },
    endWatches() {
      for (const stream of watches.keys()) stream.destroy();
    },
    heal() {
      proxy.fault = () => undefined;
      stalled = undefined;
      for (const stream of watches.keys()) stream.resume();
    },
    stop() {
      shut(server);
      agent.destroy();
    },
  };
  const relayWatch = (seen: Seen, response: http.ServerResponse) => {
    const request = (tls ? https : http).get(target + seen.path, { headers: seen.headers, agent }, (stream) => {
      response.writeHead(stream.statusCode, stream.headers).flushHeaders();
      watches.set(stream, seen);
      stream.on("data", (chunk) => response.write(chunk)).on("error", () => {});
      stream.on("close", () => watches.delete(stream) && response.end());
      if (stalled?.test(seen.path)) stream.pause();
    });
    request.on("error", () => response.destroy());
    response.on("close", () => request.destroy());
  };
  const handle = async (request, response) => {
    const {
      method,
      url: path,
      headers: { host: _, ...headers },
    } = request;
    const body = await bodyOf(request);
    const forward = () => call(target + path, { method, headers, body, agent });
    const seen = { method, path, headers, forward, isWatch: path.includes("watch=1") };
    proxy.seen.push(seen);
    const injected = await proxy.fault(seen);
    if (!injected && seen.isWatch) return relayWatch(seen, response);
    const answer = injected ?? (await seen.forward());
    if (answer === "reset") response.destroy();
    else response.writeHead(answer.status, answer.headers).end(answer.bytes ?? answer.text);
  };
  const listener = (request, response) => void handle(request, response).catch(() => response.destroy());
  const server = await listen(tls ? https.createServer(tls, listener) : http.createServer(listener), "127.0.0.1", port);
  return sandbox.own(proxy);
}

/** Restarts the function with such a proxy between it and the API server. */
export async function interceptKubernetes(sandbox: Sandbox) {
  const proxy = await faultProxy(sandbox, sandbox.kube.url, sandbox.plane.tls);
  sandbox.activator.env.KUBERNETES_SERVICE_PORT = String(proxy.port);
  await sandbox.activator.scaleToZero();
  return proxy;
}
