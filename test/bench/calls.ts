import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { interceptKubernetes, type Seen } from "../support/fault-proxy.ts";
import { us } from "./contenders.ts";
import { sample } from "./latency.ts";
import { median, nameAt, rightAnswer, timed } from "./measure.ts";
import { heading, ms, row } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp, populate, routedStatus, withoutEvents } from "./steps.ts";
import { deployWorkspace } from "./workspace.ts";

const EVENTS = 40;
const LIMITS = { newDeployment: 20, idleEvents: 10 };

/** What listed namespaces cost a warm function, with one Deployment in each. A watch counts as one call to the API server. */
export const calls: Section = {
  name: "calls",
  async alone({ tiny }) {
    for (const count of tiny ? [5] : [20, 200]) await measure(count, tiny);
  },
};

async function measure(count: number, tiny: boolean) {
  const namespaces = range(count).map((index) => `team-${index}`);
  heading(`${namespaces.length} listed namespaces`);
  const sandbox = await new Sandbox().boot();
  await inParallel(namespaces, 16, (name) => sandbox.namespace(name));
  await sandbox.install({ namespaces });
  sandbox.activator.idleMs = 3_600_000;

  const keys = namespaces.map((namespace, index) => `${namespace}/${nameAt(index)}`);
  const proxy = await withoutEvents(sandbox, async () => {
    await sandbox.quiet();
    const proxy = await interceptKubernetes(sandbox);
    await populate(sandbox, keys);
    await catchUp(sandbox);
    for (const key of keys) await routedStatus(sandbox, key);
    await settled(sandbox, proxy);
    return proxy;
  });

  async function countCalls(what: string, limit: number, work: () => Promise<unknown>) {
    const before = proxy.seen.length;
    await work();
    await settled(sandbox, proxy);
    const requests = proxy.seen.slice(before);
    const missed = !tiny && requests.length > limit;
    row(`API calls for ${what}`, `${tally(requests)}${missed ? `; over the limit of ${limit}` : ""}`);
    if (missed) process.exitCode = 1;
  }
  await countCalls("a new Deployment", LIMITS.newDeployment, () => deployAndAwait(sandbox, namespaces[0], "new"));
  await countCalls(`${EVENTS} events that change nothing`, LIMITS.idleEvents, () => editUnread(sandbox, keys));
  await countCalls("a full resync", 5 * count + 20, () => catchUp(sandbox));
  const [resyncs, changes] = [[], []];
  for (const _ of range(tiny ? 1 : 5)) {
    resyncs.push(await timed(() => catchUp(sandbox)));
    changes.push((await sample(sandbox, us(sandbox), keys[0], false)).took);
  }
  row("Full resync", ms(median(resyncs)));
  row("One change", ms(median(changes)));
  await sandbox.stop();
}

/** Status writes and retries can follow an event's answer, so a quiet relay is not enough. */
const settled = (sandbox: Sandbox, proxy: { seen: Seen[] }) =>
  until(
    async () => {
      const before = proxy.seen.length;
      await Promise.all([sandbox.quiet(), sleep(1_000)]);
      return proxy.seen.length === before;
    },
    { timeoutMs: 600_000 },
  );

async function deployAndAwait(sandbox: Sandbox, namespace: string, name: string) {
  const key = `${namespace}/${name}`;
  await deployWorkspace(sandbox, key);
  await rightAnswer(sandbox.caddy.url, name, (await sandbox.pod(key)).name);
  await routedStatus(sandbox, key);
}

/**
 * Edits an unrelated annotation on Deployments and Pods in turn, until there have been enough events: a Deployment's
 * edit gives a second one, from its controller. Each edit waits for the last one's answer, so that few can be merged.
 */
async function editUnread(sandbox: Sandbox, keys: string[]) {
  const { kube, relay } = sandbox;
  let answered = 0;
  const onDelivered = () => answered++;
  relay.on("delivered", onDelivered);
  for (let edit = 0; edit < EVENTS && answered < EVENTS; edit++) {
    const key = keys[edit % keys.length];
    const [namespace, name] = key.split("/");
    const [kind, target] = edit % 2 === 0 ? ["Deployment", name] : ["Pod", (await sandbox.pod(key)).name];
    const before = answered;
    await kube.patch(kind, namespace, target, { metadata: { annotations: { "example.com/note": String(edit) } } });
    await until(() => answered > before && relay.pending === 0, { timeoutMs: 600_000 });
  }
  relay.off("delivered", onDelivered);
}

/** As in "5 (3 GET, 2 PATCH)". */
function tally(requests: Seen[]) {
  const verbs = requests.map(({ method, path }) => (/[?&]watch=/.test(path) ? "watch" : method));
  const parts = [...new Set(verbs)].map((verb) => `${verbs.filter((other) => other === verb).length} ${verb}`);
  return parts.length > 0 ? `${requests.length} (${parts.join(", ")})` : "0";
}
