import { NAME } from "../../functions/kube/resources.ts";
import { READY_HOST } from "../../functions/render/matchers.ts";
import { TABLE } from "../../functions/render/table.ts";
import { sha256 } from "../../functions/runtime/hash.ts";
import { ACME_ROOT_FILE, certificatesClaim } from "./acme.ts";
import {
  caddyfile,
  NOTHING_HERE_FILE,
  nothingHerePage,
  redirectsInPlace,
  SHUTDOWN_DELAY_S,
  tlsMount,
} from "./caddyfile.ts";
import { MOUNTS } from "./caddyfile-parts.ts";
import { TABLE_ENV, tableCaddyfile } from "./host-table.ts";
import { fromPrometheus } from "./monitoring.ts";
import {
  CADDY,
  CADDY_LABELS,
  type Manifest,
  METRICS_PORT,
  manifest,
  PORTS,
  SERVING_LABEL,
  TABLE_PORTS,
} from "./names.ts";
import type { Installation } from "./options.ts";

const SELECTOR = { matchLabels: CADDY_LABELS };
/** How long requests in flight get to finish after Caddy stops listening. */
const FINISH_S = 30;
/** Saves memory: Go would give each of a WebSocket's three goroutines an average stack, and they need far less. */
const SMALL_STACKS = { name: "GODEBUG", value: "adaptivestackstart=0" };
const TABLE_FILE = "table.caddyfile";

export function stockCaddy(installation: Installation): Manifest[] {
  const { namespace, tls, caddyReplicas, caddyServiceType, caddyServiceAnnotation } = installation;
  const metadata = { name: CADDY, namespace, labels: CADDY_LABELS };
  const data = {
    Caddyfile: caddyfile(installation),
    ...(installation.hostTable && { [TABLE_FILE]: tableCaddyfile(installation.settings.functionUrl ?? "") }),
    ...(installation.acmeCaRoot && { [ACME_ROOT_FILE]: installation.acmeCaRoot }),
  };
  const digest = sha256(Object.values(data).join(""), "hex").slice(0, 16);
  const ports = [
    { name: "http", port: 80, targetPort: redirectsInPlace(installation) ? PORTS.https : PORTS.http },
    ...(tls === "none" ? [] : [{ name: "https", port: 443, targetPort: PORTS.https }]),
  ];
  const template = {
    metadata: {
      labels: CADDY_LABELS,
      annotations: { "gitspace.caddy/caddyfile": digest },
    },
    spec: podSpec(installation),
  };
  const ingress = [
    { ports: [...new Set(ports.map(({ targetPort }) => targetPort))].map((port) => ({ port })) },
    { from: [{ podSelector: { matchLabels: { [SERVING_LABEL]: NAME } } }], ports: [{ port: PORTS.admin }] },
    ...(installation.monitoring ? [fromPrometheus(installation)] : []),
  ];
  // allowCIDRs needs the client's address, which the traffic policy `Cluster` replaces with a node's.
  const externalTrafficPolicy =
    caddyServiceType === "ClusterIP" ? undefined : (installation.externalTrafficPolicy ?? "Local");
  const annotations = Object.keys(caddyServiceAnnotation).length > 0 ? caddyServiceAnnotation : undefined;
  const hasClaim = Boolean(installation.settings.acmeEmail);
  // In a rolling update, a new Pod on another node would wait forever for the old Pod's volume.
  const mustRecreate = hasClaim && installation.acmeAccessMode === "ReadWriteOnce";
  const strategy = mustRecreate
    ? { type: "Recreate" }
    : { type: "RollingUpdate", rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };
  const budget = { spec: { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector: SELECTOR } };
  return [
    manifest("v1", "ConfigMap", metadata, { data: { ...data, [NOTHING_HERE_FILE]: nothingHerePage(installation) } }),
    manifest("networking.k8s.io/v1", "NetworkPolicy", metadata, {
      spec: { podSelector: SELECTOR, policyTypes: ["Ingress"], ingress },
    }),
    ...(hasClaim ? [certificatesClaim(installation)] : []),
    manifest("apps/v1", "Deployment", metadata, {
      spec: { replicas: caddyReplicas, selector: SELECTOR, strategy, template },
    }),
    ...(caddyReplicas > 1 ? [manifest("policy/v1", "PodDisruptionBudget", metadata, budget)] : []),
    manifest(
      "v1",
      "Service",
      { ...metadata, annotations },
      {
        spec: { type: caddyServiceType, externalTrafficPolicy, selector: CADDY_LABELS, ports },
      },
    ),
  ];
}

function podSpec(installation: Installation): object {
  const { tls, tlsSecret, caddyImage, caddyUser, caddyDrainSeconds, readinessProbe, hostTable } = installation;
  const mounts = [
    { name: "caddyfile", mountPath: MOUNTS.caddyfile, source: { configMap: { name: CADDY } } },
    { name: "token", mountPath: MOUNTS.token, source: { secret: { secretName: NAME } } },
    ...tlsSecret.map((secretName, index) => ({
      name: index === 0 ? "tls" : `tls-${index + 1}`,
      mountPath: tlsMount(index),
      source: { secret: { secretName } },
    })),
    {
      name: "data",
      mountPath: "/data",
      source: installation.settings.acmeEmail ? { persistentVolumeClaim: { claimName: CADDY } } : { emptyDir: {} },
    },
    { name: "config", mountPath: "/config", source: { emptyDir: {} } },
    ...(hostTable ? [{ name: "sockets", mountPath: MOUNTS.sockets, source: { emptyDir: {} } }] : []),
  ];
  const httpGet = {
    ...(tls === "none" ? { scheme: "HTTP", port: PORTS.http } : { scheme: "HTTPS", port: PORTS.https }),
    path: "/",
    httpHeaders: [{ name: "Host", value: READY_HOST }],
  };
  const probe = { httpGet, periodSeconds: 1, timeoutSeconds: 3 };
  const container = {
    name: "caddy",
    image: caddyImage,
    command: ["caddy", "run", "--config", `${MOUNTS.caddyfile}/Caddyfile`],
    ...(hostTable && { env: [TABLE_ENV, SMALL_STACKS] }),
    ports: [
      ...Object.entries(PORTS).map(([name, containerPort]) => ({ name, containerPort })),
      ...(installation.monitoring ? [METRICS_PORT] : []),
    ],
    // An empty Caddy asks to be filled only when probed, so the fallback is a liveness probe that never restarts it.
    ...(readinessProbe
      ? { readinessProbe: { ...probe, failureThreshold: 2 } }
      : { livenessProbe: { ...probe, failureThreshold: 2 ** 31 - 1 } }),
    lifecycle: { preStop: { exec: { command: ["sleep", String(caddyDrainSeconds)] } } },
    resources: {
      requests: { cpu: installation.caddyCpuRequest, memory: installation.caddyMemoryRequest },
      limits: { memory: installation.caddyMemoryLimit },
    },
    volumeMounts: mounts.map(({ name, mountPath }) => ({ name, mountPath })),
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      // The image's binary carries this capability, and does not start if it cannot have it.
      capabilities: { drop: ["ALL"], add: ["NET_BIND_SERVICE"] },
    },
  };
  const alive = { httpGet: { port: TABLE_PORTS.alive, path: "/" }, periodSeconds: 1, timeoutSeconds: 2 };
  const table = {
    name: TABLE.container,
    image: caddyImage,
    // A native sidecar stops only after the proxy's drain.
    restartPolicy: "Always",
    command: ["caddy", "run", "--config", `${MOUNTS.caddyfile}/${TABLE_FILE}`],
    // It has no startupProbe: with one, a restarted kubelet of Kubernetes 1.35.0 to 1.35.3 never restarts a crashed
    // proxy. So the proxy may listen first, and its readiness probe fails until the table answers.
    livenessProbe: { ...alive, initialDelaySeconds: 15, failureThreshold: 5 },
    resources: container.resources,
    volumeMounts: container.volumeMounts.filter(({ name }) => !/^(token|tls)/.test(name)),
    securityContext: container.securityContext,
  };
  const spread = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "ScheduleAnyway" };
  return {
    automountServiceAccountToken: false,
    terminationGracePeriodSeconds: caddyDrainSeconds + SHUTDOWN_DELAY_S + FINISH_S,
    topologySpreadConstraints: [{ ...spread, labelSelector: SELECTOR, matchLabelKeys: ["pod-template-hash"] }],
    securityContext: {
      runAsNonRoot: true,
      runAsUser: caddyUser,
      runAsGroup: caddyUser,
      fsGroup: caddyUser,
      seccompProfile: { type: "RuntimeDefault" },
    },
    ...(hostTable && { initContainers: [table] }),
    containers: [container],
    volumes: mounts.map(({ name, source }) => ({ name, ...source })),
  };
}
