import assert from "node:assert/strict";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { applyPolicy } from "../support/login.ts";
import { idle } from "./idle.ts";
import { median, nameAt, rightAnswer, timed } from "./measure.ts";
import { percent, row, spread, timesAsLong } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp, PATIENT } from "./steps.ts";
import { bareServer, compareRates, requestsPerSecond } from "./traffic.ts";

const REQUESTS_EACH = 10;
const SLEEPY = "sleepy";

/** What sleep costs a visitor, beside the cluster's other Deployments. */
export const wake: Section = {
  name: "wake",
  async atMainSize(cluster, { roundsAt, tiny }) {
    const { sandbox, size } = cluster;
    await cluster.allowSleep(SLEEPY);
    await applyPolicy(sandbox, SLEEPY, "sleep", { sleep: { after: "5s" } });
    await measureThroughput(sandbox, 2 * roundsAt(size));

    const singles = range(roundsAt(size) + 1).map((index) => `single-${index}`);
    const crowd = range(tiny ? 5 : 200).map((index) => `crowd-${index}`);
    await inParallel([...singles, ...crowd], 8, (name) => sandbox.deploy(`${SLEEPY}/${name}`));
    await until(
      async () => {
        await catchUp(sandbox);
        return (await sandbox.kube.list("Deployment", SLEEPY)).every(({ spec }) => spec.replicas === 0);
      },
      { ...PATIENT, everyMs: 2_000 },
    );
    await measureSingles(sandbox, singles);
    await measureCrowd(sandbox, crowd);
    await inParallel([...singles, ...crowd], 8, (name) => sandbox.remove(`${SLEEPY}/${name}`));
    await sandbox.quiet();
  },
};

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
  const watching = new AbortController();
  let onEvent = (_type, _object) => {};
  await sandbox.kube.watch("Deployment", {
    namespace: SLEEPY,
    signal: watching.signal,
    onEvent: (type, object) => onEvent(type, object),
  });
  const seen = (check: (object) => boolean) =>
    new Promise<void>((resolve) => {
      onEvent = (_type, object) => check(object) && resolve();
    });

  const times = { write: [], scaleUp: [], answer: [], change: [] };
  for (const name of names) {
    const key = `${SLEEPY}/${name}`;
    await sandbox.rollOut(key, { "sandbox/ready": "false" });
    await rest(sandbox);
    const label = () => sandbox.kube.patch("Deployment", SLEEPY, name, { metadata: { labels: { timed: "yes" } } });
    times.write.push(await timed(() => Promise.all([seen(({ metadata }) => metadata.labels?.timed), label()])));
    await rest(sandbox);

    let answer: ReturnType<Sandbox["request"]>;
    times.scaleUp.push(
      await timed(() => {
        answer = sandbox.request(`${name}.example.com`, { method: "POST" });
        return seen(({ metadata, spec }) => metadata.name === name && spec.replicas === 1);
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
  watching.abort();
  // Other sections roll this Deployment out too, and expect its Pods to become Ready.
  await sandbox.rollOut(nameAt(0), { "sandbox/ready": null });
  const [write, scaleUp, answer, change] = Object.values(times).map((samples) => samples.slice(1));
  row(
    "A request to the scale-up",
    `${spread(scaleUp)}; ${timesAsLong(scaleUp, write)} a bare write's ${median(write).toFixed(1)} ms`,
  );
  row("Pod Ready to the held request's answer", `${spread(answer)}; one route change takes ${spread(change)}`);
}

async function measureCrowd(sandbox: Sandbox, names: string[]) {
  await rest(sandbox);
  const { loads } = sandbox.caddy;
  const post = (name: string) =>
    sandbox.request(`${name}.example.com`, { method: "POST", body: "x" }).then(
      ({ status, headers }) => (headers["x-deployment"] === `${SLEEPY}/${name}` ? "served" : `status ${status}`),
      ({ code }) => code,
    );
  let outcomes: string[];
  const took = await timed(async () => {
    outcomes = await Promise.all(names.flatMap((name) => range(REQUESTS_EACH).map(() => post(name))));
  });
  await sandbox.quiet();
  const failures = outcomes.filter((outcome) => outcome !== "served");
  row(
    `${names.length} woken at once, ${REQUESTS_EACH} requests each`,
    `${failures.length} failed${[...new Set(failures)].map((one) => ` (${one})`).join("")}; ${sandbox.caddy.loads - loads} reloads of the proxy; ${(took / 1000).toFixed(1)} s`,
  );
}
