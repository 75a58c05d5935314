import { until } from "../sandbox/waiting.ts";
import { growthPerSocket } from "./growth.ts";
import { ownerOf } from "./login.ts";
import { hostOf, nameAt } from "./measure.ts";
import { fineMb, mb, row } from "./report.ts";
import type { Section } from "./section.ts";
import { PATIENT, restartProxy, withoutEvents } from "./steps.ts";

const [VISITED, EDITED] = [nameAt(0), nameAt(5)];

/** What it costs when a terminal is opened between every two route changes, and none is closed. */
export const sockets: Section = {
  name: "sockets",
  private: true,
  async atEachSize({ sandbox }, { tiny }) {
    const { caddy } = sandbox;
    /** Gives a workspace away, or back, and waits until its first owner notices. */
    async function change(round: number) {
      const [owner, status] = round % 2 === 0 ? ["stranger", 403] : [EDITED, 200];
      await sandbox.annotate(EDITED, { owner: ownerOf(owner) });
      await until(async () => (await caddy.requestOnce(hostOf(EDITED))).status === status, PATIENT);
    }
    const series = { host: hostOf(VISITED), warmUp: tiny ? 2 : 20, sockets: tiny ? 4 : 300, change };

    // The function's own watches show it each edit. Its status writes would bury those under thousands of events.
    await withoutEvents(sandbox, async () => {
      await restartProxy(sandbox);
      const { loads } = caddy;
      const { rss, proxyRss, live, lastRss } = await growthPerSocket(caddy, series);
      row(
        "Caddy's RSS for each socket between two changes",
        `${fineMb(rss)} (the proxy's ${fineMb(proxyRss)}; live memory ${fineMb(live)})`,
      );
      row(`After ${series.sockets} such sockets`, `${mb(lastRss)}; the proxy reloaded ${caddy.loads - loads} times`);
    });
  },
};
