import assert from "node:assert/strict";
import { Agent } from "node:http";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { nameAt, rightAnswer, timed } from "./measure.ts";

const PATIENT = { timeoutMs: 1_800_000 };

/** Creates Deployments `from` to `to`, and resolves to the moment when the last Pod was Ready. */
export async function populate(sandbox: Sandbox, from: number, to: number) {
  const readyAt: number[] = [];
  const onReady = () => readyAt.push(performance.now());
  sandbox.kubelet.on("ready", onReady);
  await inParallel(range(to).slice(from), 16, (index) => sandbox.deploy(nameAt(index)));
  await until(() => readyAt.length >= to - from, PATIENT);
  sandbox.kubelet.off("ready", onReady);
  return readyAt.at(-1);
}

/** The controllers work through their queue in order, so one rollout shows that their backlog is gone. */
export async function awaitControllers(sandbox: Sandbox) {
  const old = await sandbox.pod(nameAt(0));
  await sandbox.rollOut(nameAt(0));
  await until(() => sandbox.pod(nameAt(0), old), PATIENT);
  await sandbox.quiet();
}

/** New Deployments all at once, into an empty cluster. */
export async function measureBurst(sandbox: Sandbox, size: number, serial: boolean) {
  const { relay, caddy, activator } = sandbox;
  relay.serial = serial;
  const loads = caddy.loads;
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
  const lastPod = await populate(sandbox, 0, size);
  const lagMs = (await lastRoute) - lastPod;
  await sandbox.quiet();
  for (const name of range(size).map(nameAt)) {
    assert.equal((await sandbox.request(`${name}.example.com`)).headers["x-deployment"], `default/${name}`);
  }
  relay.serial = undefined;
  return { lagMs, reloads: caddy.loads - loads };
}

/** One event for each Deployment, none of which changes a route, queued up and then delivered one at a time. */
export async function measureBacklog(sandbox: Sandbox, size: number) {
  const { relay, kube } = sandbox;
  const usual = relay.subscriber;
  let open: (value?: unknown) => void;
  const gate = new Promise((resolve) => {
    open = resolve;
  });
  relay.serial = true;
  relay.subscriber = (request) => gate.then(() => usual(request));
  const patch = { metadata: { labels: { touched: String(Date.now()) } } };
  await inParallel(range(size), 8, (index) => kube.patch("Deployment", "default", nameAt(index), patch));
  await until(() => relay.pending >= size);
  open();
  const took = await timed(() => until(() => relay.pending === 0, PATIENT));
  Object.assign(relay, { serial: undefined, subscriber: usual });
  return took;
}

/** Rolls Pods while clients request their hosts without pause. */
export async function measureSwaps(sandbox: Sandbox, swaps: number) {
  const names = range(5).map(nameAt);
  const agent = new Agent({ keepAlive: true });
  const counts = { requests: 0, wrong: 0, resets: 0 };
  const deadline = Date.now() + 600_000;
  let swapping = true;
  const client = async (name: string) => {
    while (swapping && Date.now() < deadline) {
      const answer = await sandbox.request(`${name}.example.com`, { agent }).catch(() => undefined);
      counts.requests++;
      if (!answer) counts.resets++;
      else if (answer.headers["x-deployment"] !== `default/${name}` || !answer.text.startsWith("Hello")) counts.wrong++;
    }
  };
  const clients = names.map(client);
  for (const swap of range(swaps)) {
    const name = names[swap % names.length];
    const old = await sandbox.pod(name);
    await sandbox.rollOut(name);
    await rightAnswer(sandbox.caddy.url, name, (await sandbox.pod(name, old)).name);
  }
  swapping = false;
  await Promise.all(clients);
  agent.destroy();
  await sandbox.quiet();
  return counts;
}
