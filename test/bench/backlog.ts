import { Agent } from "node:http";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { nameAt, rightAnswer, timed } from "./measure.ts";
import { ms, row } from "./report.ts";
import type { Section } from "./section.ts";
import { PATIENT } from "./steps.ts";

export const load: Section = {
  name: "load",
  async atMainSize({ sandbox, size }, { tiny }) {
    row(`Serial backlog of ${size} events`, ms(await measureBacklog(sandbox, size)));
    const swaps = tiny ? 5 : 100;
    const { requests, wrong, resets } = await measureSwaps(sandbox, swaps);
    row(`During ${swaps} Pod swaps`, `${wrong} wrong or empty answers and ${resets} resets in ${requests} requests`);
    if (wrong > 0) process.exitCode = 1;
  },
};

/** One event for each Deployment, none of which changes a route, queued up and then delivered one at a time. */
async function measureBacklog(sandbox: Sandbox, size: number) {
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
async function measureSwaps(sandbox: Sandbox, swaps: number) {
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
