export interface DeploymentOptions {
  namespace?: string;
  replicas?: number;
  labels?: Record<string, string>;
  /** Without the `gitspace.caddy.` prefix. */
  annotations?: Record<string, string>;
  podAnnotations?: Record<string, string>;
  /** Numbers by name. */
  ports?: Record<string, number>;
  /** Its Pods stay unready until the kubelet stand-in is told otherwise. */
  held?: boolean;
  hostNetwork?: boolean;
}

export const prefixed = (annotations: object) =>
  Object.fromEntries(Object.entries(annotations).map(([key, value]) => [`gitspace.caddy.${key}`, value]));

export function deployment(name: string, options: DeploymentOptions = {}) {
  const { namespace = "default", replicas = 1, labels, annotations = {}, podAnnotations, held, hostNetwork } = options;
  const ports = Object.entries(options.ports ?? {}).map(([name, containerPort]) => ({ name, containerPort }));
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { namespace, name, labels, annotations: prefixed(annotations) },
    spec: {
      replicas,
      selector: { matchLabels: { app: name } },
      template: {
        metadata: {
          labels: { app: name },
          annotations: { ...podAnnotations, ...(held && { "sandbox/ready": "false" }) },
        },
        spec: { hostNetwork, containers: [{ name: "app", image: "stand-in", ports }] },
      },
    },
  };
}

/** With a volume for each Pod, unless `spec` says otherwise. */
export function statefulSet(name: string, options: DeploymentOptions = {}, spec = {}) {
  const made = deployment(name, options);
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: claim }];
  return { ...made, kind: "StatefulSet", spec: { ...made.spec, volumeClaimTemplates, ...spec } };
}

/** The object that a key names, such as `web` or `team-a/statefulset/db`. */
export function workload(key: string, options: DeploymentOptions = {}) {
  const [kind, namespace, name] = locate(key);
  return (kind === "StatefulSet" ? statefulSet : deployment)(name, { namespace, ...options });
}

export const namespace = (name: string, labels = {}) => ({ kind: "Namespace", metadata: { name, labels }, spec: {} });

export const service = (name: string, spec: object = {}, namespace = "default") => ({
  kind: "Service",
  metadata: { namespace, name },
  spec: { selector: { app: name }, ports: [{ port: 8089 }], ...spec },
});

export const policy = (name: string, spec: object, namespace = "default") => ({
  kind: "RoutePolicy",
  metadata: { namespace, name },
  spec,
});

/** `name` alone is in the default namespace. */
export function split(key: string) {
  const parts = key.replace("statefulset/", "").split("/");
  return (parts.length > 1 ? parts : ["default", ...parts]) as [string, string];
}

export const locate = (key: string) =>
  [key.includes("statefulset/") ? "StatefulSet" : "Deployment", ...split(key)] as const;
