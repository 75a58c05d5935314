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

function timeLeft(until: string): string {
  const minutes = Math.ceil((Date.parse(until) - Date.now()) / 60_000);
  if (minutes < 120) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} hours` : `${Math.floor(minutes / (24 * 60))} days`;
}

/** `Who` already tells the rest of an auth setting, and `-o json` has all of it. */
function briefly(setting: string, value: unknown): string {
  if (setting === "sleep") return JSON.stringify(value, (_, one) => (typeof one === "number" ? `${one}s` : one));
  if (setting !== "auth") return JSON.stringify(value);
  const { forward, basic } = Object(value);
  if (!forward) return basic ? "basic" : "none";
  return `forward to ${forward.upstream}${forward.path}${forward.ownership ? ", with ownership," : ""}`;
}

const settingsOf = ({ policy }: HostReport): string[] =>
  policy.map(
    ({ setting, value, policy: from, level, enforced }) =>
      `${setting}: ${briefly(setting, value)} from ${from} (${level} level${enforced ? ", enforced" : ""})`,
  );

export function detail(workload: WorkloadReport): string {
  const places = placesOf(workload);
  const [first = [], ...others] = places
    .filter(({ policy, upstream }) => upstream || policy.length > 0)
    .map(settingsOf);
  const common = first.filter((setting) => others.every((settings) => settings.includes(setting)));
  const hostRows = (host: HostReport): string[][] => [
    ["Host:", host.host],
    ["  State:", paintState(host.state)],
    ["  Upstream:", host.upstream || "-"],
    ...(host.who ? [["  Who:", host.who]] : []),
    ...(host.ending ?? []).map(({ who, until = "" }) => [
      "  Share ends:",
      `for ${who} at ${until}, in ${timeLeft(until)}`,
    ]),
    ...Object.entries(host.replicas).map(([replica, presence]) => [
      "  Caddy:",
      `${paintPresence(presence)} on ${replica}`,
    ]),
    ...settingsOf(host).flatMap((setting) => (common.includes(setting) ? [] : [["  Policy:", setting]])),
  ];
  const { sleep, steps = [] } = workload;
  const facts = [
    [`${workload.kind ?? "Workload"}:`, `${workload.namespace}/${workload.name}`],
    ...common.map((setting) => ["Policy:", setting]),
    ...places.flatMap(hostRows),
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
