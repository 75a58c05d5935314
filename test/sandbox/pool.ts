// An API server takes seconds of CPU to start, so the files of a test run share a few. The runner keeps them, and a
// connection to its socket is a lease on one, which thus ends even if the test file crashes.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { type ApiServer, adminOf, startApiServer } from "./api-server.ts";
import { snapshot } from "./etcd.ts";
import { pathOf } from "./kube.ts";
import { temporaryFolder } from "./processes.ts";
import { until } from "./waiting.ts";

const poolPath = process.env.API_SERVER_POOL;

const linesOf = (socket: Socket) => createInterface({ input: socket }).on("error", () => {});

/** Returns undefined outside a test run. */
export function leaseApiServer() {
  return poolPath ? lease(poolPath) : undefined;
}

async function lease(path: string): Promise<ApiServer> {
  const socket = connect(path);
  const replies = linesOf(socket)[Symbol.asyncIterator]();
  async function ask(request: "access" | "halt" | "resume") {
    socket.write(`${request}\n`);
    const { done, value } = await replies.next();
    if (done) throw new Error(`The pool of API servers failed at "${request}". The test runner has printed why.`);
    return JSON.parse(value);
  }
  return {
    access: await ask("access"),
    halt: () => ask("halt"),
    resume: () => ask("resume"),
    release: () => once(socket.end(), "close"),
  };
}

async function startReusable() {
  const server = await startApiServer();
  const restore = await snapshot(server.etcdUrl);
  const kube = adminOf(server.access);
  // Controllers list from the API server's cache, which lags behind etcd.
  const isCached = async (kind: string) =>
    (await kube.send("GET", `${pathOf(kind)}?resourceVersion=0`)).items.length > 0;
  async function reset() {
    // A write that was under way when the lease ended can land after the first pass.
    await until(async () => (await restore()).wasClean);
    for (const kind of ["Deployment", "StatefulSet", "ReplicaSet", "Pod", "ServiceAccount"]) {
      await until(async () => !(await isCached(kind)), { timeoutMs: 10_000 });
    }
  }
  return { ...server, reset };
}

/** Lends API servers to the processes that this one starts. They end with this process. */
export async function startPool() {
  /** Each resolves once it has been reset, or to undefined if that failed. */
  const returned: Array<Promise<Awaited<ReturnType<typeof startReusable>> | undefined>> = [];

  async function lend(socket: Socket) {
    const requests = linesOf(socket)[Symbol.asyncIterator]();
    const server = (await returned.shift()) ?? (await startReusable());
    try {
      for await (const request of requests) {
        if (request === "halt" || request === "resume") await server[request]();
        socket.write(`${JSON.stringify(server.access)}\n`);
      }
    } finally {
      const discard = (error: Error) => {
        console.error(`An API server could not be reset, so another takes its place: ${error.message}`);
        return server.release().then(() => undefined);
      };
      returned.push(server.reset().then(() => server, discard));
    }
  }

  const path = join(temporaryFolder(), "pool");
  const listener = createServer((socket) => {
    lend(socket)
      .catch(console.error)
      .finally(() => socket.destroy());
  });
  await once(listener.listen(path), "listening");
  process.env.API_SERVER_POOL = path;
}
