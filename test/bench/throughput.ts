import type { Sandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { FIRST_IN_TRAEFIK, LAST, PRIVATE_IN_TRAEFIK } from "./cluster.ts";
import { idle } from "./idle.ts";
import { hostOf } from "./measure.ts";
import { percent, row } from "./report.ts";
import type { Section } from "./section.ts";
import { withoutEvents } from "./steps.ts";
import { compareRates, requestsPerSecond } from "./traffic.ts";
import { inlineTwin } from "./twins.ts";

const HOST = hostOf(LAST);

/** Through our Caddy to the table's last row, in turns with each other proxy. */
export const throughput: Section = {
  name: "throughput",
  async atEachSize(cluster, { roundsAt }) {
    const { sandbox, size } = cluster;
    const { traefik } = await cluster.contenders();
    const { address } = await sandbox.pod(LAST);
    const single = await sandbox.ownCaddy((port) => `http://${HOST}:${port} {\nreverse_proxy ${address}:8089\n}`);
    const inline = await inlineTwin(sandbox);
    await idle([sandbox.activator.process, traefik.controller(), inline.process, ...sandbox.caddy.processes]);

    const against = async (whose: string, url: string, host = HOST) =>
      row("Requests/s to a public host", await compare(sandbox, roundsAt(size), { whose, url, host }));
    await against("a single route's", single.url);
    await against("the inline map's", inline.url);
    await against("Traefik's to the host that it tries last", traefik.url);
    await against("Traefik's to the host that it tries first", traefik.url, hostOf(FIRST_IN_TRAEFIK));
    await Promise.all([single.stop(), inline.stop()]);
  },
};

export const privateThroughput: Section = {
  name: "private-throughput",
  private: true,
  async atEachSize(cluster, { roundsAt }) {
    const { sandbox, size } = cluster;
    const { traefik } = await cluster.contenders();
    await withoutEvents(sandbox, async () => {
      // It would write to Caddy once that has metrics on.
      await sandbox.activator.scaleToZero();
      const inline = await inlineTwin(sandbox);
      await sandbox.quiet();
      await idle([inline.process, traefik.controller(), ...sandbox.caddy.processes]);
      for (const other of [
        { whose: "the inline map's", url: inline.url, host: HOST },
        { whose: "Traefik's with ForwardAuth", url: traefik.url, host: hostOf(PRIVATE_IN_TRAEFIK) },
      ])
        row("Requests/s to a private host", await compare(sandbox, roundsAt(size), other));
      await inline.stop();
      row("The same with Caddy's metrics on", await withMetrics(sandbox, roundsAt(size)));
    });
  },
};

/** The option that `--monitoring` sets, turned on and off between runs. */
async function withMetrics({ caddy }: Sandbox, rounds: number) {
  const rateAfter = (method: string, value?: object) => async () => {
    await caddy.admin(method, "/config/apps/http/metrics", value);
    await requestsPerSecond(caddy.url, HOST);
    return requestsPerSecond(caddy.url, HOST);
  };
  const { share } = await compareRates(rounds, rateAfter("DELETE"), rateAfter("POST", {}));
  await caddy.admin("DELETE", "/config/apps/http/metrics");
  return `${percent(share)} of the rate without`;
}

async function compare({ caddy }: Sandbox, rounds: number, other: { whose: string; url: string; host: string }) {
  const theirs = () => requestsPerSecond(other.url, other.host);
  const ours = () => requestsPerSecond(caddy.url, HOST);
  // This also warms both up, and fills their pools.
  for (const rate of [theirs, ours]) await until(async () => (await rate()) > 0);
  const { perSecond, share } = await compareRates(2 * rounds, theirs, ours);
  return `${Math.round(perSecond)}, ${percent(share)} of ${other.whose}`;
}
