import assert from "node:assert/strict";
import { Sandbox } from "../sandbox/sandbox.ts";
import { range, until } from "../sandbox/waiting.ts";
import { nameAt, rightAnswer } from "./measure.ts";
import { heading, mb, ms, row } from "./report.ts";
import type { Section } from "./section.ts";
import { PATIENT, populate } from "./steps.ts";

export const burst: Section = {
  name: "burst",
  async alone({ bursts, mainSize }) {
    for (const serial of range(bursts).flatMap(() => [false, true])) {
      heading(`${mainSize} new Deployments at once, ${serial ? "serial" : "concurrent"} delivery`);
      const sandbox = await (await new Sandbox().boot({ controllerQps: 100 })).install();
      const { lagMs, reloads, writes } = await measureBurst(sandbox, mainSize, serial);
      row("Last route after the last Pod", ms(lagMs));
      row("Reloads", `${reloads} of the proxy, ${writes} of the table`);
      row("Function's peak RSS", mb(sandbox.activator.process.peakRssMb()));
      await sandbox.stop();
    }
  },
};

/** New Deployments all at once, into an empty cluster. */
async function measureBurst(sandbox: Sandbox, size: number, serial: boolean) {
  const { relay, caddy, activator } = sandbox;
  relay.serial = serial;
  const [proxyLoads, tableLoads] = [caddy.loads, caddy.table.loads];
  const routed: string[] = [];
  const lastRoute = until(
    () => {
      const created = activator.logs.splice(0).filter((line) => line.includes('"route created"'));
      routed.push(...created.map((line) => JSON.parse(line).host.split(".")[0]));
      return routed.length >= size;
    },
    { ...PATIENT, everyMs: 5 },
  ).then(async () => {
    await rightAnswer(caddy.url, routed.at(-1), (await sandbox.pod(routed.at(-1))).name);
    return performance.now();
  });
  const lastPod = await populate(sandbox, range(size).map(nameAt));
  const lagMs = (await lastRoute) - lastPod;
  await sandbox.quiet();
  for (const name of range(size).map(nameAt)) {
    assert.equal((await sandbox.request(`${name}.example.com`)).headers["x-deployment"], `default/${name}`);
  }
  return { lagMs, reloads: caddy.loads - proxyLoads, writes: caddy.table.loads - tableLoads };
}
