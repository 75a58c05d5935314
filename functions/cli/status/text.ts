import { keyOf, referenceOf } from "../../model/objects.ts";
import { checksTable, paint, table } from "../output.ts";
import type { HostReport, Presence, WorkloadReport } from "./report.ts";
import type { SleepReport } from "./sleep.ts";

const paintState = (state: string): string => paint(state === "Routed" ? "good" : "doubtful", state);

const paintPresence = (presence: Presence | undefined): string =>
  presence === undefined || presence === "Absent" ? "-" : paint(presence === "InSync" ? "good" : "bad", presence);

/** Lists a workload's hosts, and then the paths on them. */
const placesOf = ({ hosts, paths = [] }: WorkloadReport): HostReport[] => [
  ...hosts,
  ...paths.map((one) => ({ ...one, host: `${one.host}${one.path}${one.target ? ` -> ${one.target}` : ""}` })),
];

export function overview(workloads: readonly WorkloadReport[], replicas: readonly string[]): string {
  const rows = workloads.flatMap((workload) => {
    const { namespace, problems } = workload;
    const hosts = placesOf(workload);
    const shown =
      hosts.length > 0
        ? hosts
        : [{ host: "-", upstream: "", state: problems[0]?.reason ?? "", replicas: {} as HostReport["replicas"] }];
    return shown.map((host) => [
      namespace,
      referenceOf(workload),
      host.host,
      host.upstream || "-",
      paintState(host.state),
      ...replicas.map((replica) => paintPresence(host.replicas[replica])),
    ]);
  });
  const hosts = table([["NAMESPACE", "NAME", "HOST", "UPSTREAM", "STATE", ...replicas], ...rows]);
  return [hosts, warnings(workloads).join("\n")].filter(Boolean).join("\n\n");
}

export function countsLine(counts: Record<string, number>): string {
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const each = Object.entries(counts).map(([state, count]) => `${count} ${state}`);
  return `${total} ${total === 1 ? "workload" : "workloads"}: ${each.join(", ")}`;
}

/** Lists the problems that the table has no column for. Workloads with the same warning share a line. */
function warnings(workloads: readonly WorkloadReport[]): string[] {
  const affected = new Map<string, Set<string>>();
  for (const workload of workloads) {
    const { hosts, problems, sleep, steps = [] } = workload;
    const unseen =
      hosts.length > 0
        ? problems.filter(({ reason }) => !hosts.some(({ state }) => state === reason))
        : problems.slice(1);
    for (const text of [
      ...steps.flatMap(({ detail, fix }) => (fix ? detail : [])),
      ...unseen.map(({ message }) => message),
      ...(sleep?.warning ? [sleep.warning] : []),
    ]) {
      affected.set(text, (affected.get(text) ?? new Set<string>()).add(keyOf(workload)));
    }
  }
  return [...affected].map(
    ([text, [first, ...more]]) =>
      `${paint("doubtful", "warning")}: ${first}${more.length > 0 ? ` and ${more.length} more` : ""}: ${text}`,
  );
}

export function detail(workload: WorkloadReport): string {
  const hostRows = ({ host, upstream, state, replicas, who, policy }: HostReport): string[][] => [
    ["Host:", host],
    ["  State:", paintState(state)],
    ["  Upstream:", upstream || "-"],
    ...(who ? [["  Who:", who]] : []),
    ...Object.entries(replicas).map(([replica, presence]) => ["  Caddy:", `${paintPresence(presence)} on ${replica}`]),
    ...policy.map(({ setting, value, policy: from, level, enforced }) => [
      `  ${setting}:`,
      `${JSON.stringify(value)} from ${from} (${level} level${enforced ? ", enforced" : ""})`,
    ]),
  ];
  const { sleep, steps = [] } = workload;
  const facts = [
    [`${workload.kind ?? "Workload"}:`, `${workload.namespace}/${workload.name}`],
    ...placesOf(workload).flatMap(hostRows),
    ...(sleep ? sleepRows(sleep) : []),
  ];
  return [table(facts), checksTable("STEP", steps), table(fixesFor(workload))].filter(Boolean).join("\n\n");
}

function sleepRows({ detail, group, awake, timeZone, keptAwakeBy, warning }: SleepReport): string[][] {
  const rows = {
    "Sleep:": detail,
    "  Group:": group?.join(", "),
    "  Kept awake by:": group && keptAwakeBy?.deployment && `${keptAwakeBy.deployment} (${keptAwakeBy.cause})`,
    "  Hours:": awake && `${awake.join("; ")} (${timeZone})`,
    "  Warning:": warning,
  };
  return Object.entries(rows).flatMap(([name, value]) => (value ? [[name, value]] : []));
}

/** Lists each problem with its fix. The step that stops visitors comes last. */
function fixesFor({ problems, steps = [] }: WorkloadReport): string[][] {
  const others = problems
    .filter(({ reason }) => reason !== "NoReadyPod" && reason !== "Sleeping")
    .map(({ reason, message, fix }) => ({ detail: `${reason}: ${message}`, fix }))
    .filter(({ detail }) => !steps.some((step) => step.detail === detail));
  return [...others, ...steps].flatMap(({ detail, fix }) =>
    fix
      ? [
          ["Why:", detail],
          ["Change:", fix],
        ]
      : [],
  );
}
