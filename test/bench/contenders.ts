import { writeFileSync } from "node:fs";
import { Agent } from "node:http";
import { join } from "node:path";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import { call } from "../sandbox/http.ts";
import { type Process, start } from "../sandbox/processes.ts";
import { program, ROOT } from "../sandbox/programs.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Subscriber } from "../sandbox/stand-ins/broker.ts";
import { inParallel, until } from "../sandbox/waiting.ts";
import { LOGIN, PLATFORM } from "./login.ts";
import { rightAnswer } from "./measure.ts";
import { catchUp } from "./steps.ts";
import { emptyCaddy } from "./twins.ts";

type Pod = Awaited<ReturnType<Sandbox["pod"]>>;

export interface Contender {
  name: string;
  url: string;
  /** Gets the relay's events during this contender's turn. No one else does, so that none slows another. */
  subscriber: Subscriber;
  /** The process that follows Kubernetes, which is paused during the others' turns. */
  controller(): Process;
  /** The Caddy that it writes to, if it is not a proxy itself. */
  caddy?: CaddyProcess;
  /** After a pause, resolves once it has dealt with what it missed. */
  catchUp?(): Promise<unknown>;
  /** Routes each name to its address, if it does not find the Deployments by itself. */
  fill?(backends: Array<[string, string]>): Promise<unknown>;
  /** Does what comes before the write that makes a Pod routable, and resolves to that write. */
  prepare(name: string, pod: Pod, isNew: boolean): Promise<() => Promise<unknown>>;
}

const ignore: Subscriber = async () => ({ status: 204, headers: {}, text: "" });
const whenReady: Contender["prepare"] = async (_name, pod) => () => pod.setReady(true);

export const us = (sandbox: Sandbox): Contender => ({
  name: "caddy-router",
  url: sandbox.caddy.url,
  subscriber: (request) => sandbox.activator.send(request),
  controller: () => sandbox.activator.process,
  caddy: sandbox.caddy,
  catchUp: () => catchUp(sandbox),
  prepare: whenReady,
});

export async function baseline(sandbox: Sandbox): Promise<Contender> {
  const caddy = await emptyCaddy(sandbox);
  const port = await sandbox.block.freePort();
  const script = join(ROOT, "test/bench/baseline-server.ts");
  const running = sandbox.own(start(process.execPath, ["--import", "tsx", script, caddy.adminUrl, String(port)]));
  const options = { method: "POST", agent: new Agent({ keepAlive: true }) };
  return {
    name: "Baseline",
    url: caddy.url,
    controller: () => running,
    caddy,
    subscriber: (request) => call(`http://127.0.0.1:${port}`, { ...options, ...request }),
    fill: (backends) =>
      until(() => call(`http://127.0.0.1:${port}/fill`, { ...options, body: JSON.stringify(backends) })),
    prepare: whenReady,
  };
}

/**
 * Traefik tries rules by priority, which by default is a rule's length, and 47 for a workspace. This puts every other workspace
 * ahead of the private host, and the rest behind it.
 */
function annotationsFor(name: string, privateName: string) {
  const router = "traefik.ingress.kubernetes.io/router";
  if (name === privateName) return { [`${router}.priority`]: "50", [`${router}.middlewares`]: "login@file" };
  return /^ws-\d*[13579]$/.test(name) ? { [`${router}.priority`]: "55" } : {};
}

/** EndpointSlices refuse loopback addresses, so each backend is an ExternalName Service. */
export async function traefik(sandbox: Sandbox, privateName: string): Promise<Contender> {
  const { kube, plane, block } = sandbox;
  const namespace = "traefik";
  await sandbox.namespace(namespace);
  const address = `127.0.0.1:${await block.freePort()}`;
  const { spec: login } = await kube.get("Service", PLATFORM, LOGIN.service);
  const middlewares = { login: { forwardAuth: { address: `http://${login.clusterIP}:${LOGIN.port}/` } } };
  const file = join(sandbox.folder, "traefik-middlewares.yaml");
  writeFileSync(file, JSON.stringify({ http: { middlewares } }));
  const flags = [
    `--providers.file.filename=${file}`,
    `--entrypoints.web.address=${address}`,
    "--global.checknewversion=false",
    "--global.sendanonymoususage=false",
    `--providers.kubernetesingress.namespaces=${namespace}`,
    "--providers.kubernetesingress.allowexternalnameservices=true",
    "--providers.providersthrottleduration=0",
  ];
  const running = sandbox.own(
    start(program("traefik"), flags, { env: { KUBECONFIG: plane.kubeconfig }, cwd: sandbox.folder }),
  );

  const known = new Set<string>();
  const createService = (name: string, externalName: string) =>
    kube.create({
      kind: "Service",
      metadata: { namespace, name },
      spec: { type: "ExternalName", externalName, ports: [{ port: 8089 }] },
    });
  const createIngress = (name: string) => {
    const paths = [{ path: "/", pathType: "Prefix", backend: { service: { name, port: { number: 8089 } } } }];
    return kube.create({
      kind: "Ingress",
      metadata: { namespace, name, annotations: annotationsFor(name, privateName) },
      spec: { rules: [{ host: `${name}.example.com`, http: { paths } }] },
    });
  };
  return {
    name: "Traefik, no throttle",
    url: `http://${address}`,
    subscriber: ignore,
    controller: () => running,
    async fill(backends) {
      const added = backends.filter(([name]) => !known.has(name) && known.add(name));
      // Paused, or it would rebuild its config for each of thousands of objects.
      running.signal("SIGSTOP");
      await inParallel(added, 16, ([name, ip]) => createService(name, ip).then(() => createIngress(name)));
      running.signal("SIGCONT");
      const [last] = added.at(-1);
      await rightAnswer(`http://${address}`, last, (await sandbox.pod(last)).name);
    },
    async prepare(name, pod, isNew) {
      if (!isNew) return () => kube.patch("Service", namespace, name, { spec: { externalName: pod.address } });
      await createService(name, pod.address);
      return () => createIngress(name);
    },
  };
}
