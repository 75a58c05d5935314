import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { listen } from "../sandbox/network.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { range, until } from "../sandbox/waiting.ts";
import { median, nameAt } from "./measure.ts";
import { percent, row } from "./report.ts";
import type { Section } from "./section.ts";

const NAME = nameAt(99_999);
const HOST = `${NAME}.example.com`;
const CONNECTIONS = 16;
const LOAD_MS = 400;

export const throughput: Section = {
  name: "throughput",
  async atEachSize({ sandbox, size }, options) {
    const { perSecond, share } = await measureThroughput(sandbox, options.roundsAt(size));
    row("Requests/s to the last host", `${Math.round(perSecond)}, ${percent(share)} of a single route's`);
  },
};

/** Client and backend are bare sockets, so that nearly all of the time is Caddy's. */
async function requestsPerSecond(url: string) {
  const { hostname, port } = new URL(url);
  const request = `GET / HTTP/1.1\r\nHost: ${HOST}\r\n\r\n`;
  let answered = 0;
  const sockets = range(CONNECTIONS).map(() => {
    const socket = connect(Number(port), hostname).setEncoding("latin1");
    socket.write(request);
    return socket.on("data", (text: string) => {
      if (text.startsWith("HTTP/1.1 204")) answered++;
      socket.write(request);
    });
  });
  await sleep(LOAD_MS);
  for (const socket of sockets) socket.destroy();
  return answered / (LOAD_MS / 1000);
}

/** Through our Caddy to the host that sorts last, which ends its map, in turns with a Caddy that has that one route. */
async function measureThroughput(sandbox: Sandbox, rounds: number) {
  await sandbox.deploy(NAME, { annotations: { "default.port": "8090" } });
  const { address } = await sandbox.pod(NAME);
  const answer = (socket) =>
    socket.on("error", () => {}).on("data", () => socket.write("HTTP/1.1 204 No Content\r\n\r\n"));
  const backend = await listen(createServer(answer), address, 8090);
  const single = await sandbox.ownCaddy((port) => `http://${HOST}:${port} {\nreverse_proxy ${address}:8090\n}`);
  await until(async () => (await sandbox.request(HOST)).status === 204);
  await sandbox.quiet();

  const [one, ours] = [[], []];
  for (const _ of range(rounds)) {
    one.push(await requestsPerSecond(single.url));
    ours.push(await requestsPerSecond(sandbox.caddy.url));
  }
  backend.close();
  await Promise.all([single.stop(), sandbox.remove(NAME)]);
  await sandbox.quiet();
  return { perSecond: median(ours), share: median(ours.map((rate, round) => rate / one[round])) };
}
