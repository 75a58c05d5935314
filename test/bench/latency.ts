import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { split } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { range, until } from "../sandbox/waiting.ts";
import { chart, type Panel } from "./chart.ts";
import type { Contender } from "./contenders.ts";
import { idle } from "./idle.ts";
import { median, nameAt, podBehind, rightAnswer, timed } from "./measure.ts";
import { logAdminRequests, reloadMs } from "./reload.ts";
import { mb, ms, percent, row, spread, timesAsFast, timesAsLong } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp, PATIENT } from "./steps.ts";
import { deployWorkspace } from "./workspace.ts";

type Sample = Awaited<ReturnType<typeof sample>>;
type Result = { name: string; change: Sample[]; first: Sample[] };

const panels: Panel[] = [];
const times = (samples: Sample[]) => samples.map(({ took }) => took);

/** From the API write that makes a Pod routable to the first right answer through each contender's proxy. */
export const latency: Section = {
  name: "latency",
  async atEachSize(cluster, options) {
    const { sandbox, size } = cluster;
    const { us, baseline, traefik } = await cluster.contenders();
    await logAdminRequests(us.caddy);
    const results = await takeTurns(sandbox, [us, baseline, traefik], size, options.roundsAt(size));
    compare("One change", "change", results);
    reportOwnShare(results[0].change);
    cluster.publicChanges = times(results[0].change);
    compare("First route", "first", results);

    const bars = results.map(({ name, change }) => ({ name, ms: median(times(change)) }));
    panels.push({ title: `${size.toLocaleString("en")} Deployments`, bars });
    if (options.chart)
      writeFileSync(options.chart, chart("From the API write to the first right answer: one change, median", panels));
  },
};

/** The same for us alone, with owners and sleep, and the memory of an instance that has done that. */
export const privateLatency: Section = {
  name: "private-latency",
  private: true,
  async atEachSize(cluster, { roundsAt }) {
    const { sandbox, size, publicChanges } = cluster;
    const { us, traefik } = await cluster.contenders();
    await logAdminRequests(us.caddy);
    await pause(traefik);
    const samples: Sample[] = [];
    await catchUp(sandbox);
    await sandbox.quiet();
    for (const _ of range(roundsAt(size))) samples.push(await sample(sandbox, us, nameAt(size - 1), false));
    await resume(traefik);
    const against = publicChanges ? `; ${timesAsLong(times(samples), publicChanges)} as long as on a public one` : "";
    row("One change on a private host", spread(times(samples)) + against);
    reportOwnShare(samples);
    row("Peak RSS: the function", mb(us.controller().peakRssMb()));
  },
};

function compare(what: string, kind: "change" | "first", [ours, ...others]: Result[]) {
  row(`${what}: ${ours.name}`, spread(times(ours[kind])));
  for (const { name, [kind]: theirs } of others)
    row(
      `${what}: ${name}`,
      `${spread(times(theirs))}; we are ${timesAsFast(times(ours[kind]), times(theirs))} as fast`,
    );
}

/** All but Caddy's reload is ours, also the API write and the 5 ms between two probes. */
function reportOwnShare(samples: Sample[]) {
  const what = "One change: our share, without Caddy's reload";
  if (samples.some(({ reload }) => reload === undefined)) {
    process.exitCode = 1;
    return row(what, "unknown: Caddy's log shows no reload during a change");
  }
  const own = median(samples.map(({ took, reload }) => took - reload));
  const caddys = median(samples.map(({ reload }) => reload));
  row(what, `${ms(own)}, ${percent(own / caddys)} of the reload's ${ms(caddys)}`);
}

/**
 * Times one change and one new Deployment for each contender in turn, round after round. The others are paused
 * meanwhile, since one that watches Kubernetes would react to every turn, and take CPU from it.
 */
async function takeTurns(sandbox: Sandbox, contenders: Contender[], size: number, rounds: number) {
  const results = contenders.map(({ name }): Result => ({ name, change: [], first: [] }));
  const usual = sandbox.relay.subscriber;
  for (const contender of contenders) await pause(contender);

  // Round 0 warms each contender up, and does not count.
  for (const round of range(rounds + 1)) {
    for (const [index, contender] of contenders.entries()) {
      sandbox.relay.subscriber = contender.subscriber;
      await resume(contender);
      const change = await sample(sandbox, contender, nameAt(size - 1 - index), false);
      const first = await sample(sandbox, contender, `new-${size}-${round}-${index}`, true);
      await pause(contender);
      if (round === 0) continue;
      results[index].change.push(change);
      results[index].first.push(first);
    }
  }

  sandbox.relay.subscriber = usual;
  for (const contender of contenders) await resume(contender);
  await sandbox.quiet();
  return results;
}

const atRest = ({ controller, caddy }: Contender) => idle([controller(), ...(caddy?.processes ?? [])]);

/** A Caddy keeps running, to pass its readiness probe, but has finished its work by then. */
async function pause(contender: Contender) {
  await atRest(contender);
  contender.controller().signal("SIGSTOP");
}

async function resume(contender: Contender) {
  contender.controller().signal("SIGCONT");
  await contender.catchUp?.();
}

export async function sample(sandbox: Sandbox, contender: Contender, key: string, isNew: boolean) {
  const [, name] = split(key);
  const old = isNew ? undefined : await sandbox.pod(key);
  await (isNew ? deployWorkspace(sandbox, key, { held: true }) : sandbox.rollOut(key, { "sandbox/ready": "false" }));
  const pod = await until(() => sandbox.pod(key, old), PATIENT);
  const write = await contender.prepare(name, pod, isNew);
  await sandbox.quiet();
  await atRest(contender);
  assert.notEqual(await podBehind(contender.url, name), pod.name, `${contender.name} was right before the write`);

  const began = Date.now();
  const took = await timed(() => Promise.all([write(), rightAnswer(contender.url, name, pod.name)]));
  // Traefik's write leaves the Pod unready, and its rollout has to end before the next one.
  await pod.setReady(true);
  await sandbox.quiet();
  return { took, reload: contender.caddy && reloadMs(contender.caddy, began, began + took) };
}
