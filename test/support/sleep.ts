import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import { locate, split } from "../sandbox/objects.ts";
import { isOldCaddy } from "../sandbox/programs.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";

/** The options of tests in which something has to fall asleep. */
export const needsActivityRecords = { skip: isOldCaddy() && "Caddy shows its activity from 2.11.2 on" };

/** Pings, one at a time, until it or the sandbox is stopped. */
export function keepPinging(sandbox: Sandbox, everyMs = 500): { stop(): Promise<void> } {
  let stopped = false;
  const ping = async () => {
    for (; !stopped; await sleep(everyMs)) await sandbox.relay.ping();
  };
  const pinging = ping();
  const stop = () => {
    stopped = true;
    return pinging;
  };
  return sandbox.own({ stop });
}

let canaries = 0;

/** Ways to wait for a sleep. Unless a test says otherwise, a policy for all of `default` asks for one. */
export function sleepChecks(sandbox: Sandbox) {
  const replicasOf = async (key: string) => (await sandbox.kube.get(...locate(key))).spec.replicas;
  const hasReplicas = (key: string, count: number) =>
    until(async () => assert.equal(await replicasOf(key), count, `replicas of ${key}`), { everyMs: 200 });
  const fallsAsleep = async (key: string) => {
    await hasReplicas(key, 0);
    await until(() => sandbox.kubelet.podsOf(split(key).join("/")).length === 0);
  };
  /** Waits for as long as it takes a new and idle Deployment to fall asleep. */
  const idleTimePasses = async (options = {}) => {
    const name = `canary-${canaries++}`;
    await sandbox.deploy(name, options);
    await fallsAsleep(name);
  };
  const podsOf = (keys: string[]) =>
    Promise.all(keys.map(async (key) => [key, (await replicasOf(key)) > 0, (await sandbox.pod(key)).name]));
  return {
    replicasOf,
    hasReplicas,
    fallsAsleep,
    /** Pings for only as long as it takes these to fall asleep, so that what a test wakes stays awake. */
    async putToSleep(...keys: string[]) {
      const pings = keepPinging(sandbox);
      await Promise.all(keys.map(fallsAsleep)).finally(pings.stop);
      await sandbox.quiet();
    },
    idleTimePasses,
    /** The same Pods are there after an idle time, so none has slept or been woken. */
    async staysAwake(...keys: string[]) {
      const before = await podsOf(keys);
      await idleTimePasses();
      assert.deepEqual(await podsOf(keys), before);
    },
    sleepOf: async (key: string) =>
      JSON.parse((await sandbox.cli("status", key, "-o", "json")).stdout).deployments[0].sleep,
  };
}

/** Opens a response that never ends. */
export async function openStream(caddy: CaddyProcess, name: string, headers = {}) {
  const request = get(`${caddy.url}/stream`, { agent: false, headers: { host: `${name}.example.com`, ...headers } });
  const [response] = await once(request, "response");
  assert.equal(response.on("error", () => {}).statusCode, 200);
  return { isOpen: () => !response.destroyed, close: () => request.destroy() };
}

/** Repeats a request for as long as `work` lasts. */
export async function whileRequesting(request: () => Promise<unknown>, work: Promise<unknown>) {
  let done = false;
  await Promise.all([work.finally(() => (done = true)), until(() => request().then(() => done), { everyMs: 500 })]);
}
