import { createHash } from "node:crypto";
import { READY_HOST } from "../../functions/caddy/render.ts";
import { NAME } from "../../functions/kube/resources.ts";
import { caddyfile, MOUNTS } from "./caddyfile.ts";
import { CADDY, CADDY_LABELS, type Manifest, manifest, PORTS, SERVING_LABEL } from "./names.ts";
import type { Installation } from "./options.ts";

export function stockCaddy(installation: Installation): Manifest[] {
  const { namespace, tls, caddyReplicas, caddyServiceType } = installation;
  const metadata = { name: CADDY, namespace, labels: CADDY_LABELS };
  const Caddyfile = caddyfile(installation);
  const ports = [
    { name: "http", port: 80, targetPort: PORTS.http },
    ...(tls === "none" ? [] : [{ name: "https", port: 443, targetPort: PORTS.https }]),
  ];
  const template = {
    metadata: {
      labels: CADDY_LABELS,
      annotations: { "gitspace.caddy/caddyfile": createHash("sha256").update(Caddyfile).digest("hex").slice(0, 16) },
    },
    spec: podSpec(installation),
  };
  const ingress = [
    { ports: ports.map(({ targetPort }) => ({ port: targetPort })) },
    { from: [{ podSelector: { matchLabels: { [SERVING_LABEL]: NAME } } }], ports: [{ port: PORTS.admin }] },
  ];
  // allowCIDRs needs the client's address, which the default policy hides behind a node's.
  const externalTrafficPolicy = caddyServiceType === "ClusterIP" ? undefined : "Local";
  return [
    manifest("v1", "ConfigMap", metadata, { data: { Caddyfile } }),
    manifest("networking.k8s.io/v1", "NetworkPolicy", metadata, {
      spec: { podSelector: { matchLabels: CADDY_LABELS }, policyTypes: ["Ingress"], ingress },
    }),
    manifest("apps/v1", "Deployment", metadata, {
      spec: { replicas: caddyReplicas, selector: { matchLabels: CADDY_LABELS }, template },
    }),
    manifest("v1", "Service", metadata, {
      spec: { type: caddyServiceType, externalTrafficPolicy, selector: CADDY_LABELS, ports },
    }),
  ];
}

function podSpec({ tls, tlsSecret, caddyImage, readinessProbe }: Installation): object {
  const mounts = [
    { name: "caddyfile", mountPath: MOUNTS.caddyfile, source: { configMap: { name: CADDY } } },
    { name: "token", mountPath: MOUNTS.token, source: { secret: { secretName: NAME } } },
    ...(tlsSecret ? [{ name: "tls", mountPath: MOUNTS.tls, source: { secret: { secretName: tlsSecret } } }] : []),
    { name: "data", mountPath: "/data", source: { emptyDir: {} } },
    { name: "config", mountPath: "/config", source: { emptyDir: {} } },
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
    ports: Object.entries(PORTS).map(([name, containerPort]) => ({ name, containerPort })),
    // The probe is also what has an empty Caddy ask to be filled, so without it there is one that never acts.
    ...(readinessProbe
      ? { readinessProbe: { ...probe, failureThreshold: 2 } }
      : { livenessProbe: { ...probe, failureThreshold: 2 ** 31 - 1 } }),
    lifecycle: { preStop: { exec: { command: ["sleep", "5"] } } },
    resources: { requests: { cpu: "100m", memory: "128Mi" } },
    volumeMounts: mounts.map(({ name, mountPath }) => ({ name, mountPath })),
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      // The image's binary carries this capability, and does not start if it cannot have it.
      capabilities: { drop: ["ALL"], add: ["NET_BIND_SERVICE"] },
    },
  };
  const id = 65532;
  return {
    automountServiceAccountToken: false,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: id,
      runAsGroup: id,
      fsGroup: id,
      seccompProfile: { type: "RuntimeDefault" },
    },
    containers: [container],
    volumes: mounts.map(({ name, source }) => ({ name, ...source })),
  };
}
