import { randomBytes, randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { join } from "node:path";
import { skipCrdDelay } from "./api-server.ts";
import { CaddyProcess } from "./caddy.ts";
import { type ControlPlane, startControlPlane } from "./control-plane.ts";
import type { Options } from "./http.ts";
import type { Kube } from "./kube.ts";
import { type Block, reserveBlock } from "./network.ts";
import { type DeploymentOptions, locate, prefixed, split, workload } from "./objects.ts";
import { mustRun, run, temporaryFolder } from "./processes.ts";
import { program, ROOT } from "./programs.ts";
import { ActivatorStandIn } from "./stand-ins/activator.ts";
import { startKubeProxy } from "./stand-ins/kube-proxy.ts";
import { KubeletStandIn } from "./stand-ins/kubelet.ts";
import { RelayStandIn } from "./stand-ins/relay.ts";
import { markFunctionReady } from "./stand-ins/serving.ts";
import { mountVolumes, type Volumes } from "./stand-ins/volumes.ts";
import { inParallel, until } from "./waiting.ts";

export const HOME = "caddy-system";
/** With `HOST_TABLE=false`, the same tests run on the inline map. */
export const INLINE = process.env.HOST_TABLE === "false";
export const CLI = join(ROOT, "dist/main.js");
/** The relay pings only when it is told to, so the schedule calls for no ping for the next eleven hours. */
export const DISTANT_PING = `0 ${(new Date().getUTCHours() + 12) % 24} * * *`;

/** A real control plane and real Caddy, with stand-ins for the kubelet and Knative, running what we ship. */
export class Sandbox {
  readonly folder = temporaryFolder();
  readonly token = randomBytes(16).toString("hex");
  block: Block;
  plane: ControlPlane;
  kube: Kube;
  kubelet: KubeletStandIn;
  relay: RelayStandIn;
  activator: ActivatorStandIn;
  /** Where the first activator listens, in place of the function's name in the cluster. */
  functionUrl: string;
  /** The Caddy that `request` goes to, when it is not the first of the stock ones. */
  front: CaddyProcess | undefined;

  readonly #stopped = new AbortController();
  readonly #extras: Array<{ stop(): unknown }> = [];
  volumes: Volumes;

  /** A cluster that has Knative's API, and nothing of ours. */
  async boot({ controllerQps = 1_000 } = {}) {
    const { signal } = this.#stopped;
    setMaxListeners(0, signal);
    this.block = await reserveBlock();
    this.plane = await startControlPlane(this.folder, controllerQps);
    this.kube = this.plane.kube;
    this.volumes = await mountVolumes(this.kube, this.folder, signal);
    this.functionUrl = `http://127.0.0.1:${await this.block.freePort()}`;
    this.kubelet = new KubeletStandIn(this.kube, this.block, this.volumes, this.functionUrl);
    await this.kubelet.start(signal);
    await startKubeProxy(this.kube, this.kubelet, signal);
    this.relay = new RelayStandIn(this.kube, (request) => this.activator?.send(request) ?? Promise.reject(), signal);
    await until(() => this.relay.start());
    await until(() => this.kube.get("ServiceAccount", "default", "default"));
    return this;
  }

  /** Boots if need be, and installs with these flags of `caddy-router manifests`. `others` are unlisted namespaces. */
  async install({ namespaces = ["default"], flags = [] as string[], others = [] as string[] } = {}) {
    if (!this.kube) await this.boot();
    const names = [HOME, ...namespaces, ...others].filter((name) => name !== "*");
    await inParallel(names, 16, (name) => this.namespace(name));
    await this.kube.create({
      kind: "Secret",
      metadata: { namespace: HOME, name: "caddy-router" },
      stringData: { CADDY_ADMIN_TOKEN: this.token },
    });
    await this.apply(["--namespaces", namespaces.join(), ...flags]);
    await this.deployFunction();
    if (flags.includes("--no-stock-caddy")) return this;
    await until(() => this.kubelet.probeUnreadyCaddies(), { everyMs: 100 });
    await this.caddiesReady();
    return this;
  }

  #installFlags() {
    return [
      ...["--base-domain", "example.com", "--allow-loopback-upstreams"],
      ...["--ping-schedule", DISTANT_PING, "--function-url", this.functionUrl],
      ...(INLINE ? ["--no-host-table"] : []),
    ];
  }

  render(flags: string[]) {
    return mustRun(process.execPath, [CLI, "manifests", ...this.#installFlags(), ...flags]);
  }

  async apply(flags: string[]) {
    await this.kubectl(["apply", "--server-side", "--force-conflicts", "-f", "-"], await this.render(flags));
    await Promise.all([this.eventingReady(), skipCrdDelay(this.kube)]);
  }

  /** `caddy-router prune`, after an `apply` with these flags. */
  prune(flags: string[]) {
    const env = { KUBECONFIG: this.plane.kubeconfig };
    return mustRun(process.execPath, [CLI, "prune", ...this.#installFlags(), ...flags], { env });
  }

  eventingReady() {
    return until(async () => {
      const objects = [...(await this.kube.list("ApiServerSource")), ...(await this.kube.list("Trigger"))];
      return objects.every(({ metadata, status }) => status?.observedGeneration === metadata.generation);
    });
  }

  /** Stands in for `func deploy`, after which Knative starts one instance. Calling it again adds an instance. */
  async deployFunction(command?: ActivatorStandIn["command"]) {
    const url = this.activator ? undefined : this.functionUrl;
    const activator = this.own(await new ActivatorStandIn().deploy(this.plane, this.block, this.volumes, HOME, url));
    if (command) activator.command = command;
    this.activator ??= activator;
    await Promise.all([activator.wake(), markFunctionReady(this.kube, HOME)]);
    return activator;
  }

  caddiesReady() {
    return until(async () => {
      const { spec, status } = await this.kube.get("Deployment", HOME, "caddy-router-proxy");
      return status.readyReplicas === spec.replicas && this.kubelet.caddies.length === spec.replicas;
    });
  }

  /** An operator's own Caddy, outside the cluster. `sites` gets the port to serve on. */
  async ownCaddy(sites: (port: number) => string, adminOptions = "", env = {}) {
    const [admin, port] = [await this.block.freePort(), await this.block.freePort()];
    const options = `{\nadmin 127.0.0.1:${admin} ${adminOptions}\npersist_config off\nauto_https off\ndefault_bind 127.0.0.1\n}\n`;
    return this.own(
      new CaddyProcess(options + sites(port), `http://127.0.0.1:${admin}`, `http://127.0.0.1:${port}`, env),
    ).start();
  }

  /** Has it stop with the sandbox. */
  own<T extends { stop(): unknown }>(extra: T) {
    this.#extras.push(extra);
    return extra;
  }

  async stop() {
    this.#stopped.abort();
    await Promise.all([...this.#extras.map((extra) => extra.stop()), this.kubelet?.stop()]);
    await this.plane?.stop();
    this.block?.release();
  }

  get caddy() {
    return this.front ?? this.kubelet.caddies[0];
  }

  request(host: string, options?: Options) {
    return this.caddy.request(host, options);
  }

  kubectl(args: string[], input?: string) {
    return mustRun(
      program("kubectl"),
      ["--kubeconfig", this.plane.kubeconfig, "--cache-dir", join(this.folder, "cache"), ...args],
      { input },
    );
  }

  /** The CLI as on a laptop that has only a kubeconfig. */
  cli(...args: string[]) {
    return run(process.execPath, [CLI, ...args], { env: { KUBECONFIG: this.plane.kubeconfig } });
  }

  async namespace(name: string) {
    await this.kube.create({ kind: "Namespace", metadata: { name } }).catch((error) => {
      if (error.status !== 409) throw error;
    });
    await until(() => this.kube.get("ServiceAccount", name, "default"));
  }

  deploy(key: string, options: DeploymentOptions = {}) {
    return this.kube.create(workload(key, options));
  }

  remove(key: string) {
    return this.kube.delete(...locate(key));
  }

  scale(key: string, replicas: number) {
    return this.kube.patch(...locate(key), { spec: { replicas } });
  }

  annotate(key: string, annotations: Record<string, string | null>) {
    return this.kube.patch(...locate(key), { metadata: { annotations: prefixed(annotations) } });
  }

  rollOut(key: string, annotations = {}) {
    return this.kube.patch(...locate(key), {
      spec: { template: { metadata: { annotations: { rollout: randomUUID(), ...annotations } } } },
    });
  }

  /** The Deployment's newest Pod, once it runs. */
  pod(key: string, unlike?: { name: string }) {
    return until(async () => {
      const running = this.kubelet.podsOf(split(key).join("/")).at(-1);
      await running.started;
      const { namespace, name } = running.pod.metadata;
      return (
        name !== unlike?.name && {
          name,
          address: running.address,
          setReady: (ready: boolean) => this.kubelet.setReady(running, ready),
          delete: () => this.kube.delete("Pod", namespace, name),
        }
      );
    });
  }

  /** Waits until no event has been under way for a moment. */
  async quiet() {
    let last = Date.now();
    const stir = () => {
      last = Date.now();
    };
    this.relay.on("event", stir).on("delivered", stir);
    await until(() => this.relay.pending === 0 && Date.now() - last > 300, { timeoutMs: 600_000 });
    this.relay.off("event", stir).off("delivered", stir);
  }
}
