import type { Kube } from "../kube.ts";
import { deployment } from "../objects.ts";

const [NAME, REVISION] = ["caddy-router", "caddy-router-00001"];

export const servingPath = (namespace: string, plural: string, name = "") =>
  `/apis/serving.knative.dev/v1/namespaces/${namespace}/${plural}${name && `/${name}`}`;

const unlessItExists = (error) => {
  if (error.status !== 409) throw error;
};

/** Creates a Service, a Revision or a Route if it is missing, and gives it this status. */
export async function putServingObject(kube: Kube, namespace: string, kind: string, name: string, status: object) {
  const plural = `${kind.toLowerCase()}s`;
  const labels = { "serving.knative.dev/service": NAME };
  await kube
    .send("POST", servingPath(namespace, plural), {
      apiVersion: "serving.knative.dev/v1",
      kind,
      metadata: { name, labels },
    })
    .catch(unlessItExists);
  await kube.send("PATCH", servingPath(namespace, plural, `${name}/status`), { status });
}

/** Stands in for Knative Serving's controllers: what they make of a function that is deployed, healthy and at zero. */
export async function markFunctionReady(kube: Kube, namespace: string, observedGeneration = 1) {
  const ready = {
    conditions: [{ type: "Ready", status: "True" }],
    url: `http://${NAME}.${namespace}.svc.cluster.local`,
  };
  const labels = { "serving.knative.dev/revision": REVISION };
  await kube.create(deployment(`${REVISION}-deployment`, { namespace, labels, replicas: 0 })).catch(unlessItExists);
  await putServingObject(kube, namespace, "Revision", REVISION, ready);
  await putServingObject(kube, namespace, "Route", NAME, ready);
  await putServingObject(kube, namespace, "Service", NAME, {
    ...ready,
    observedGeneration,
    latestCreatedRevisionName: REVISION,
  });
}
