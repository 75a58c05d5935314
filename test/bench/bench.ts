import { cpus, totalmem } from "node:os";
import { preflightWithStockCaddy } from "../sandbox/preflight.ts";
import { versionOf } from "../sandbox/programs.ts";
import { backlog } from "./backlog.ts";
import { burst } from "./burst.ts";
import { calls } from "./calls.ts";
import { Cluster } from "./cluster.ts";
import { coldStart } from "./cold-start.ts";
import { coldWake } from "./cold-wake.ts";
import { firstStart } from "./first-start.ts";
import { idleCheck } from "./idle-check.ts";
import { latency, privateLatency } from "./latency.ts";
import { timed } from "./measure.ts";
import { memory } from "./memory.ts";
import { readOptions } from "./options.ts";
import { paths } from "./paths.ts";
import { policies } from "./policies.ts";
import { heading, row } from "./report.ts";
import { resync } from "./resync.ts";
import { retained } from "./retained.ts";
import type { Section } from "./section.ts";
import { sockets } from "./sockets.ts";
import { swaps } from "./swaps.ts";
import { privateThroughput, throughput } from "./throughput.ts";
import { wake } from "./wake.ts";
import { worstTenant } from "./worst-tenant.ts";

const SECTIONS = [
  burst,
  calls,
  policies,
  paths,
  retained,
  idleCheck,
  latency,
  resync,
  throughput,
  backlog,
  // One instance lives through the sections above. A section that restarts the function belongs below.
  memory,
  coldStart,
  coldWake,
  wake,
  firstStart,
  // The cluster stays private until it next grows, so these come last.
  privateLatency,
  privateThroughput,
  sockets,
  swaps,
  worstTenant,
];

const options = readOptions(SECTIONS.map(({ name }) => name));
const sections = SECTIONS.filter(({ name }) => options.only.includes(name));

await preflightWithStockCaddy("traefik");
const versions = (["caddy", "traefik", "kube-apiserver", "etcd"] as const).map((name) => `${name} ${versionOf(name)}`);
console.log(
  `${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB; Node ${process.version}, ${versions.join(", ")}`,
);

for (const { alone } of sections) await alone?.(options);

let cluster: Cluster | undefined;
for (const size of options.sizes) {
  const stepOf = ({ atEachSize, atMainSize }: Section) => atEachSize ?? (size === options.mainSize && atMainSize);
  const due = sections.filter(stepOf);
  if (due.length === 0) continue;
  heading(`${size} Deployments`);
  cluster ??= await Cluster.start();
  const setUpMs = await timed(() => cluster.grow(size));
  row("Set up", `${Math.round(setUpMs / 1000)} s; a Pod is ${await cluster.podBytes()} bytes of JSON`);
  for (const section of due) {
    if (section.private && !cluster.isPrivate) {
      heading(`${size} Deployments, with owners and sleep`);
      await cluster.makePrivate();
    }
    await stepOf(section)(cluster, options);
  }
}

await cluster?.sandbox.stop();
process.exit();
