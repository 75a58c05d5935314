import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { READY_HOST } from "../../functions/render/matchers.ts";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import { preflightWithStockCaddy } from "../sandbox/preflight.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { seeded } from "../simulation/random.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";
import { audit } from "./audit.ts";
import { Churn } from "./churn.ts";
import { EdgeWatch } from "./edge.ts";
import { deployOwned, hostOf, openTerminal, ownerOf, StaleProbe, StrangerProbe } from "./probes.ts";
import { SleeperProbe, type Unserved } from "./sleepers.ts";

const { values: flags } = parseArgs({
  options: { short: { type: "boolean" }, seed: { type: "string", default: "1" } },
});
const { deployments, changes, limitMinutes } = flags.short
  ? { deployments: 40, changes: 300, limitMinutes: 8 }
  : { deployments: 500, changes: 5_000, limitMinutes: 30 };

const CHANGES_PER_SECOND = 12;
const PING_MS = 15_000;
const EVENT_DEADLINE_MS = 25_000;
/** The worst case that docs/guarantees.md states for lost events, to which an outage of the API server adds. */
const WINDOW_MS = PING_MS + EVENT_DEADLINE_MS;

setTimeout(() => {
  console.error(`The soak did not end within ${limitMinutes} minutes`);
  process.exit(1);
}, limitMinutes * 60_000).unref();

await preflightWithStockCaddy();
const random = seeded(Number(flags.seed));
const namespaces = ["team-a", "team-b"];
const sandbox = await new Sandbox().install({
  namespaces: [...namespaces, "sleepers", "platform"],
  flags: ["--caddy-replicas", "3", "--policy-namespace", "platform", "--sleep"],
});
await requireOwners(sandbox);
const { relay, kubelet } = sandbox;
const instances = [sandbox.activator, await sandbox.deployFunction()];
const { caddies } = kubelet;
const [steady, reloaded, killed] = caddies;
relay.subscriber = (request) => random.pick(instances).send(request);
Object.assign(kubelet, { drainMs: 0, reuseAddresses: true });

console.log(`Creating ${deployments} Deployments`);
const keys = range(deployments).map((index) => `${namespaces[index % 2]}/ws-${index}`);
await inParallel(keys, 8, (key) => deployOwned(sandbox, key));
await until(
  async () =>
    kubelet.running.size >= deployments + 3 && (await audit(sandbox, caddies, keys)).right === 3 * deployments,
  {
    timeoutMs: 300_000,
    everyMs: 2_000,
  },
);

// The first Deployment never changes, so only Caddy or a wrong sleep could close its terminals.
const [anchor, ...churned] = keys;
const sleepers = range(deployments / 20).map((index) => `sleepers/nap-${index}`);
const SLEEP = { sleep: { after: "5s" } };
await applyPolicy(sandbox, namespaces[0], "sleep", { targetRefs: [{ name: anchor.split("/")[1] }], ...SLEEP });
await applyPolicy(sandbox, "sleepers", "sleep", SLEEP);
await inParallel(sleepers, 8, (key) => deployOwned(sandbox, key));
// Each policy has had its first use by then.
for (const caddy of caddies)
  await until(async () => (await caddy.request(hostOf(sleepers[0]), as(ownerOf(sleepers[0])))).status === 200);
await sandbox.quiet();
const terminals = [];
const openTerminals = async () => {
  for (const caddy of [steady, reloaded])
    terminals.push(await until(() => openTerminal(caddy, anchor), { everyMs: 250 }));
};

const peak = { function: 0, caddy: 0 };
const noteMemory = () => {
  peak.function = Math.max(peak.function, ...instances.map(({ process }) => process.peakRssMb()));
  peak.caddy = Math.max(
    peak.caddy,
    ...caddies.map(({ processes }) => processes.reduce((sum, one) => sum + one.peakRssMb(), 0)),
  );
};

const edge = new EdgeWatch(caddies);

/** When a Caddy had lost its routes through a fault of its own. No other fault may fail a request to a sleeper. */
const downtimes: Array<{ caddy: CaddyProcess; cause: string; from: number; to: number }> = [];
async function takeDown(caddy: CaddyProcess, cause: string, fault: () => Promise<unknown>) {
  const from = Date.now();
  await fault();
  await until(async () => (await caddy.request(READY_HOST)).status === 200, { timeoutMs: 120_000 });
  downtimes.push({ caddy, cause, from, to: Date.now() });
}
const causeOf = ({ caddy, from, to }: Unserved) =>
  downtimes.find((down) => down.caddy === caddy && down.from <= to && from <= down.to)?.cause;

const disturb = (caddy: CaddyProcess, cause: string, fault: () => Promise<unknown>) =>
  edge.excusing(caddy, () => takeDown(caddy, cause, fault));

let outageMs = 0;
const killFunction = () => random.pick(instances).scaleToZero("SIGKILL");
const killCaddy = () => disturb(killed, "its proxy was killed", () => killed.stop().then(() => killed.start()));
const killTable = () =>
  takeDown(killed, "its table was killed", () => killed.table.stop().then(() => killed.table.start()));
const reloadCaddy = () =>
  disturb(reloaded, "its proxy was reloaded from its Caddyfile", () => until(() => reloaded.reload()));
const restartApiServer = async () => {
  const started = Date.now();
  await sandbox.plane.restartApiServer();
  outageMs = Date.now() - started;
};
const faults = [
  killFunction,
  reloadCaddy,
  killCaddy,
  killFunction,
  restartApiServer,
  killFunction,
  killTable,
  reloadCaddy,
  killFunction,
];

const events = { sent: 0, lost: 0 };
relay.drop = ({ attributes }) => {
  const lost = attributes.type !== "dev.knative.sources.ping" && random.chance(0.1);
  events.sent++;
  events.lost += Number(lost);
  return lost;
};
const done = new AbortController();
setMaxListeners(0, done.signal);
const probe = new StaleProbe(sandbox, caddies);
const strangers = new StrangerProbe(sandbox);
const naps = new SleeperProbe(sandbox);
const probing = Promise.all([
  ...[probe, strangers].map((one) => one.run(done.signal, () => [random.pick(keys), random.pick(caddies)])),
  ...sleepers.map((key) => naps.run(done.signal, key, caddies, random)),
]);
const pinging = setInterval(() => void relay.ping(), PING_MS);
const churn = new Churn(sandbox, random, churned);
const started = Date.now();

async function injectFaults() {
  for (const [index, fault] of faults.entries()) {
    await openTerminals();
    await until(() => churn.made >= (changes * (index + 1)) / (faults.length + 1), {
      timeoutMs: limitMinutes * 60_000,
    });
    noteMemory();
    console.log(`${churn.made} changes: ${fault.name}`);
    await fault();
  }
}

async function makeChanges() {
  while (churn.made < changes) await Promise.all([churn.change(), sleep(1_000 / CHANGES_PER_SECOND)]);
}

await Promise.all([injectFaults(), makeChanges()]);
const minutes = (Date.now() - started) / 60_000;
await until(
  async () =>
    (await sandbox.kube.list("Deployment")).every(
      ({ metadata, status }) => status.observedGeneration === metadata.generation,
    ),
  {
    timeoutMs: 120_000,
    everyMs: 1_000,
  },
);
done.abort();
await probing;
clearInterval(pinging);
await sandbox.quiet();
const pinged = (await relay.ping()).at(-1);
const { wrong, missing, orphaned, right } = await audit(sandbox, caddies, keys);
await sandbox.quiet();
await until(
  () =>
    relay
      .ping()
      .then(async () => (await sandbox.kube.list("Deployment", "sleepers")).every(({ spec }) => spec.replicas === 0)),
  { everyMs: 1_000, timeoutMs: 120_000 },
);
let stranded = 0;
for (const key of sleepers) if (!(await naps.visit(key, steady)) && !(await naps.visit(key, steady))) stranded++;
noteMemory();
const closed = (await Promise.all(terminals.map((echoes) => echoes()))).filter((open) => !open).length;
const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;

console.log(`
${churn.made} changes to ${deployments} Deployments in ${minutes.toFixed(1)} min; ${events.lost} of ${events.sent} events lost
After one last ping: ${wrong} wrong, ${missing} missing and ${orphaned} orphaned routes; ${right} right
WebSockets closed on a Caddy that stayed up: ${closed} of ${terminals.length}
Requests reset: ${edge.resets} of ${edge.requests}; reloads of a proxy: ${edge.reloads}
Outsiders admitted: ${strangers.admitted} of ${strangers.sent}; ${strangers.refused} got 401 or 403
Sleepers: ${naps.served} of ${naps.sent} requests served, ${naps.woken} after a wake; ${naps.wrong} by a wrong Pod, ${naps.repeated} twice; ${stranded} stranded
Longest stale window: ${seconds(probe.longestStaleMs)}
Wrong-pod answers: ${probe.wrongAnswers} in ${probe.requests} probes, for at most ${seconds(probe.longestWrongMs)}
Documented window: ${seconds(WINDOW_MS)}, plus ${seconds(outageMs)} without the API server
Peak RSS: function ${Math.round(peak.function)} MB, Caddy with its table ${Math.round(peak.caddy)} MB`);

for (const one of naps.unserved) {
  const when = `${seconds(one.from - started)} in, after ${seconds(one.to - one.from)}`;
  console.log(`Not served: ${one.key}, ${when}: ${one.outcome} Cause: ${causeOf(one) ?? "NO INJECTED FAULT"}`);
}

await sandbox.stop();
process.exit(
  pinged === 204 &&
    wrong +
      missing +
      orphaned +
      closed +
      strangers.admitted +
      naps.wrong +
      naps.repeated +
      stranded +
      edge.resets +
      edge.reloads ===
      0 &&
    naps.unserved.every(causeOf) &&
    naps.woken > 0 &&
    strangers.refused > 0 &&
    probe.longestWrongMs <= WINDOW_MS + outageMs
    ? 0
    : 1,
);
