import { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range } from "../sandbox/waiting.ts";
import { nameAt } from "./measure.ts";
import { heading, percent, row } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp, withoutEvents } from "./steps.ts";
import { bareServer, compareRates, requestsPerSecond } from "./traffic.ts";
import { tableTwin } from "./twins.ts";

/** What paths cost a request. Two twins of the stock Caddy, from before and after each host got three, take turns. */
export const paths: Section = {
  name: "paths",
  async alone({ mainSize: size, roundsAt }) {
    heading(`Paths on ${size} hosts`);
    const sandbox = await new Sandbox().install();
    const names = range(size).map(nameAt);
    const twinAfter = (work: () => Promise<unknown>) =>
      withoutEvents(sandbox, async () => {
        await sandbox.activator.scaleToZero();
        await work();
        await catchUp(sandbox);
        await sandbox.activator.scaleToZero();
        await sandbox.quiet();
        return tableTwin(sandbox);
      });

    const before = await twinAfter(async () => {
      await sandbox.deploy("zz", { podAnnotations: { "sandbox/listen": "false" } });
      await inParallel(names, 16, (name) => sandbox.deploy(name));
      await inParallel(names, 1, (name) => sandbox.pod(name));
    });
    const server = await bareServer((await sandbox.pod("zz")).address, 8089);
    const after = await twinAfter(() =>
      inParallel(range(size), 16, (index) => {
        const next = names[(index + 1) % size];
        const annotations = {
          paths: `/api=${next}, /api/v2=${next}, /hooks=${next}`,
          "paths-from": names.at(index - 1),
        };
        return sandbox.annotate(names[index], annotations);
      }),
    );
    const { perSecond, share } = await compareRates(
      4 * roundsAt(size),
      () => requestsPerSecond(before.url, "zz.example.com"),
      () => requestsPerSecond(after.url, "zz.example.com"),
    );
    row(
      "Requests/s to a host without paths",
      `${Math.round(perSecond)}, ${percent(share)} of that when no host has any`,
    );
    server.close();
    await sandbox.stop();
  },
};
