// How Caddy's memory grows with open WebSockets, each of which keeps the config of its time.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { WebSocket } from "ws";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import { call } from "../sandbox/http.ts";
import { range, until } from "../sandbox/waiting.ts";
import { slope, sum } from "./measure.ts";

interface Series {
  host: string;
  /** Changes with no socket, after which the garbage that a change leaves has reached its usual level. */
  warmUp: number;
  sockets: number;
  change(round: number): Promise<unknown>;
}

/**
 * Opens a socket after each change. Resolves to the MB that each one adds, to the proxy and any table together.
 *
 * RSS rises and falls with Go's garbage, so it is sampled after every change, and its trend counts. The live memory
 * has no garbage in it, and shows whether that trend is real.
 */
export async function growthPerSocket(caddy: CaddyProcess, { host, warmUp, sockets, change }: Series) {
  const caddies = [...new Set([caddy, caddy.rows])];
  const live = async () => sum(await Promise.all(caddies.map(liveMb)));
  for (const round of range(warmUp)) await change(round);

  const liveBefore = await live();
  const open: WebSocket[] = [];
  const samples: number[][] = [];
  for (const round of range(sockets)) {
    await change(warmUp + round);
    // A proxy that has just reloaded may reset a connection.
    open.push(await until(() => openSocket(caddy.url, host)));
    samples.push(caddies.map(rssMb));
  }
  const liveAfter = await live();
  if (open.some(({ readyState }) => readyState !== WebSocket.OPEN)) throw new Error("A change closed a WebSocket");
  for (const socket of open) socket.terminate();

  return {
    rss: slope(samples.map(sum)),
    proxyRss: slope(samples.map(([proxy]) => proxy)),
    live: (liveAfter - liveBefore) / sockets,
    lastRss: sum(samples.at(-1)),
  };
}

async function openSocket(url: string, host: string) {
  const socket = new WebSocket(url.replace("http", "ws"), { headers: { host } }).on("error", () => {});
  await once(socket, "open");
  return socket;
}

/** Linux only. */
const rssMb = ({ process: { pid } }: CaddyProcess) =>
  Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;

/** Go's heap and stacks after a forced collection, from the profile that the Admin API serves. */
async function liveMb({ adminUrl }: CaddyProcess) {
  const [url, options] = adminUrl.startsWith("/") ? ["http://localhost", { socketPath: adminUrl }] : [adminUrl, {}];
  const collect = () => until(() => call(`${url}/debug/pprof/heap?gc=1&debug=1`, options));
  // Go's pools keep their buffers through one collection.
  await collect();
  const { text } = await collect();
  return sum([/^# HeapAlloc = (\d+)/m, /^# Stack = (\d+)/m].map((line) => Number(line.exec(text)[1]))) / 2 ** 20;
}
