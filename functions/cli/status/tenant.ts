/**
 * `status` for someone who may not read the installation's settings. A plan made from guessed settings would be wrong, so
 * this shows only what the function has written to the workload, and what its Events and its Pod say.
 */
import type { CoreV1Event } from "@kubernetes/client-node";
import { hasStatus, type KubeClient } from "../../kube/client.ts";
import { toPod, toWorkload } from "../../kube/objects.ts";
import { NAME, pathOf, RESOURCES } from "../../kube/resources.ts";
import { type RawWorkload, RESOURCE_OF } from "../../kube/workloads.ts";
import { WRITTEN } from "../../model/annotations.ts";
import { parseReference } from "../../model/names.ts";
import { compare, referenceOf, type Workload, type WorkloadKind } from "../../model/objects.ts";
import { REASONS, type Reason } from "../../model/reasons.ts";
import { formatSelector, parseSelector } from "../../model/selector.ts";
import { messageOf } from "../../runtime/errors.ts";
import { checkPod } from "../checks/pod.ts";
import {
  type Check,
  checksTable,
  fail,
  named,
  notChecked,
  ok,
  type Printout,
  table,
  type Verdict,
  warn,
} from "../output.ts";
import { addressIn } from "./status.ts";

interface Found {
  workload: Workload;
  podSelector: string;
}

const MAX_EVENTS = 3;

async function workloadsIn(kube: KubeClient, namespace: string): Promise<Found[]> {
  const list = (kind: WorkloadKind) =>
    kube.list(pathOf(RESOURCE_OF[kind], namespace), (raw: RawWorkload): Found => {
      const { matchLabels = {}, matchExpressions = [] } = raw.spec?.selector ?? {};
      const labels = Object.entries(matchLabels).map((label) => label.join("="));
      return {
        workload: toWorkload(raw, { hostLabel: undefined, labelSelector: [] }, kind),
        podSelector: formatSelector([...parseSelector(labels.join()), ...(matchExpressions as never[])]),
      };
    });
  const statefulSets = list("StatefulSet").catch((error) =>
    hasStatus(error, 403) ? { items: [] } : Promise.reject(error),
  );
  return (await Promise.all([list("Deployment"), statefulSets])).flatMap(({ items }) => items);
}

/** `wanted` may name another namespace than the usual one. */
export async function tenantStatus(
  kube: KubeClient,
  home: string,
  usual: string,
  wanted: string | undefined,
): Promise<Printout> {
  const { name } = addressIn(wanted ?? "");
  const [, namespace = usual, local = name] = (!parseReference(name) && /^([^/]+)\/(.+)$/.exec(name)) || [];
  const all = await workloadsIn(kube, namespace);
  const unchecked = `You may not read the installation in namespace ${home}, so its settings, policies and Caddy are not checked`;
  if (wanted === undefined) {
    const deployments = all.map(({ workload }) => summaryOf(workload));
    const rows = deployments.map(({ name, url = "-", reason }) => [
      namespace,
      name,
      url,
      reason ?? (url === "-" ? "-" : "Routed"),
    ]);
    const text = `${table([["NAMESPACE", "NAME", "HOST", "STATE"], ...rows])}\n\n${unchecked}.`;
    return { json: { deployments, errors: [] }, text, errors: [] };
  }

  const found = all.find(
    ({ workload }) =>
      [workload.name, workload.annotations[WRITTEN.url]].includes(local) ||
      parseReference(local) === referenceOf(workload),
  );
  if (!found)
    throw new Error(
      `No workload in namespace ${namespace} has the name or main host ${local}. For another namespace, give NAMESPACE/NAME`,
    );
  const steps: Check[] = [
    named("route", checkStatus(found.workload)),
    ...(await eventsOf(kube, found.workload)).map((verdict) => named("events", verdict)),
    named("pod", await checkPodOf(kube, found)),
    named("installation", notChecked(unchecked)),
  ];
  const changes = steps.flatMap(({ fix }) => (fix ? [["Change:", fix]] : []));
  const errors = steps
    .filter(({ result }) => result === "fail")
    .map(({ check }) => `The step "${check}" fails for ${name}`);
  const report = { ...summaryOf(found.workload), steps: steps.map(({ check, ...rest }) => ({ step: check, ...rest })) };
  return {
    json: { deployments: [report], errors },
    text: `${checksTable("STEP", steps)}\n\n${table(changes)}`.trim(),
    errors,
  };
}

const summaryOf = (workload: Workload) => ({
  namespace: workload.namespace,
  name: referenceOf(workload),
  url: workload.annotations[WRITTEN.url],
  reason: workload.annotations[WRITTEN.reason],
});

function checkStatus(workload: Workload): Verdict {
  const { url, reason } = summaryOf(workload);
  if (!url && !reason)
    return fail("The function has written no status to it", "Ask your administrator whether it is selected");
  if (!reason || reason === "Sleeping") return ok(`Its status has the host ${url}`);
  const fix = Object.hasOwn(REASONS, reason) ? REASONS[reason as Reason].fix : undefined;
  return url
    ? warn(`Its status has the host ${url}, and the reason ${reason}`, fix)
    : fail(`Its status has the reason ${reason}`, fix);
}

/** The latest that we wrote. An Event is history, so none fails the check. */
async function eventsOf(kube: KubeClient, { namespace, uid }: Workload): Promise<Verdict[]> {
  const listed = await kube.list(pathOf(RESOURCES.events, namespace), (raw: CoreV1Event) => raw).catch(messageOf);
  if (typeof listed === "string") return [notChecked(listed)];
  return listed.items
    .filter(({ involvedObject, source }) => involvedObject.uid === uid && source?.component === NAME)
    .sort((a, b) => compare(String(a.lastTimestamp), String(b.lastTimestamp)))
    .slice(-MAX_EVENTS)
    .map(({ type, lastTimestamp, message }) => (type === "Warning" ? warn : ok)(`${lastTimestamp}: ${message}`));
}

async function checkPodOf(kube: KubeClient, { workload, podSelector }: Found): Promise<Verdict> {
  if (workload.replicas === 0) return ok(workload.sleep === "asleep" ? "It sleeps" : "It is scaled to zero");
  const path = pathOf(RESOURCES.pods, workload.namespace);
  const listed = await kube.list(path, toPod, { labelSelector: podSelector }).catch(messageOf);
  return typeof listed === "string"
    ? notChecked(listed)
    : checkPod(kube, { workload, pods: listed.items, sleep: "unknown" });
}
