import { type DeploymentOptions, deployment, split } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

const probe = (periodSeconds: number) => ({ httpGet: { path: "/healthz", port: "http" }, periodSeconds });

const container = (name: string) => ({
  name: "app",
  image: "registry.example.com/workspaces/code-server:4.104.2",
  args: ["--bind-addr", "0.0.0.0:8089", "--auth", "none", "/home/coder/project"],
  // The kubelet stand-in serves on the declared ports.
  ports: [{ name: "http", containerPort: 8089 }],
  env: [
    ...Object.entries({
      WORKSPACE_NAME: name,
      WORKSPACE_URL: `https://${name}.example.com`,
      GIT_REPOSITORY: `https://git.example.com/people/${name}.git`,
      GIT_AUTHOR_EMAIL: `${name}@example.com`,
      LANG: "en_US.UTF-8",
    }).map(([name, value]) => ({ name, value })),
    { name: "POD_IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
    { name: "GIT_TOKEN", valueFrom: { secretKeyRef: { name: `${name}-git`, key: "token" } } },
  ],
  resources: { requests: { cpu: "250m", memory: "512Mi" }, limits: { cpu: "2", memory: "4Gi" } },
  readinessProbe: probe(5),
  livenessProbe: probe(30),
  securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
  volumeMounts: [
    { name: "home", mountPath: "/home/coder" },
    { name: "settings", mountPath: "/etc/code-server", readOnly: true },
    { name: "tmp", mountPath: "/tmp" },
  ],
});

/**
 * Creates a Deployment whose Pod is about 6 KB of JSON as the API server returns it, with managedFields. The tests'
 * minimal Pods would flatter the time and the memory that a list takes.
 */
export function deployWorkspace(sandbox: Sandbox, key: string, options: DeploymentOptions = {}) {
  const [namespace, name] = split(key);
  const labels = {
    "app.kubernetes.io/name": "workspace",
    "app.kubernetes.io/instance": name,
    "app.kubernetes.io/managed-by": "workspace-operator",
  };
  const { spec, ...plain } = deployment(name, { namespace, labels, ...options });
  const { metadata } = spec.template;
  const template = {
    metadata: { ...metadata, labels: { ...metadata.labels, ...labels } },
    spec: {
      containers: [container(name)],
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 },
      volumes: [
        { name: "home", persistentVolumeClaim: { claimName: `${name}-home` } },
        { name: "settings", configMap: { name: "workspace-settings" } },
        { name: "tmp", emptyDir: {} },
      ],
    },
  };
  return sandbox.kube.create({ ...plain, spec: { ...spec, template } });
}
