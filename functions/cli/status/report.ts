/** The data that `status` prints, as text or as JSON. */

import { nameOf, namespaceOf, referenceOf, type WorkloadKind } from "../../model/objects.ts";
import { REASONS, type Refusal } from "../../model/reasons.ts";
import { belongsToPolicy } from "../../plan/home.ts";
import type { Access } from "../../plan/policy/access.ts";
import { isPublic } from "../../plan/policy/access.ts";
import type { EffectivePolicy, Origin } from "../../plan/policy/merge.ts";
import { describeShare } from "../../plan/policy/share.ts";
import { type HostResult, type Result, refusalsOf } from "../../plan/result.ts";
import { isOpen, type Route } from "../../plan/route.ts";
import type { Check } from "../output.ts";
import type { Snapshot } from "../snapshot.ts";
import type { SleepReport } from "./sleep.ts";

/** The state of a route on one replica. `Absent` is no fault: neither the plan nor the replica has the route. */
export type Presence = "InSync" | "Absent" | "Missing" | "Stale" | "Unreachable";

export interface HostReport {
  host: string;
  upstream: string;
  /** `Routed`, or a reason. */
  state: string;
  replicas: Record<string, Presence>;
  /** Who may enter, in words. Absent when the host has no route. */
  who?: string;
  access?: Access;
  /** The shares that end, and when. */
  ending?: Array<{ who: string; until?: string }>;
  policy: Array<Origin & { setting: string; value: unknown }>;
}

export interface WorkloadReport {
  /** Absent for a route whose workload is gone. */
  kind?: WorkloadKind;
  namespace: string;
  name: string;
  hosts: HostReport[];
  /** The prefixes on its hosts. `target` is absent where one leads to no workload that agrees. */
  paths?: Array<HostReport & { path: string; target?: string }>;
  problems: Array<Refusal & { fix: string }>;
  sleep?: SleepReport;
  /** For one workload, every step to the host that was asked about. In a list, only the steps that are not ok. */
  steps?: Check[];
}

type PresenceOf = (id: string) => HostReport["replicas"];

/** Reports on every workload, and on every route that has outlived its workload. */
export function reportsOf(
  { replicas, results }: Snapshot,
  sleepReports: ReadonlyMap<Result, SleepReport>,
): WorkloadReport[] {
  const states = replicas.map(({ name, caddyState, changes }) => {
    const presence = new Map<string, Presence>([...(caddyState?.routes.keys() ?? [])].map((id) => [id, "InSync"]));
    for (const { action, route } of changes) presence.set(route.id, action === "create" ? "Missing" : "Stale");
    return (id: string): [string, Presence] => [name, caddyState ? (presence.get(id) ?? "Absent") : "Unreachable"];
  });
  const presenceOf: PresenceOf = (id) => Object.fromEntries(states.map((state) => state(id)));

  const claimed = new Set(
    results.flatMap(({ hosts, paths = [] }) => [...hosts, ...paths].map(({ claim }) => claim.id)),
  );
  const deletions = replicas
    .flatMap((replica) => replica.changes)
    .filter(({ route }) => !claimed.has(route.id) && !belongsToPolicy(route));
  const orphans = new Map(deletions.map(({ route }) => [route.id, orphanReport(route, presenceOf)]));
  return [
    ...results.map((result) => ({ ...resultReport(result, presenceOf), sleep: sleepReports.get(result) })),
    ...orphans.values(),
  ];
}

/** Counts workloads by the state of their main host, the most common state first. */
export function countByState(workloads: readonly WorkloadReport[]): Record<string, number> {
  const counts = new Map<string, number>();
  for (const { hosts, problems } of workloads) {
    const state = hosts[0]?.state ?? problems[0]?.reason ?? "";
    counts.set(state, (counts.get(state) ?? 0) + 1);
  }
  return Object.fromEntries([...counts].sort(([, a], [, b]) => b - a));
}

function resultReport(result: Result, presenceOf: PresenceOf): WorkloadReport {
  const { workload, hosts, paths } = result;
  const hostReport = ({ claim, route, refusal, effective, guard }: HostResult): HostReport => ({
    host: claim.host,
    upstream: route?.upstream ?? "",
    state: refusal?.reason ?? "Routed",
    replicas: presenceOf(claim.id),
    who: route && whoMayEnter(route),
    access: route?.access,
    ending: guard?.shares.filter(({ until }) => until).map(describeShare),
    policy: effective ? settingsIn(effective) : [],
  });
  return {
    kind: workload.kind,
    namespace: workload.namespace,
    name: workload.name,
    hosts: hosts.map(hostReport),
    paths: paths?.map((one) => ({
      ...hostReport(one),
      path: String(one.route.path),
      target: one.target && referenceOf(one.target.workload),
    })),
    problems: refusalsOf(result).map((refusal) => ({ ...refusal, fix: REASONS[refusal.reason].fix })),
  };
}

const orphanReport = ({ id, workload, host, upstream }: Route, presenceOf: PresenceOf): WorkloadReport => ({
  namespace: namespaceOf(workload),
  name: nameOf(workload),
  hosts: [{ host, upstream, state: "Orphaned", replicas: presenceOf(id), policy: [] }],
  problems: [],
});

function settingsIn({ policy, origins }: EffectivePolicy): HostReport["policy"] {
  const { basic, forward } = policy.auth ?? {};
  const auth = basic ? { basic: { users: basic.users.map(({ name }) => name) } } : forward ? { forward } : "none";
  const values: Record<string, unknown> = { ...policy, auth };
  return Object.entries(origins).map(([setting, origin]) => ({ setting, value: values[setting], ...origin }));
}

function whoMayEnter({ config, access }: Route): string {
  const { auth, allowCIDRs } = config;
  const from = allowCIDRs ? `, from ${allowCIDRs.join(", ")}` : "";
  if (!isOpen(config)) return "nobody";
  if (auth?.basic) return `the users ${auth.basic.users.map(({ name }) => name).join(", ")}, by password${from}`;
  if (!auth?.forward || (access && isPublic(access))) return `anyone${from}`;
  if (!access) return `anyone whom the auth service admits${from}`;
  const denied = auth.forward.ownership?.deny ?? [];
  const but = denied.length > 0 ? `, but never ${denied.join(", ")}` : "";
  if (access.audience === "signed-in") return `anyone who is signed in${from}${but}`;
  const named = [`${access.owner} (owner)`, ...access.users, ...access.groups.map((name) => `group:${name}`)];
  return named.join(", ") + from + but;
}
