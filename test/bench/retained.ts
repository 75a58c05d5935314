import assert from "node:assert/strict";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import { policy } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range } from "../sandbox/waiting.ts";
import { Cluster } from "./cluster.ts";
import { growthPerSocket } from "./growth.ts";
import { hostOf, nameAt } from "./measure.ts";
import { fineMb, heading, row } from "./report.ts";
import type { Section } from "./section.ts";
import { restartProxy, syncFully, withoutEvents } from "./steps.ts";
import { inlineTwin } from "./twins.ts";

/** Caddy is told only how finely to note activity, so many of these render alike. A header makes each one differ. */
const sleepAt = (index: number) => ({ sleep: { after: `${10 + index}m` } });
const headerAt = (index: number) => ({ requestHeaders: { set: { "X-Policy": String(index) } } });

/** A new policy still reloads the proxy, and the old config then stays for as long as one of its WebSockets lives. */
export const retained: Section = {
  name: "retained",
  async alone({ tiny }) {
    const count = tiny ? 10 : 100;
    heading(`A proxy config that a socket retains, with owners and ${count} distinct policies`);
    const cluster = await Cluster.start();
    const { sandbox } = cluster;
    await cluster.grow(count);
    await cluster.makePrivate();

    const forEach = (work: (index: number) => Promise<unknown>) => inParallel(range(count), 16, work);
    await withoutEvents(sandbox, async () => {
      await sandbox.activator.scaleToZero();
      await forEach((index) =>
        sandbox.kube.create(policy(nameAt(index), { targetRefs: [{ name: nameAt(index) }], ...sleepAt(index) })),
      );
      await compare(sandbox, "Each with its own sleep", tiny);
      await forEach((index) => sandbox.kube.patch("RoutePolicy", "default", nameAt(index), { spec: headerAt(index) }));
      await compare(sandbox, "Also with its own header", tiny);
    });
    await sandbox.stop();
  },
};

async function compare(sandbox: Sandbox, what: string, tiny: boolean) {
  await restartProxy(sandbox);
  await sandbox.activator.scaleToZero();
  await syncFully(sandbox);
  for (const { status } of await sandbox.kube.list("RoutePolicy", "default"))
    assert.equal(status.conditions[0].status, "True", status.conditions[0].message);

  const inline = await inlineTwin(sandbox);
  for (const [which, caddy] of Object.entries({ "host table": sandbox.caddy, "inline map": inline })) {
    const { rss, live } = await costOfConfig(caddy, tiny);
    row(`${what}: ${which}`, `${fineMb(rss)} of RSS, ${fineMb(live)} live`);
  }
  await inline.stop();
}

/** Naming an object reloads the proxy and changes nothing else, so every retained config is the same size. */
const costOfConfig = (caddy: CaddyProcess, tiny: boolean) =>
  growthPerSocket(caddy, {
    host: hostOf(nameAt(0)),
    warmUp: tiny ? 1 : 5,
    sockets: tiny ? 3 : 30,
    async change(round) {
      assert.equal((await caddy.admin("POST", "/config/apps/http/@id", `reload-${round}`)).status, 200);
    },
  });
