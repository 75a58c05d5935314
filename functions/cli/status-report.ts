import type { EffectivePolicy, Origin } from "../plan/merge.ts";
import { nameOf, namespaceOf } from "../plan/model.ts";
import type { Verdict } from "../plan/plan.ts";
import { REASONS, type Refusal } from "../plan/reasons.ts";
import type { Route } from "../plan/table.ts";
import type { Survey } from "./survey.ts";

/** A route on one replica. `Absent` is right: it should not be there, and is not. */
export type Presence = "InSync" | "Absent" | "Missing" | "Stale" | "Unreachable";

export interface HostReport {
  host: string;
  upstream: string;
  /** `Routed`, or a reason. */
  state: string;
  replicas: Record<string, Presence>;
  policy: Array<Origin & { setting: string; value: unknown }>;
}

export interface DeploymentReport {
  namespace: string;
  name: string;
  hosts: HostReport[];
  problems: Array<Refusal & { fix: string }>;
}

type PresenceOf = (id: string) => HostReport["replicas"];

/** Every Deployment, and every route that has outlived its Deployment. */
export function reportsOf({ replicas, plan }: Survey): DeploymentReport[] {
  const states = replicas.map(({ name, snapshot, plan: own }) => {
    const presence = new Map<string, Presence>(snapshot?.table.routes.map(({ id }) => [id, "InSync"]));
    for (const { action, route } of own?.changes ?? [])
      presence.set(route.id, action === "create" ? "Missing" : "Stale");
    return (id: string): [string, Presence] => [name, snapshot ? (presence.get(id) ?? "Absent") : "Unreachable"];
  });
  const presenceOf: PresenceOf = (id) => Object.fromEntries(states.map((state) => state(id)));

  const verdicts = [...plan.verdicts.values()];
  const claimed = new Set(verdicts.flatMap(({ hosts }) => hosts.map(({ claim }) => claim.id)));
  const deletions = replicas
    .flatMap((replica) => replica.plan?.changes ?? [])
    .filter(({ route }) => !claimed.has(route.id));
  const orphans = new Map(deletions.map(({ route }) => [route.id, orphanReport(route, presenceOf)]));
  return [...verdicts.map((verdict) => verdictReport(verdict, presenceOf)), ...orphans.values()];
}

function verdictReport({ workload, hosts, refusals }: Verdict, presenceOf: PresenceOf): DeploymentReport {
  return {
    namespace: workload.namespace,
    name: workload.name,
    hosts: hosts.map(({ claim, route, refusal, effective }) => ({
      host: claim.host,
      upstream: route?.upstream ?? "",
      state: refusal?.reason ?? "Routed",
      replicas: presenceOf(claim.id),
      policy: effective ? settingsIn(effective) : [],
    })),
    problems: refusals.map((refusal) => ({ ...refusal, fix: REASONS[refusal.reason].fix })),
  };
}

const orphanReport = ({ id, owner, host, upstream }: Route, presenceOf: PresenceOf): DeploymentReport => ({
  namespace: namespaceOf(owner),
  name: nameOf(owner),
  hosts: [{ host, upstream, state: "Orphaned", replicas: presenceOf(id), policy: [] }],
  problems: [],
});

function settingsIn({ policy, origins }: EffectivePolicy): HostReport["policy"] {
  const { basic, forward } = policy.auth ?? {};
  const auth = basic ? { basic: { users: basic.users.map(({ name }) => name) } } : forward ? { forward } : "none";
  const values: Record<string, unknown> = { ...policy, auth };
  return Object.entries(origins).map(([setting, origin]) => ({ setting, value: values[setting], ...origin }));
}
