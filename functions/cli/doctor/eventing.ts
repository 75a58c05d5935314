import { isDeepStrictEqual } from "node:util";
import { NAMESPACE_LABEL } from "../../../eventing/generator/knative.ts";
import { watchedNamespaces, watchesFor } from "../../../eventing/generator/watches.ts";
import { PING_TYPE } from "../../http/subject.ts";
import { hasStatus } from "../../kube/client.ts";
import { lastResync } from "../../kube/lease.ts";
import { PART_OF_SELECTOR } from "../../kube/objects.ts";
import { NAME, pathOf } from "../../kube/resources.ts";
import { ALL } from "../../plan/model.ts";
import { type Selector, selects } from "../../plan/selector.ts";
import type { Context } from "../context.ts";
import { type Finding, findings } from "./finding.ts";

interface Filter {
  exact?: Record<string, string>;
  any?: Filter[];
}

interface KnativeObject {
  kind: string;
  metadata: { name: string };
  spec?: {
    namespaceSelector?: { matchExpressions?: Selector };
    resources?: Array<{ kind: string }>;
    filters?: Filter[];
  };
  status?: { conditions?: Array<{ type: string; status: string; reason?: string; message?: string }> };
}

async function listOurs({ kube, home }: Context, group: string, plural: string): Promise<KnativeObject[]> {
  try {
    const path = pathOf({ group: `${group}.knative.dev`, version: "v1", plural }, home);
    return (await kube.list(path, (raw: KnativeObject) => raw, { labelSelector: PART_OF_SELECTOR })).items;
  } catch (error) {
    throw hasStatus(error, 404) ? new Error(`Knative Eventing is not installed: the cluster has no ${plural}`) : error;
  }
}

function notReady({ kind, metadata, status }: KnativeObject): string[] {
  const ready = status?.conditions?.find(({ type }) => type === "Ready");
  return ready?.status === "True"
    ? []
    : [`${kind} ${metadata.name} is not Ready: ${ready?.message ?? ready?.reason ?? "no status yet"}`];
}

export async function checkSources(context: Context): Promise<Finding[]> {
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
  const faults = [
    ...[...sources, ...pings].flatMap(notReady),
    ...gaps,
    ...(pings.length > 0 ? [] : ["There is no PingSource"]),
  ];
  return findings("sources", faults, "Ready, and watching every listed namespace");
}

export async function checkTriggers(context: Context): Promise<Finding[]> {
  const triggers = await listOurs(context, "eventing", "triggers");
  const exactOf = (filters: Filter[] = []): Record<string, string> =>
    Object.assign({}, ...filters.map(({ exact }) => exact));
  const filters = triggers.flatMap(({ spec }) => {
    const alternatives = spec?.filters?.find(({ any }) => any)?.any ?? [{}];
    return alternatives.map((alternative) => exactOf([...(spec?.filters ?? []), alternative]));
  });
  const passed = filters.filter(({ type }) => type !== PING_TYPE).map(({ namespace = ALL }) => namespace);
  const gaps = watchedNamespaces(context.settings, context.home).filter(
    (namespace) => !passed.includes(namespace) && !passed.includes(ALL),
  );
  const faults = [
    ...triggers.flatMap(notReady),
    ...gaps.map((namespace) => `No Trigger passes the events of namespace ${namespace}`),
    ...(filters.some(({ type }) => type === PING_TYPE) ? [] : ["No Trigger passes the ping"]),
  ];
  return findings("triggers", faults, "Ready, and passing every listed namespace and the ping");
}

const OVERDUE_MINUTES = 60;

export async function checkResync({ kube, home }: Context): Promise<Finding[]> {
  const last = await lastResync(kube, home);
  if (!last)
    return [
      { check: "resync", result: "warn", detail: `Lease ${NAME} records no full resync yet; the first ping makes one` },
    ];
  const minutes = Math.max(0, Math.round((Date.now() - last.getTime()) / 60_000));
  const detail = `The last successful full resync was at ${last.toISOString()}, ${minutes} min ago`;
  return findings(
    "resync",
    minutes > OVERDUE_MINUTES ? [`${detail}. See the function's log for why pings fail`] : [],
    detail,
  );
}
