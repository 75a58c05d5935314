/** The writes that put a Deployment to sleep and wake it. Each reads it afresh, and is void if it changes meanwhile. */
import type { V1Deployment } from "@kubernetes/client-node";
import { ALL, type Stored, type StoredActivity } from "../plan/model.ts";
import { hasStatus, type KubeClient } from "./client.ts";
import { MANY_NAMESPACES, pathOf, RESOURCES } from "./resources.ts";
import { ACTIVITY, isAsleep, managersOfReplicas, SLEEPING, sleepRecordFor, sleepRecordIn } from "./sleep-conditions.ts";

const ATTEMPTS = 10;

const pathTo = ({ namespace, name }: Stored): string => pathOf(RESOURCES.deployments, namespace, name);

/** Resolves to nothing when the Deployment is gone. */
async function withFresh<T>(
  kube: KubeClient,
  deployment: Stored,
  act: (raw: V1Deployment) => Promise<T | undefined>,
): Promise<T | undefined> {
  for (let attempt = 1; ; attempt++) {
    const raw = await kube.get<V1Deployment>(pathTo(deployment));
    if (raw?.metadata?.uid !== deployment.uid) return undefined;
    try {
      return await act(raw);
    } catch (error) {
      if (!hasStatus(error, 409) || attempt === ATTEMPTS) throw error;
    }
  }
}

const unchanged = ({ metadata }: V1Deployment): object => ({ resourceVersion: metadata?.resourceVersion });

/** Only an apply records who has set the replicas to zero. */
const scale = (kube: KubeClient, deployment: Stored, raw: V1Deployment, replicas: number): Promise<unknown> =>
  kube.apply(`${pathTo(deployment)}/scale`, {
    apiVersion: "autoscaling/v1",
    kind: "Scale",
    metadata: { name: deployment.name, ...unchanged(raw) },
    spec: { replicas },
  });

/** Without a state, it removes the condition. Resolves to the new resourceVersion. */
function setCondition(
  kube: KubeClient,
  deployment: Stored,
  precondition: object,
  type: string,
  state?: { status: "True" | "False"; reason: string; message: string },
): Promise<bigint> {
  const condition = state
    ? { type, ...state, lastTransitionTime: new Date().toISOString() }
    : { type, $patch: "delete" };
  const patch = { metadata: precondition, status: { conditions: [condition] } };
  return kube.patch(`${pathTo(deployment)}/status`, patch, "strategic-merge-patch+json");
}

/** Without a record, it removes the one that is there. */
export const recordActivity = (kube: KubeClient, deployment: Stored, record?: StoredActivity): Promise<bigint> =>
  setCondition(
    kube,
    deployment,
    { uid: deployment.uid },
    ACTIVITY,
    record && { status: "True", reason: "Watched", message: JSON.stringify(record) },
  );

/** The first step of a sleep, which has Caddy hold new requests. Resolves to the version that has the record. */
export const announceSleep = (kube: KubeClient, deployment: Stored): Promise<bigint | undefined> =>
  withFresh(kube, deployment, async (raw) => {
    const record = sleepRecordFor(raw);
    if (record.replicas === 0 || sleepRecordIn(raw)) return undefined;
    const state = { status: "True", reason: "Idle", message: JSON.stringify(record) } as const;
    return setCondition(kube, deployment, unchanged(raw), SLEEPING, state);
  });

/** The second step. It does nothing if a visitor has called the sleep off. Resolves to whether it scaled. */
export const scaleDown = (kube: KubeClient, deployment: Stored): Promise<boolean | undefined> =>
  withFresh(kube, deployment, async (raw) => {
    const record = sleepRecordIn(raw);
    if (!record || !isAsleep(raw, record) || raw.spec?.replicas === 0) return false;
    await scale(kube, deployment, raw, 0);
    return true;
  });

/** Ends a sleep of ours at whichever step it is. Resolves to the replicas that it restored, if it had to. */
export const wake = (kube: KubeClient, deployment: Stored): Promise<number | undefined> =>
  withFresh(kube, deployment, async (raw) => {
    const record = sleepRecordIn(raw);
    if (!record || !isAsleep(raw, record)) return undefined;
    if (raw.spec?.replicas !== 0) return void (await setCondition(kube, deployment, unchanged(raw), SLEEPING));
    await scale(kube, deployment, raw, record.replicas);
    return record.replicas;
  });

/** Drops the record of a sleep that is over. Resolves to the controller that undid it, if one did. */
export const settle = (kube: KubeClient, deployment: Stored): Promise<string | undefined> =>
  withFresh(kube, deployment, async (raw) => {
    const record = sleepRecordIn(raw);
    if (!record || isAsleep(raw, record)) return undefined;
    const { replicas, generation } = sleepRecordFor(raw);
    const manager = replicas > 0 && generation > record.generation + 1 ? controllerOfReplicas(raw) : undefined;
    const state = { status: "False", reason: "Reverted", message: `${manager} put the replicas back.` } as const;
    await setCondition(kube, deployment, unchanged(raw), SLEEPING, manager ? state : undefined);
    return manager;
  });

export async function forgetSleep(kube: KubeClient, deployment: Stored): Promise<void> {
  for (const type of [SLEEPING, ACTIVITY]) await setCondition(kube, deployment, { uid: deployment.uid }, type);
}

/** A person uses kubectl or the scale subresource. Whatever else sets the replicas would do so again. */
const controllerOfReplicas = (raw: V1Deployment): string | undefined =>
  managersOfReplicas(raw).find(({ manager = "", subresource }) => !subresource && !manager.startsWith("kubectl"))
    ?.manager;

/** The manifests grant the right in all namespaces or in none, so the first that has it speaks for the rest. */
export async function mayScale(kube: KubeClient, namespaces: readonly string[]): Promise<boolean> {
  for (const name of namespaces.slice(0, MANY_NAMESPACES)) {
    const namespace = name === ALL ? undefined : name;
    const resourceAttributes = {
      namespace,
      group: "apps",
      resource: "deployments",
      subresource: "scale",
      verb: "patch",
    };
    const { status } = await kube.create<{ status: { allowed: boolean } }>(
      "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
      { spec: { resourceAttributes } },
    );
    if (status.allowed) return true;
  }
  return false;
}
