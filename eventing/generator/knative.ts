/** The Knative objects: the Broker, the sources, the Triggers and the function's own Service. */

import { MANY_NAMESPACES, NAME } from "../../functions/kube/resources.ts";
import { ALL } from "../../functions/model/objects.ts";
import { shortenedLabel } from "../../functions/plan/claims.ts";
import { TRIGGER_TIMEOUT_S } from "../../functions/runtime/limits.ts";
import { forNamespace, type Manifest, manifest, SOURCE_ACCOUNT, sourceName } from "./names.ts";
import type { Installation } from "./options.ts";
import { apiVersionOf, needsTriggerForNamespaces, type Watch, watchedNamespaces, watchesFor } from "./watches.ts";

const EVENTING = "eventing.knative.dev/v1";
const SOURCES = "sources.knative.dev/v1";
const FUNCTION = { ref: { apiVersion: "serving.knative.dev/v1", kind: "Service", name: NAME } };

export const NAMESPACE_LABEL = "kubernetes.io/metadata.name";
const OF_OBJECTS = { prefix: { type: "dev.knative.apiserver." } };

export function eventing(installation: Installation): Manifest[] {
  const { namespace, broker, settings } = installation;
  const sink = { ref: { apiVersion: EVENTING, kind: "Broker", name: broker ?? NAME } };
  // Without this annotation the in-memory Broker delivers one event at a time.
  const annotations = { "messaging.knative.dev/async-handler": "true" };
  return [
    ...(broker ? [] : [manifest(EVENTING, "Broker", { name: NAME, namespace, annotations })]),
    ...watchesFor(settings, namespace).map((watch) => source(watch, namespace, sink)),
    // The ping is the last resort, so it must not depend on the Broker.
    manifest(
      SOURCES,
      "PingSource",
      { name: NAME, namespace },
      { spec: { schedule: settings.pingSchedule, sink: FUNCTION } },
    ),
    ...namespaceTriggers(installation),
    ...(needsTriggerForNamespaces(settings, namespace)
      ? [trigger({ name: `${NAME}-namespace-labels` }, [{ exact: { kind: "Namespace" } }, OF_OBJECTS], installation)]
      : []),
  ];
}

function source(
  { name, namespaces, namespaceSelector = [], resources }: Watch,
  namespace: string,
  sink: object,
): Manifest {
  const matchExpressions = namespaces.includes(ALL)
    ? namespaceSelector
    : [{ key: NAMESPACE_LABEL, operator: "In", values: namespaces }];
  const spec = {
    // The mode `Reference` sends too little to trace a deleted Pod to its Deployment.
    mode: "Resource",
    serviceAccountName: SOURCE_ACCOUNT,
    namespaceSelector: { matchExpressions },
    resources: resources.map(({ kind, resource, selector }) => ({
      apiVersion: apiVersionOf(resource),
      kind,
      selector: selector.length > 0 ? { matchExpressions: selector } : undefined,
    })),
    sink,
  };
  return manifest(SOURCES, "ApiServerSource", { name: sourceName(name), namespace }, { spec });
}

function namespaceTriggers(installation: Installation): Manifest[] {
  const { settings, namespace: home } = installation;
  const watched = watchedNamespaces(settings, home);

  if (watched.includes(ALL)) return [trigger({ name: `${NAME}-all` }, [OF_OBJECTS], installation)];
  // Many namespaces share one Trigger, since each Trigger costs the Broker work on every event.
  if (settings.namespaces.length > MANY_NAMESPACES) {
    const any = watched.map((namespace) => ({ exact: { namespace } }));
    return [trigger({ name: `${NAME}-namespaces` }, [{ any }, OF_OBJECTS], installation)];
  }
  return watched.map((namespace) => {
    const metadata = { name: `${NAME}-ns-${namespace}`, labels: forNamespace(namespace) };
    return trigger(metadata, [{ exact: { namespace } }, OF_OBJECTS], installation);
  });
}

function trigger(
  metadata: { name: string },
  filters: object[],
  { namespace, broker, deadLetterSink }: Installation,
): Manifest {
  const spec = {
    broker: broker ?? NAME,
    // Only `filters` has an effect, but `func describe` fails on a Trigger that has no `filter`.
    filter: {},
    filters,
    subscriber: FUNCTION,
    delivery: {
      retry: 8,
      backoffPolicy: "exponential",
      backoffDelay: "PT0.5S",
      timeout: `PT${TRIGGER_TIMEOUT_S}S`,
      deadLetterSink: deadLetterSink ? { uri: deadLetterSink } : undefined,
    },
  };
  // A Trigger's `broker` is immutable, so the name includes it and a new Broker gets new Triggers.
  // Knative uses that name as a label value, which has at most 63 characters.
  const name = shortenedLabel(broker ? `${metadata.name}-via-${broker}` : metadata.name);
  return manifest(EVENTING, "Trigger", { ...metadata, name, namespace }, { spec });
}

const SETTINGS_MOUNT = "/etc/caddy-router/settings";
const TOKEN_MOUNT = "/etc/caddy-router/token";

const probe = (kind: string): object => ({ httpGet: { path: `/health/${kind}`, port: 8080 } });

/** The Knative Service that `func deploy` would make from func.yaml. A test checks that the two are equal. */
export function servingService(namespace: string, image: string): Manifest {
  const container = {
    image,
    env: [{ name: "SETTINGS_DIR", value: `${SETTINGS_MOUNT},${TOKEN_MOUNT}` }],
    volumeMounts: [
      { name: `config-map-${NAME}`, mountPath: SETTINGS_MOUNT },
      { name: `secret-${NAME}`, mountPath: TOKEN_MOUNT },
    ],
    resources: { requests: { cpu: "250m", memory: "128Mi" }, limits: { memory: "512Mi" } },
    livenessProbe: probe("liveness"),
    readinessProbe: probe("readiness"),
    securityContext: {
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      seccompProfile: { type: "RuntimeDefault" },
    },
  };
  const template = {
    metadata: { annotations: { "autoscaling.knative.dev/min-scale": "0", "autoscaling.knative.dev/max-scale": "1" } },
    spec: {
      serviceAccountName: NAME,
      containers: [container],
      volumes: [
        { name: `config-map-${NAME}`, configMap: { name: NAME } },
        { name: `secret-${NAME}`, secret: { secretName: NAME } },
      ],
    },
  };
  const labels = { "networking.knative.dev/visibility": "cluster-local" };
  return manifest("serving.knative.dev/v1", "Service", { name: NAME, namespace, labels }, { spec: { template } });
}
