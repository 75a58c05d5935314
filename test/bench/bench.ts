import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { cpus, totalmem } from "node:os";
import { parseArgs } from "node:util";
import { preflight } from "../sandbox/preflight.ts";
import { versionOf } from "../sandbox/programs.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { range, until } from "../sandbox/waiting.ts";
import { chart, type Panel } from "./chart.ts";
import { measureColdStart } from "./cold-start.ts";
import { baseline, traefik, us } from "./contenders.ts";
import { measureLatency } from "./latency.ts";
import { awaitControllers, measureBacklog, measureBurst, measureSwaps, populate } from "./load.ts";
import { median, nameAt, quantile, timed } from "./measure.ts";
import { measureThroughput } from "./throughput.ts";

const { values: flags } = parseArgs({
  options: {
    tiny: { type: "boolean" },
    large: { type: "boolean" },
    chart: { type: "string" },
    only: { type: "string" },
    bursts: { type: "string", default: "1" },
  },
});
const { sizes, main, rounds, swaps } = flags.tiny
  ? { sizes: [10], main: 10, rounds: 1, swaps: 5 }
  : { sizes: [100, 1_000, ...(flags.large ? [10_000] : [])], main: 1_000, rounds: 9, swaps: 100 };

const row = (what: string, result: string) => console.log(`  ${what.padEnd(46)}${result}`);
const ms = (value: number) => `${Math.round(value)} ms`;
const spread = (values: number[]) => `${ms(median(values))} (p90 ${ms(quantile(values, 0.9))})`;

await preflight("traefik");
const versions = (["caddy", "traefik", "kube-apiserver", "etcd"] as const).map((name) => `${name} ${versionOf(name)}`);
console.log(
  `${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB; Node ${process.version}, ${versions.join(", ")}`,
);

if (flags.only !== "steady")
  for (const _ of range(Number(flags.bursts))) for (const serial of [false, true]) await burst(serial);
if (flags.only === "burst") process.exit();

const sandbox = await new Sandbox().install();
const { activator, relay } = sandbox;
activator.idleMs = 3_600_000;
const contenders = [us(sandbox), await baseline(sandbox), await traefik(sandbox, false), await traefik(sandbox, true)];
const panels: Panel[] = [];

for (const [index, size] of sizes.entries()) {
  console.log(`\n${size} Deployments`);
  await grow(sizes[index - 1] ?? 0, size);
  const samples = await measureLatency(sandbox, contenders, size, size > main ? 3 : rounds);
  for (const { name, change } of samples) row(`One change: ${name}`, spread(change));
  for (const { name, first } of samples) row(`First route: ${name}`, spread(first));
  panels.push({
    title: `${size.toLocaleString("en")} Deployments`,
    bars: samples.map(({ name, change }) => ({ name, ms: median(change) })),
  });

  await resync();
  const resyncs = [];
  for (const _ of range(Math.min(rounds, 5))) resyncs.push(await timed(resync));
  row("Full resync", ms(median(resyncs)));
  const { perSecond, share } = await measureThroughput(sandbox, 3 * rounds);
  row("Requests/s to the last host", `${Math.round(perSecond)}, ${Math.round(100 * share)}% of a single route's`);
  if (size === main) await underLoad(size);
  row("Peak RSS: function", `${Math.round(activator.process.peakRssMb())} MB`);
  for (const { name, peakRssMb } of contenders)
    if (peakRssMb) row(`Peak RSS: ${name}`, `${Math.round(peakRssMb())} MB`);
  if (size !== main) continue;
  const { bareMs, oursMs } = await measureColdStart(sandbox, rounds);
  row(
    "Process start to first event answered",
    `${ms(oursMs)}, ${(oursMs / bareMs).toFixed(1)}x a bare server's ${ms(bareMs)}`,
  );
}

if (flags.chart)
  writeFileSync(flags.chart, chart("From the API write to the first right answer: one change, median", panels));
await sandbox.stop();
process.exit();

async function burst(serial: boolean) {
  console.log(`\n${main} new Deployments at once, ${serial ? "serial" : "concurrent"} delivery`);
  const fresh = await (await new Sandbox().boot({ controllerQps: 100 })).install();
  const { lagMs, reloads } = await measureBurst(fresh, main, serial);
  row("Last route after the last Pod", ms(lagMs));
  row("Reloads of Caddy", String(reloads));
  row("Function's peak RSS", `${Math.round(fresh.activator.process.peakRssMb())} MB`);
  await fresh.stop();
}

async function resync() {
  assert.deepEqual(await relay.ping(), [204]);
}

/** Adds Deployments with the relay off, then brings each contender up to date. */
async function grow(from: number, to: number) {
  const { drop } = relay;
  relay.drop = () => true;
  await populate(sandbox, from, to);
  await awaitControllers(sandbox);
  relay.drop = drop;
  const addresses = new Map(
    [...sandbox.kubelet.running.values()].reverse().map(({ pod, address }) => [pod.metadata.labels.app, address]),
  );
  const backends = range(to).map((index): [string, string] => [nameAt(index), addresses.get(nameAt(index))]);
  for (const contender of contenders) await contender.fill(backends);
  await until(async () => (await relay.ping()).at(-1) === 204, { timeoutMs: 600_000 });
  await awaitControllers(sandbox);
}

async function underLoad(size: number) {
  row(`Serial backlog of ${size} events`, ms(await measureBacklog(sandbox, size)));
  const { requests, wrong, resets } = await measureSwaps(sandbox, swaps);
  row(`During ${swaps} Pod swaps`, `${wrong} wrong or empty answers and ${resets} resets in ${requests} requests`);
  if (wrong > 0) process.exitCode = 1;
}
