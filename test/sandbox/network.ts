import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { Unfit } from "./programs.ts";

export async function listen<T extends Server>(server: T, host: string, port: number) {
  await once(server.listen({ port, host, backlog: 4_096 }), "listening");
  return server;
}

const NO_ALIASES = `The sandbox's Pods need 127.x addresses, which this machine does not bind. On macOS, until the next reboot:
  for b in $(seq 10 25); do for c in 0 1 255; do for d in $(seq 1 254); do sudo ifconfig lo0 alias 127.$b.$c.$d up; done; done; done`;

export type Block = Awaited<ReturnType<typeof reserveBlock>>;

/** Takes 127.N.0.0/16 and a hundred ports, so that sandboxes can run side by side. Holding a socket is the lock. */
export async function reserveBlock() {
  for (let number = 10; number < 100; number++) {
    const lock = await listen(createServer(), `127.${number}.0.1`, 19999).catch((error) => {
      if (error.code === "EADDRNOTAVAIL") throw new Unfit(NO_ALIASES);
    });
    if (!lock) continue;
    let issued = 0;
    return {
      prefix: `127.${number}`,
      release: () => lock.close(),
      /** Below the range of outgoing connections, so that it stays free until it is used. */
      async freePort() {
        for (let tries = 0; tries < 100; tries++) {
          const port = 20000 + number * 100 + (issued++ % 100);
          const probe = await listen(createServer(), "127.0.0.1", port).catch(() => undefined);
          if (!probe) continue;
          await once(probe.close(), "close");
          return port;
        }
        throw new Error("No free port");
      },
    };
  }
  throw new Error("No free block of 127.x addresses");
}
