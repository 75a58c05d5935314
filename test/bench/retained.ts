import { once } from "node:events";
import { WebSocket } from "ws";
import { range, until } from "../sandbox/waiting.ts";
import { nameAt } from "./measure.ts";
import { mb, row } from "./report.ts";
import type { Section } from "./section.ts";

/** Each config stays in Caddy's memory for as long as a WebSocket that it opened lives. */
export const retained: Section = {
  name: "retained",
  async atMainSize({ sandbox }, { tiny }) {
    const { json: route } = await sandbox.caddy.admin("GET", "/id/caddy-router");
    const caddy = await sandbox.ownCaddy((port) => `:${port} {\nrespond 404\n}`);
    const reload = (index: number) =>
      until(
        async () =>
          (await caddy.admin("PATCH", "/config/apps/http/servers/srv0/routes", [route, { "@id": `n${index}` }]))
            .status === 200,
      );
    const count = tiny ? 3 : 200;
    for (const index of range(count / 10)) await reload(-1 - index);
    const alone = caddy.process.peakRssMb();
    for (const index of range(count)) {
      await reload(index);
      await until(() =>
        once(
          new WebSocket(caddy.url.replace("http", "ws"), { headers: { host: `${nameAt(1)}.example.com` } }).on(
            "error",
            () => {},
          ),
          "open",
        ),
      );
    }
    const peak = caddy.process.peakRssMb();
    row(
      "Caddy's peak RSS",
      `${mb(alone)}, and ${mb(peak)} with ${count} retained configs: ${((peak - alone) / count).toFixed(2)} MB each`,
    );
    await caddy.stop();
  },
};
