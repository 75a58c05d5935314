import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { nameAt, timed } from "./measure.ts";
import { ms, row } from "./report.ts";
import type { Section } from "./section.ts";
import { PATIENT } from "./steps.ts";

export const backlog: Section = {
  name: "backlog",
  async atMainSize({ sandbox, size }) {
    row(`Serial backlog of ${size} events`, ms(await measureBacklog(sandbox, size)));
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
