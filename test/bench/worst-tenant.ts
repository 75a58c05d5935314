import { setTimeout as sleep } from "node:timers/promises";
import { policy } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { socketTo } from "../support/expect.ts";
import { greedy, largestPolicy } from "../support/greedy.ts";
import { LAST } from "./cluster.ts";
import { idle } from "./idle.ts";
import { ownerOf } from "./login.ts";
import { hostOf, median, nameAt, rightAnswer, timed } from "./measure.ts";
import { mb, ms, row, timesAsLong } from "./report.ts";
import type { Section } from "./section.ts";
import { PATIENT, restartProxy } from "./steps.ts";
import { requestsPerSecond } from "./traffic.ts";

const TENANT = "worst";
const COUNT = 40;
const EDIT_EVERY_MS = 500;

const editOf = (edit: number) => ({ requestHeaders: { set: { "X-Edit": String(edit) } } });

/** What a neighbour's change and requests cost, before and after one namespace has used up every budget. */
export const worstTenant: Section = {
  name: "worst-tenant",
  private: true,
  async atMainSize(cluster, { roundsAt }) {
    const { sandbox, size } = cluster;
    await cluster.allowSleep([TENANT], ["--allowed-domains", `${TENANT}=example.org`]);
    const quiet = await costsToNeighbour(sandbox, roundsAt(size));

    const names = range(COUNT).map((index) => `greedy-${index}`);
    await inParallel(range(COUNT), 4, (index) => {
      const object = greedy(TENANT, names[index], index % 2 ? "ports" : "hosts");
      object.metadata.annotations["gitspace.caddy.owner"] = ownerOf(names[index]);
      return sandbox.kube.create(object);
    });
    // One of its 100 policies is for all, so an edit of that touches everything. Each other has a Deployment of its own.
    await sandbox.kube.create(policy("all", editOf(0), TENANT));
    const others = range(99 - COUNT).map((index) => `small-${index}`);
    await inParallel(others, 4, (name) => sandbox.deploy(`${TENANT}/${name}`, { annotations: { owner: "dev" } }));
    await withFunctionPaused(sandbox, () =>
      inParallel([...[...names, ...others].entries()], 4, ([index, name]) =>
        sandbox.kube.create(largestPolicy(TENANT, index, name)),
      ),
    );
    await sandbox.quiet();

    const editing = new AbortController();
    const edits = keepEditing(sandbox, names[0], editing.signal);
    await until(async () => (await sandbox.request(hostOf(names[0]))).status === 503, PATIENT);
    const loud = await costsToNeighbour(sandbox, roundsAt(size));
    editing.abort();
    const sockets = await edits;

    const beside = (kind: "changes" | "requests") => `${timesAsLong(loud[kind], quiet[kind])} the quiet cost`;
    row("Beside the worst tenant, a change", `${ms(median(loud.changes))}, ${beside("changes")}`);
    row("Beside the worst tenant, a request", beside("requests"));
    row("Peak RSS: the proxy", `${mb(sandbox.caddy.process.peakRssMb())}, with ${sockets.length} of its sockets`);
    for (const socket of sockets) socket.close();
    // The peak would otherwise count at the next size too.
    await restartProxy(sandbox);
  },
};

/** So that 100 policies cost one reload, and leave the tenant its budget for the edits. */
async function withFunctionPaused({ activator }: Sandbox, work: () => Promise<unknown>) {
  activator.process.signal("SIGSTOP");
  await work().finally(() => activator.process.signal("SIGCONT"));
}

/** Edits a policy twice a second, and opens a socket after each edit, which keeps that config in memory. */
async function keepEditing(sandbox: Sandbox, name: string, signal: AbortSignal) {
  const sockets = [];
  for (let edit = 1; !signal.aborted && edit < 2_000; edit++) {
    await sandbox.kube.patch("RoutePolicy", TENANT, "all", { spec: editOf(edit) });
    await sleep(EDIT_EVERY_MS);
    await socketTo(sandbox.caddy, name).then(
      (socket) => sockets.push(socket),
      () => {},
    );
  }
  return sockets;
}

async function costsToNeighbour(sandbox: Sandbox, rounds: number) {
  const costs = { changes: [], requests: [] };
  const name = nameAt(1);
  for (const _ of range(2 * rounds)) {
    const old = await sandbox.pod(name);
    await sandbox.rollOut(name, { "sandbox/ready": "false" });
    const pod = await until(() => sandbox.pod(name, old), PATIENT);
    await idle(sandbox.caddy.processes);
    // The tenant's edits never pause, so each change begins at a moment of its own between two of them.
    await sleep(Math.random() * EDIT_EVERY_MS);
    costs.changes.push(
      await timed(() => Promise.all([pod.setReady(true), rightAnswer(sandbox.caddy.url, name, pod.name)])),
    );
    await idle(sandbox.caddy.processes);
    costs.requests.push(1 / (await requestsPerSecond(sandbox.caddy.url, hostOf(LAST))));
  }
  return costs;
}
