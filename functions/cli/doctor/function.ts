import { SERVING_LABEL } from "../../../eventing/generator/names.ts";
import { NAME, pathOf } from "../../kube/resources.ts";
import { type Check, failEach, named, notChecked } from "../check.ts";
import { checkFunctionUrl } from "../checks/function-url.ts";
import type { Context } from "../context.ts";
import type { Snapshot } from "../snapshot.ts";
import { conditionOf, type KnativeObject, notReady } from "./knative.ts";
import { ownPods } from "./pods.ts";

/** A start from zero takes seconds. One that takes longer than this is stuck. */
const START_SECONDS = 30;

const serving = (plural: string) => ({ group: "serving.knative.dev", version: "v1", plural });
const isOld = (time: number): boolean => Date.now() - time > START_SECONDS * 1000;

/** When its Pod cannot start, the Service and the Revision both stay Ready. Only `Active` and the Pod tell. */
export async function checkFunction(context: Context, { replicas }: Snapshot): Promise<Check[]> {
  const { kube, home, settings } = context;
  const service = await kube.get<KnativeObject>(pathOf(serving("services"), home, NAME));
  if (!service) {
    return failEach(
      "function",
      [`There is no Knative Service ${NAME} in namespace ${home}. Run func deploy with --namespace ${home}`],
      "",
    );
  }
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
  if (faults.length === 0 && unready.length > 0)
    return [named("function", notChecked("Its Pod is starting. Ask again in a moment"))];
  const checks = failEach("function", faults, `Revision ${name} is Ready`);
  if (faults.length > 0 || !settings.sleep) return checks;
  // Last, since it starts a Pod that the checks above would find unready.
  const { detail, fix, result } = await checkFunctionUrl(context, replicas);
  return [...checks, named("function-url", { result, detail: fix ? `${detail}. ${fix}` : detail })];
}

function stuck(revision: KnativeObject): string[] {
  const { status, reason, message, lastTransitionTime = "" } = conditionOf(revision, "Active") ?? {};
  const isStuck = reason === "TimedOut" || (status === "Unknown" && isOld(Date.parse(lastTransitionTime)));
  return isStuck
    ? [`Revision ${revision.metadata.name} has had no Ready Pod since ${lastTransitionTime}: ${message ?? reason}`]
    : [];
}
