import { until } from "../sandbox/waiting.ts";
import { nameAt } from "./measure.ts";
import { percent, row } from "./report.ts";
import type { Section } from "./section.ts";
import { bareServer, compareRates, requestsPerSecond } from "./traffic.ts";

const NAME = nameAt(99_999);
const HOST = `${NAME}.example.com`;

/** Through our Caddy to the host that sorts last, which ends its map, in turns with a Caddy that has that one route. */
export const throughput: Section = {
  name: "throughput",
  async atEachSize({ sandbox, size }, options) {
    await sandbox.deploy(NAME, { annotations: { "default.port": "8090" } });
    const { address } = await sandbox.pod(NAME);
    const backend = await bareServer(address, 8090);
    const single = await sandbox.ownCaddy((port) => `http://${HOST}:${port} {\nreverse_proxy ${address}:8090\n}`);
    await until(async () => (await sandbox.request(HOST)).status === 204);
    await sandbox.quiet();

    const { perSecond, share } = await compareRates(
      options.roundsAt(size),
      () => requestsPerSecond(single.url, HOST),
      () => requestsPerSecond(sandbox.caddy.url, HOST),
    );
    row("Requests/s to the last host", `${Math.round(perSecond)}, ${percent(share)} of a single route's`);
    backend.close();
    await Promise.all([single.stop(), sandbox.remove(NAME)]);
    await sandbox.quiet();
  },
};
