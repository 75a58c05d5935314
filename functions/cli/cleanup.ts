import type { Caddy } from "../caddy/caddy.ts";
import { hasStatus } from "../kube/client.ts";
import { hasSleepConditions } from "../kube/conditions.ts";
import { toPolicy, toStored, toWorkload } from "../kube/objects.ts";
import { pathOf, RESOURCES } from "../kube/resources.ts";
import { annotationsAreCurrent, statusIsCurrent, writePolicyStatus, writeStatus } from "../kube/status.ts";
import { type RawWorkload, RESOURCE_OF, withConditions } from "../kube/workloads.ts";
import { ALL, isListed, keyOf, kindsIn, type Workload, type WorkloadKind } from "../model/objects.ts";
import { formatSelector } from "../model/selector.ts";
import { isSelected } from "../plan/claims.ts";
import { markOf, mayWrite, roleForWorkload } from "../plan/installations.ts";
import { messageOf } from "../runtime/errors.ts";
import { forgetSleep, wake } from "../sleep/store.ts";
import { type Context, differenceIn, SELECTION } from "./context.ts";
import type { Printout } from "./output.ts";
import { lookAtCaddy } from "./snapshot.ts";

const ATTEMPTS = 8;

interface Released {
  workloads: string[];
  woken: string[];
}

export async function cleanup(context: Context, keepRoute: boolean): Promise<Printout> {
  const { namespaces, policyNamespace } = context.settings;
  const difference = differenceIn(context, SELECTION);
  if (difference && !keepRoute) {
    throw new Error(
      `${difference}. Cleanup would remove every route, so nothing was changed. Add --keep-route to leave Caddy alone`,
    );
  }
  const { views, errors }: Awaited<ReturnType<typeof lookAtCaddy>> = keepRoute
    ? { views: [], errors: [] }
    : await lookAtCaddy(context);
  const replicas: string[] = [];
  const { workloads, woken }: Released = { workloads: [], woken: [] };
  const noting = (work: Promise<unknown>): Promise<unknown> => work.catch((error) => errors.push(messageOf(error)));

  for (const { name, caddy } of views.filter(({ caddyState }) => caddyState)) {
    await noting(removeRoutes(caddy).then((removed) => removed && replicas.push(name)));
  }
  const isInside = await namespaceTest(context);
  for (const namespace of namespaces)
    await noting(releaseWorkloads(context, namespace, isInside, { workloads, woken }));
  for (const namespace of [...namespaces, ...(policyNamespace && !difference ? [policyNamespace] : [])]) {
    await noting(releasePolicies(context, namespace, isInside));
  }

  const lines = [
    ...replicas.map((name) => `route removed from ${name}`),
    ...woken.map((key) => `woke ${key}`),
    ...workloads.map((key) => `annotations removed from ${key}`),
  ];
  return {
    json: { replicas, deployments: workloads, woken, errors },
    text: lines.join("\n") || (errors.length > 0 ? "" : "Nothing to remove."),
    errors,
  };
}

/** Resolves to whether there was anything to remove. */
async function removeRoutes(caddy: Caddy): Promise<boolean> {
  let cause = "its config keeps changing";
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const observed = await caddy.observe();
    if (!observed.proxy.placement.ours && !observed.table?.revision) return attempt > 0;
    const result = await caddy.remove(observed);
    if ("message" in result) cause = result.message;
  }
  throw new Error(`Caddy at ${caddy.admin.url} kept our route: ${cause}`);
}

type NamespaceTest = (namespace: string) => boolean;

async function namespaceTest({ kube, settings }: Context): Promise<NamespaceTest> {
  const labelSelector = settings.namespaceSelector && formatSelector(settings.namespaceSelector);
  const list = labelSelector && (await kube.list(pathOf(RESOURCES.namespaces, ALL), toStored, { labelSelector }));
  const matching = list ? new Set(list.items.map(({ name }) => name)) : undefined;
  return (namespace) => isListed(settings, namespace) && (matching?.has(namespace) ?? true);
}

async function releaseWorkloads(
  context: Context,
  namespace: string,
  isInside: NamespaceTest,
  done: Released,
): Promise<void> {
  const { kube, settings } = context;
  const list = (kind: WorkloadKind) =>
    kube
      .list(pathOf(RESOURCE_OF[kind], namespace), (raw: RawWorkload) => ({
        ...toWorkload(raw, settings, kind),
        hasSleepConditions: hasSleepConditions(withConditions(kind, raw)),
      }))
      // StatefulSets may have been asleep when STATEFULSETS was turned off, so they count whenever the user may read them.
      .catch((error) =>
        hasStatus(error, 403) && !kindsIn(settings).includes(kind) ? { items: [] } : Promise.reject(error),
      );
  const lists = await Promise.all([list("Deployment"), list("StatefulSet")]);
  for (const workload of lists.flatMap(({ items }) => items)) {
    const selected = isInside(workload.namespace) && isSelected(workload, settings);
    if (selected || !differenceIn(context, SELECTION)) await release(context, workload, selected, done);
  }
}

/** Wakes what we put to sleep, and removes our annotations and conditions. */
async function release(
  { kube, home, settings }: Context,
  workload: Workload & { hasSleepConditions: boolean },
  selected: boolean,
  done: Released,
): Promise<void> {
  const isOurs = mayWrite(roleForWorkload(workload, settings, selected));
  if (isOurs && workload.sleep && (await wake(kube, workload))) done.woken.push(keyOf(workload));
  if (isOurs && (workload.sleep ?? workload.hasSleepConditions)) await forgetSleep(kube, workload);
  const status = { installation: home, route: isOurs ? {} : undefined };
  if (!statusIsCurrent(workload, status)) await writeStatus(kube, workload, status);
  if (!annotationsAreCurrent(workload, status)) done.workloads.push(keyOf(workload));
}

/** Another installation that reads these policies then takes their status over. */
async function releasePolicies(context: Context, namespace: string, isInside: NamespaceTest): Promise<void> {
  const { kube, home } = context;
  const { items } = await kube
    .list(pathOf(RESOURCES.policies, namespace), toPolicy)
    .catch((error) => (hasStatus(error, 403, 404) ? { items: [] } : Promise.reject(error)));
  for (const policy of items) {
    if (markOf(home, policy.marks) && (isInside(policy.namespace) || !differenceIn(context, SELECTION)))
      await writePolicyStatus(kube, policy, []);
  }
}
