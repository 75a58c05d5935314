// Load with bare sockets at both ends, so that nearly all of the time is Caddy's.
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { listen } from "../sandbox/network.ts";
import { range } from "../sandbox/waiting.ts";
import { median } from "./measure.ts";

const CONNECTIONS = 16;
const LOAD_MS = 400;
const NO_CONTENT = "HTTP/1.1 204 No Content\r\n\r\n";

export const bareServer = (address: string, port: number, answer = (_request: string) => NO_CONTENT) =>
  listen(
    createServer((socket) =>
      socket
        .setEncoding("latin1")
        .on("error", () => {})
        .on("data", (request: string) => socket.write(answer(request))),
    ),
    address,
    port,
  );

/** Counts only the answers of a `bareServer`. */
export async function requestsPerSecond(url: string, host: string) {
  const { hostname, port } = new URL(url);
  const request = `GET / HTTP/1.1\r\nHost: ${host}\r\n\r\n`;
  let answered = 0;
  const sockets = range(CONNECTIONS).map(() => {
    const socket = connect(Number(port), hostname).setEncoding("latin1");
    // A proxy that has just reloaded may reset a connection.
    socket.on("error", () => {}).write(request);
    return socket.on("data", (text: string) => {
      if (text.startsWith("HTTP/1.1 204")) answered++;
      socket.write(request);
    });
  });
  await sleep(LOAD_MS);
  for (const socket of sockets) socket.destroy();
  return answered / (LOAD_MS / 1000);
}

/** Lets two measurements take turns. Resolves to the second's median, and to its median share of the first. */
export async function compareRates(rounds: number, first: () => Promise<number>, second: () => Promise<number>) {
  const pairs = [];
  for (const _ of range(rounds)) pairs.push([await first(), await second()]);
  return { perSecond: median(pairs.map(([, rate]) => rate)), share: median(pairs.map(([one, other]) => other / one)) };
}
