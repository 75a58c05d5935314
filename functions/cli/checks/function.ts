import type { V1Pod } from "@kubernetes/client-node";
import { SERVING_LABEL } from "../../../eventing/generator/names.ts";
import { FUNCTION_PROBE } from "../../caddy/own/server.ts";
import type { KubeClient } from "../../kube/client.ts";
import { toPod } from "../../kube/objects.ts";
import { NAME, pathOf, RESOURCES } from "../../kube/resources.ts";
import { detailsOf } from "../../kube/waiting-reasons.ts";
import type { Pod } from "../../model/objects.ts";
import { quote } from "../../model/reasons.ts";
import { endpointOf } from "../../render/function-call.ts";
import type { Context } from "../context.ts";
import { fail, failEach, named, notChecked, ok, type Verdict } from "../output.ts";
import type { ReplicaView, Snapshot } from "../snapshot.ts";
import { conditionOf, type KnativeObject, notReady } from "./eventing.ts";

interface OwnPod extends Pod {
  /** Why it is not Ready, as a sentence with the command that tells more. */
  complaint: string;
}

/** Pods of the installation itself, but for those that are terminating. */
export async function ownPods(kube: KubeClient, namespace: string, labelSelector: string): Promise<OwnPod[]> {
  const shrink = (raw: V1Pod): OwnPod => {
    const pod = toPod(raw);
    const state = pod.waitingReason
      ? [pod.waitingReason, detailsOf(raw)].filter(Boolean).join(": ")
      : (raw.status?.phase ?? "Pending");
    return {
      ...pod,
      complaint: `Pod ${pod.name} is not Ready (${state}). See kubectl -n ${namespace} describe pod/${pod.name}`,
    };
  };
  const { items } = await kube.list(pathOf(RESOURCES.pods, namespace), shrink, { labelSelector });
  return items.filter(({ terminating }) => !terminating);
}

/** A start from zero takes seconds. One that takes longer than this is stuck. */
const START_SECONDS = 30;

const serving = (plural: string) => ({ group: "serving.knative.dev", version: "v1", plural });
const isOld = (time: number): boolean => Date.now() - time > START_SECONDS * 1000;

/** When its Pod cannot start, the Service and the Revision both stay Ready. Only `Active` and the Pod tell. */
export async function checkFunction(context: Context, { replicas, plan }: Snapshot): Promise<Verdict[]> {
  const { kube, home, settings } = context;
  const service = await kube.get<KnativeObject>(pathOf(serving("services"), home, NAME));
  if (!service)
    return [
      fail(`There is no Knative Service ${NAME} in namespace ${home}`, `Run func deploy with --namespace ${home}`),
    ];
  const name = service.status?.latestCreatedRevisionName;
  const revision = name ? await kube.get<KnativeObject>(pathOf(serving("revisions"), home, name)) : undefined;
  const unready = (await ownPods(kube, home, `${SERVING_LABEL}=${NAME}`)).filter(({ ready }) => !ready);
  const faults = [
    ...notReady(service),
    ...(revision ? [...notReady(revision), ...stuck(revision)] : [`Service ${NAME} has no Revision`]),
    ...unready
      .filter(({ waitingReason, createdAt }) => waitingReason ?? isOld(createdAt))
      .map(({ complaint }) => complaint),
  ];
  if (faults.length === 0 && unready.length > 0) return [notChecked("Its Pod is starting. Ask again in a moment")];
  const checks = failEach(faults, `Revision ${name} is Ready`);
  if (faults.length > 0 || !(settings.sleep || plan.homes.size > 0)) return checks;
  // Last, since it starts a Pod that the checks above would find unready.
  return [...checks, named("function-url", await checkFunctionUrl(context, replicas))];
}

function stuck(revision: KnativeObject): string[] {
  const { status, reason, message, lastTransitionTime = "" } = conditionOf(revision, "Active") ?? {};
  const isStuck = reason === "TimedOut" || (status === "Unknown" && isOld(Date.parse(lastTransitionTime)));
  return isStuck
    ? [`Revision ${revision.metadata.name} has had no Ready Pod since ${lastTransitionTime}: ${message ?? reason}`]
    : [];
}

/** Each lasts as long as a read of Caddy may, and a start from zero can take several. */
const ATTEMPTS = 5;

/** Has Caddy call the function as it does to wake a sleeper. That starts a function which is at zero. */
export async function checkFunctionUrl({ settings }: Context, replicas: readonly ReplicaView[]): Promise<Verdict> {
  const { functionUrl } = settings;
  const admin = replicas.find(({ caddyState }) => caddyState)?.caddy.admin;
  if (!admin || !functionUrl) return notChecked("No Caddy can be asked whether it reaches the function");
  const path = `${FUNCTION_PROBE.path}?${new URLSearchParams(endpointOf(functionUrl))}`;
  const broken = (cause: string): Verdict =>
    fail(
      `No request can wake a sleeper or get a home page, since Caddy does not reach this installation's function at FUNCTION_URL ${functionUrl}: ${cause}`,
      "Correct FUNCTION_URL or leave it out, and see that the function starts and that no NetworkPolicy keeps Caddy from it",
    );
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const answer = await admin.get(path).catch(() => undefined);
    if (!answer) continue;
    if (answer.status !== 200)
      return notChecked(`This Caddy's admin site lacks the stock Caddy's ${FUNCTION_PROBE.path} block`);
    const said = answer.text.trim();
    if (said === settings.routerNamespace) return ok(`Caddy reaches the function at ${functionUrl}`);
    return broken(said.startsWith("error: ") ? said.slice("error: ".length) : `the answer is ${quote(said)}`);
  }
  return broken("nothing answers");
}
