import { isDeepStrictEqual } from "node:util";
import { NAMESPACE_LABEL } from "../../../eventing/generator/knative.ts";
import { needsTriggerForNamespaces, watchedNamespaces, watchesFor } from "../../../eventing/generator/watches.ts";
import { hasStatus } from "../../kube/client.ts";
import { lastResync } from "../../kube/lease.ts";
import { PART_OF_SELECTOR } from "../../kube/objects.ts";
import { NAME, pathOf, SOURCE_LABEL } from "../../kube/resources.ts";
import { ALL } from "../../model/objects.ts";
import { PING_GRACE_MS, pingsOf } from "../../model/ping.ts";
import { type Selector, selects } from "../../model/selector.ts";
import type { Context } from "../context.ts";
import { fail, failEach, notChecked, ok, type Verdict } from "../output.ts";
import { ownPods } from "./function.ts";

interface Filter {
  exact?: Record<string, string>;
  any?: Filter[];
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

/** The fields that we read of any of Knative's kinds. */
export interface KnativeObject {
  kind: string;
  metadata: { name: string; creationTimestamp?: string };
  spec?: {
    namespaceSelector?: { matchExpressions?: Selector };
    resources?: Array<{ kind: string }>;
    filters?: Filter[];
    schedule?: string;
    timezone?: string;
  };
  status?: { conditions?: Condition[]; latestCreatedRevisionName?: string };
}

export const conditionOf = ({ status }: KnativeObject, type: string): Condition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

/** Says why an object is not Ready, from any unmet condition but `Active`, which is false when scaled to zero. */
export function notReady(object: KnativeObject): string[] {
  const ready = conditionOf(object, "Ready");
  if (ready?.status === "True") return [];
  const unmet = [ready, ...(object.status?.conditions ?? [])].filter(
    (one) => one?.status !== "True" && one?.type !== "Active",
  );
  const why = unmet.find((one) => one?.message)?.message ?? unmet.find((one) => one?.reason)?.reason;
  return [`${object.kind} ${object.metadata.name} is not Ready${why ? `: ${why}` : ready ? "" : ": no status yet"}`];
}

async function listOurs({ kube, home }: Context, group: string, plural: string): Promise<KnativeObject[]> {
  try {
    const path = pathOf({ group: `${group}.knative.dev`, version: "v1", plural }, home);
    return (await kube.list(path, (raw: KnativeObject) => raw, { labelSelector: PART_OF_SELECTOR })).items;
  } catch (error) {
    throw hasStatus(error, 404) ? new Error(`Knative Eventing is not installed: the cluster has no ${plural}`) : error;
  }
}

export async function checkSources(context: Context): Promise<Verdict[]> {
  const sources = await listOurs(context, "sources", "apiserversources");
  const pings = await listOurs(context, "sources", "pingsources");
  const isWatched = (kind: string, namespace: string): boolean =>
    sources.some(({ spec: { resources = [], namespaceSelector } = {} }) => {
      const selector = namespaceSelector?.matchExpressions ?? [];
      const byLabels = namespace === ALL && isDeepStrictEqual(selector, context.settings.namespaceSelector);
      const there = namespaceSelector
        ? byLabels || selects(selector, { [NAMESPACE_LABEL]: namespace })
        : namespace === context.home;
      return there && resources.some((resource) => resource.kind === kind);
    });
  const gaps = watchesFor(context.settings, context.home).flatMap(({ namespaces, resources }) =>
    namespaces.flatMap((namespace) => {
      const kinds = resources.map(({ kind }) => kind).filter((kind) => !isWatched(kind, namespace));
      return kinds.length > 0 ? [`No ApiServerSource watches ${kinds.join(", ")} in namespace ${namespace}`] : [];
    }),
  );
  const adapters =
    sources.length > 0
      ? await ownPods(
          context.kube,
          context.home,
          `${SOURCE_LABEL} in (${sources.map(({ metadata }) => metadata.name)})`,
        )
      : [];
  const faults = [
    ...[...sources, ...pings].flatMap(notReady),
    ...adapters.filter(({ waitingReason }) => waitingReason).map(({ complaint }) => complaint),
    ...gaps,
    ...(pings.length > 0 ? [] : ["There is no PingSource"]),
  ];
  return failEach(faults, "Ready, and watching every listed namespace");
}

export async function checkTriggers(context: Context): Promise<Verdict[]> {
  const triggers = await listOurs(context, "eventing", "triggers");
  const exactOf = (filters: Filter[] = []): Record<string, string> =>
    Object.assign({}, ...filters.map(({ exact }) => exact));
  const filters = triggers.flatMap(({ spec }) => {
    const alternatives = spec?.filters?.find(({ any }) => any)?.any ?? [{}];
    return alternatives.map((alternative) => exactOf([...(spec?.filters ?? []), alternative]));
  });
  const passed = filters.filter(({ type, kind }) => !type && !kind).map(({ namespace = ALL }) => namespace);
  const gaps = watchedNamespaces(context.settings, context.home).filter(
    (namespace) => !passed.includes(namespace) && !passed.includes(ALL),
  );
  const lacksLabels =
    needsTriggerForNamespaces(context.settings, context.home) && !filters.some(({ kind }) => kind === "Namespace");
  const faults = [
    ...triggers.flatMap(notReady),
    ...gaps.map((namespace) => `No Trigger passes the events of namespace ${namespace}`),
    ...(lacksLabels ? ["No Trigger passes the events of Namespaces"] : []),
  ];
  return failEach(faults, "Ready, and passing every listed namespace");
}

export async function checkResync(context: Context): Promise<Verdict[]> {
  const last = await lastResync(context.kube, context.home);
  const [ping] = await listOurs(context, "sources", "pingsources");
  const minutes = Math.max(0, Math.round((Date.now() - Number(last)) / 60_000));
  const detail = last
    ? `The last successful full resync was at ${last.toISOString()}, ${minutes} min ago`
    : `Lease ${NAME} records no full resync yet`;
  const { schedule, timezone } = ping?.spec ?? {};
  if (!schedule) return [notChecked(`${detail}, and there is no schedule to judge by`)];
  const dueAt = pingsOf(schedule, timezone).nextRun(last ?? new Date(ping?.metadata.creationTimestamp ?? 0));
  if (dueAt && Date.now() > dueAt.getTime() + PING_GRACE_MS) {
    return [fail(`${detail}. A ping was due at ${dueAt.toISOString()}. See the function's log for why pings fail`)];
  }
  return [last ? ok(detail) : notChecked(`${detail}; the first ping makes one`)];
}
