import { NAME } from "../../functions/kube/resources.ts";
import { type Manifest, manifest } from "./names.ts";

const SETTINGS_MOUNT = "/etc/caddy-router/settings";
const TOKEN_MOUNT = "/etc/caddy-router/token";

const probe = (kind: string): object => ({ httpGet: { path: `/health/${kind}`, port: 8080 } });

/** What `func deploy` makes of func.yaml. A test holds the two equal. */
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
