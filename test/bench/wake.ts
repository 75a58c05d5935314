import assert from "node:assert/strict";
import { policy, split } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { applyPolicy } from "../support/login.ts";
import { idle } from "./idle.ts";
import { median, nameAt, rightAnswer, timed } from "./measure.ts";
import { percent, row, spread, timesAsLong } from "./report.ts";
import type { Section } from "./section.ts";
import { allFallAsleep, isScaledUp, watchFor } from "./sleepers.ts";
import { bareServer, compareRates, requestsPerSecond } from "./traffic.ts";

const REQUESTS_EACH = 10;
const SLEEPY = "sleepy";
/** Each group has a policy, and a namespace has 100 at most. */
const GROUPED = ["grouped-0", "grouped-1"];

/** What sleep costs a visitor, beside the cluster's other Deployments. */
export const wake: Section = {
  name: "wake",
  async atMainSize(cluster, { roundsAt, tiny }) {
    const { sandbox, size } = cluster;
    await cluster.allowSleep([SLEEPY, ...GROUPED]);
    await applyPolicy(sandbox, SLEEPY, "sleep", { sleep: { after: "5s" } });
    await measureThroughput(sandbox, 2 * roundsAt(size));

    const singles = range(roundsAt(size) + 1).map((index) => `single-${index}`);
    const crowd = range(tiny ? 5 : 200).map((index) => `crowd-${index}`);
    await inParallel([...singles, ...crowd], 8, (name) => sandbox.deploy(`${SLEEPY}/${name}`));
    await allFallAsleep(sandbox, [SLEEPY]);
    await measureSingles(sandbox, singles);
    await measureCrowd(
      sandbox,
      crowd.map((name) => `${SLEEPY}/${name}`),
      "woken at once",
    );
    await inParallel([...singles, ...crowd], 8, (name) => sandbox.remove(`${SLEEPY}/${name}`));
    await measureGroups(sandbox, crowd.length);
    await sandbox.quiet();
  },
};

async function measureGroups(sandbox: Sandbox, count: number) {
  const sites = range(count).map((index) => `${GROUPED[index % GROUPED.length]}/site-${index}`);
  const membersOf = (site: string) => [site, `${site}-api`, `${site}-db`];
  await inParallel(sites, 8, async (site) => {
    const targetRefs = membersOf(site).map((key) => ({ name: split(key)[1] }));
    await sandbox.kube.create(
      policy(split(site)[1], { targetRefs, sleep: { after: "5s", together: true } }, split(site)[0]),
    );
    for (const key of membersOf(site)) await sandbox.deploy(key, { annotations: { enabled: String(key === site) } });
  });
  await allFallAsleep(sandbox, GROUPED);
  await measureCrowd(sandbox, sites, "groups of three at once");
  await inParallel(sites.flatMap(membersOf), 8, (key) => sandbox.remove(key));
}

async function measureThroughput(sandbox: Sandbox, rounds: number) {
  // Their hosts are neighbours at the end of the map.
  const keys = ["default/zz-plain", `${SLEEPY}/zz-sleepy`];
  const backends = [];
  for (const key of keys) {
    await sandbox.deploy(key, { annotations: { "default.port": "8090" } });
    backends.push(await bareServer((await sandbox.pod(key)).address, 8090));
  }
  const [plain, sleepy] = keys.map((key) => `${key.split("/")[1]}.example.com`);
  for (const host of [plain, sleepy]) await until(async () => (await sandbox.request(host)).status === 204);
  await rest(sandbox);
  const rateAt = (host: string) => () => requestsPerSecond(sandbox.caddy.url, host);
  const { perSecond, share } = await compareRates(rounds, rateAt(plain), rateAt(sleepy));
  row("Requests/s to an awake host with sleep", `${Math.round(perSecond)}, ${percent(share)} of one without`);
  for (const backend of backends) backend.close();
  for (const key of keys) await sandbox.remove(key);
}

async function rest(sandbox: Sandbox) {
  await sandbox.quiet();
  await idle([sandbox.activator.process, ...sandbox.caddy.processes]);
}

/** Each write is timed until a watch shows it. The first round warms up, and does not count. */
async function measureSingles(sandbox: Sandbox, names: string[]) {
  const times = { write: [], scaleUp: [], answer: [], change: [] };
  for (const name of names) {
    const key = `${SLEEPY}/${name}`;
    await sandbox.rollOut(key, { "sandbox/ready": "false" });
    const labelled = await watchFor(sandbox, key, ({ metadata }) => metadata.labels?.timed);
    const scaledUp = await watchFor(sandbox, key, isScaledUp);
    await rest(sandbox);
    const label = () => sandbox.kube.patch("Deployment", SLEEPY, name, { metadata: { labels: { timed: "yes" } } });
    times.write.push(await timed(() => Promise.all([labelled.seen, label()])));
    await rest(sandbox);

    let answer: ReturnType<Sandbox["request"]>;
    times.scaleUp.push(
      await timed(() => {
        answer = sandbox.request(`${name}.example.com`, { method: "POST" });
        return scaledUp.seen;
      }),
    );
    const pod = await sandbox.pod(key);
    await rest(sandbox);
    times.answer.push(await timed(() => Promise.all([pod.setReady(true), answer])));
    assert.equal((await answer).headers["x-pod"], pod.name);

    const old = await sandbox.pod(nameAt(0));
    await sandbox.rollOut(nameAt(0), { "sandbox/ready": "false" });
    const next = await sandbox.pod(nameAt(0), old);
    await rest(sandbox);
    times.change.push(
      await timed(() => Promise.all([next.setReady(true), rightAnswer(sandbox.caddy.url, nameAt(0), next.name)])),
    );
  }
  // Other sections roll this Deployment out too, and expect its Pods to become Ready.
  await sandbox.rollOut(nameAt(0), { "sandbox/ready": null });
  const [write, scaleUp, answer, change] = Object.values(times).map((samples) => samples.slice(1));
  row(
    "A request to the scale-up",
    `${spread(scaleUp)}; ${timesAsLong(scaleUp, write)} a bare write's ${median(write).toFixed(1)} ms`,
  );
  row("Pod Ready to the held request's answer", `${spread(answer)}; one route change takes ${spread(change)}`);
}

async function measureCrowd(sandbox: Sandbox, keys: string[], what: string) {
  await rest(sandbox);
  const { loads } = sandbox.caddy;
  const arrivals: string[] = [];
  const onRequest = ({ url }) => url.startsWith("/crowd/") && arrivals.push(url);
  sandbox.kubelet.on("request", onRequest);
  const post = (key: string, index: number) =>
    sandbox.request(`${split(key)[1]}.example.com`, { method: "POST", path: `/crowd/${key}/${index}`, body: "x" }).then(
      ({ status, headers }) => (headers["x-deployment"] === key ? "served" : `status ${status}`),
      ({ code }) => code,
    );
  let outcomes: string[];
  const took = await timed(async () => {
    outcomes = await Promise.all(keys.flatMap((key) => range(REQUESTS_EACH).map((index) => post(key, index))));
  });
  await sandbox.quiet();
  sandbox.kubelet.off("request", onRequest);
  const failures = outcomes.filter((outcome) => outcome !== "served");
  assert(arrivals.length >= outcomes.length - failures.length);
  const parts = [
    `${failures.length} failed${[...new Set(failures)].map((one) => ` (${one})`).join("")}`,
    `${arrivals.length - new Set(arrivals).size} ran twice`,
    `${sandbox.caddy.loads - loads} reloads of the proxy`,
    `${(took / 1000).toFixed(1)} s`,
  ];
  row(`${keys.length} ${what}, ${REQUESTS_EACH} requests each`, parts.join("; "));
}
