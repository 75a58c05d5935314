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
export const split = (key: string) => (key.includes("/") ? key.split("/") : ["default", key]) as [string, string];
