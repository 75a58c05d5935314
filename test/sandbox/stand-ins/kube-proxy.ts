import { connect, createServer, type Server } from "node:net";
import { pipeline } from "node:stream";
import type { Kube } from "../kube.ts";
import type { KubeletStandIn } from "./kubelet.ts";

/** Only root may bind a port below 1024, so a Service's port 80 is served on 8080. */
export const unprivileged = (port: number) => (port < 1024 ? port + 8000 : port);

/** Stands in for kube-proxy and a load balancer: passes connections to a cluster IP on to a Ready Pod. */
export async function startKubeProxy(kube: Kube, kubelet: KubeletStandIn, signal: AbortSignal) {
  const listeners = new Map<string, Server[]>();

  const forward = (service, { port, targetPort }) =>
    createServer((client) => {
      const ready = [...kubelet.running.values()].filter(
        ({ pod: { metadata }, ready }) =>
          ready &&
          metadata.namespace === service.metadata.namespace &&
          Object.entries(service.spec.selector).every(([key, value]) => metadata.labels?.[key] === value),
      );
      const chosen = ready[Math.floor(Math.random() * ready.length)];
      if (!chosen) return client.destroy();
      const named = chosen.pod.spec.containers[0].ports?.find(({ name }) => name === targetPort);
      pipeline(client, connect(named?.containerPort ?? targetPort, chosen.address), client, () => {});
    }).listen({ host: service.spec.clusterIP, port: unprivileged(port), signal });

  await kube.mirror("Service", signal, (service, gone) => {
    const { metadata, spec, status } = service;
    for (const server of listeners.get(metadata.uid) ?? []) server.close();
    if (gone || !spec.selector || !spec.clusterIP?.startsWith("127.")) return;
    if (metadata.annotations?.["sandbox/proxy"] === "false") return;
    listeners.set(
      metadata.uid,
      spec.ports.map((port) => forward(service, port)),
    );
    if (spec.type !== "LoadBalancer" || status.loadBalancer?.ingress) return;
    const loadBalancer = { ingress: [{ ip: spec.clusterIP }] };
    kube.patch("Service", metadata.namespace, `${metadata.name}/status`, { status: { loadBalancer } }).catch(() => {});
  });
}
