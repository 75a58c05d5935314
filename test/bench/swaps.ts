import { Agent } from "node:http";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { range } from "../sandbox/waiting.ts";
import { hostOf, nameAt, rightAnswer } from "./measure.ts";
import { row } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp } from "./steps.ts";

const NAMES = range(5).map(nameAt);

/** Rolls Pods while clients request their hosts without pause. No request is ever sent twice. */
export const swaps: Section = {
  name: "swaps",
  private: true,
  async atMainSize({ sandbox }, { tiny }) {
    const count = tiny ? 5 : 100;
    await catchUp(sandbox);
    await sandbox.quiet();
    const { loads } = sandbox.caddy;
    const outcomes = await underLoad(sandbox, async () => {
      for (const index of range(count)) await swap(sandbox, NAMES[index % NAMES.length]);
      await sandbox.quiet();
    });

    const failures = outcomes.filter((outcome) => outcome !== "served");
    const kinds = [...new Set(failures)].map((kind) => ` (${kind})`).join("");
    row(
      `Failed requests in ${count} Pod swaps`,
      `${failures.length} of ${outcomes.length}${kinds}; the proxy reloaded ${sandbox.caddy.loads - loads} times`,
    );
    if (failures.length > 0) process.exitCode = 1;
  },
};

async function swap(sandbox: Sandbox, name: string) {
  const old = await sandbox.pod(name);
  await sandbox.rollOut(name);
  await rightAnswer(sandbox.caddy.url, name, (await sandbox.pod(name, old)).name);
}

/** Resolves to what became of each request that was sent during `work`. */
async function underLoad({ caddy }: Sandbox, work: () => Promise<void>) {
  const agent = new Agent({ keepAlive: true });
  const visit = (name: string) =>
    caddy.requestOnce(hostOf(name), { agent }).then(
      ({ status, headers, text }) =>
        headers["x-deployment"] === `default/${name}` && text.startsWith("Hello") ? "served" : `status ${status}`,
      (error) => error.code ?? error.message,
    );
  const outcomes: string[] = [];
  let working = true;
  const clients = NAMES.map(async (name) => {
    while (working) outcomes.push(await visit(name));
  });
  await work().finally(() => {
    working = false;
  });
  await Promise.all(clients);
  agent.destroy();
  return outcomes;
}
