import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { CaddyProcess } from "../caddy.ts";
import type { Kube } from "../kube.ts";
import type { Block } from "../network.ts";
import { serveApp } from "./app.ts";
import { caddyFor, isCaddy, passes, probeReadiness, startCaddy, terminate } from "./caddy-container.ts";
import { hasProgram, ProgramContainer } from "./program-container.ts";
import type { Volumes } from "./volumes.ts";

interface Running {
  // biome-ignore lint/suspicious/noExplicitAny: a Pod as the API server sent it
  pod: any;
  address: string;
  ready?: boolean;
  container?: { stop(): unknown };
  caddy?: CaddyProcess;
  started: Promise<void>;
  gone: AbortController;
}

/**
 * Stands in for the kubelet: gives each Pod a 127.x address, serves on it, and reports it Running and Ready.
 * A Pod annotated `sandbox/ready: "false"` stays unready until `setReady`. Caddy, oauth2-proxy, Valkey and code-server are real.
 * A Pod whose image has the tag `broken` never turns Ready.
 * A Pod annotated `sandbox/status` never runs, and has that JSON for its status.
 * Emits `request` for each request to a Pod, `ready` when it reports one Ready, and `stopped` when one ends.
 */
export class KubeletStandIn extends EventEmitter {
  /** How long a deleted Pod still serves, as during its grace period. */
  drainMs = 1_000;
  /** Stops a deleted Caddy as a kubelet would, which takes seconds, instead of killing it after `drainMs`. */
  stopsCaddyGently = false;
  /** Without it, a host table that is dead or hung stays so. */
  restartsSidecars = true;
  /** With it, the host table of a new Pod is slow, and listens only once this has resolved. */
  sidecarsListenAfter: Promise<unknown> | undefined;
  /** Gives the last freed address to the next Pod. */
  reuseAddresses = false;
  readonly running = new Map<string, Running>();

  readonly #kube: Kube;
  readonly #block: Block;
  readonly #volumes: Volumes;
  readonly #functionUrl: string;
  readonly #freed: string[] = [];
  readonly #draining = new Set<Running>();
  #issued = 0;

  constructor(kube: Kube, block: Block, volumes: Volumes, functionUrl: string) {
    super();
    this.#functionUrl = functionUrl;
    this.#kube = kube;
    this.#block = block;
    this.#volumes = volumes;
  }

  async start(signal: AbortSignal) {
    await this.#kube.mirror("Pod", signal, (pod, gone) => void (gone ? this.#remove(pod) : this.#admit(pod)));
  }

  get caddies() {
    return [...this.running.values()].flatMap(({ caddy }) => caddy ?? []);
  }

  /** The running Pods of a Deployment, oldest first. */
  podsOf(key: string) {
    return [...this.running.values()].filter(
      ({ pod: { metadata } }) => `${metadata.namespace}/${metadata.labels?.app}` === key,
    );
  }

  async setReady(running: Running, ready: boolean) {
    await running.started;
    if (running.ready !== ready) await this.#report(running, ready);
  }

  /** Runs the readiness probes now, which saves a wait for their next period. Resolves to whether all have passed. */
  async probeUnreadyCaddies() {
    const proxies = [...this.running.values()].filter(({ pod }) => isCaddy(pod));
    for (const running of proxies.filter(({ caddy, ready }) => caddy && !ready)) {
      const { readinessProbe } = running.pod.spec.containers[0];
      if (readinessProbe && (await passes(readinessProbe, running.address))) await this.setReady(running, true);
    }
    return proxies.length > 0 && proxies.every(({ ready }) => ready);
  }

  async stop() {
    const all = [...this.running.values(), ...this.#draining];
    for (const { gone } of all) gone.abort();
    await Promise.all(all.map((running) => running.started.then(() => running.container?.stop())));
  }

  #admit(pod) {
    const known = this.running.get(pod.metadata.uid);
    if (known) {
      known.pod = pod;
      return;
    }
    const running = { pod, address: this.#addressFor(pod), gone: new AbortController() } as Running;
    this.running.set(pod.metadata.uid, running);
    running.started = this.#run(running).catch((error) => {
      if (!running.gone.signal.aborted) console.error(`kubelet stand-in: ${pod.metadata.name}: ${error.message}`);
    });
  }

  #addressFor(pod) {
    const { prefix } = this.#block;
    if (pod.spec.hostNetwork) return `${prefix}.0.2`;
    if (this.reuseAddresses && !isCaddy(pod) && this.#freed.length > 0) return this.#freed.pop();
    const index = this.#issued++;
    return `${prefix}.${1 + Math.floor(index / 254)}.${1 + (index % 254)}`;
  }

  async #run(running: Running) {
    const { pod, address, gone } = running;
    const stuck = pod.metadata.annotations?.["sandbox/status"];
    if (stuck)
      return void (await this.#kube.patch("Pod", pod.metadata.namespace, `${pod.metadata.name}/status`, {
        status: JSON.parse(stuck),
      }));
    if (hasProgram(pod)) {
      running.container = new ProgramContainer(pod, address, this.#volumes, this.#kube, (ready) =>
        this.setReady(running, ready),
      );
      return this.#report(running, false);
    }
    if (!isCaddy(pod)) {
      if (pod.spec.containers[0].image.endsWith(":broken")) return this.#report(running, false);
      if (!pod.spec.hostNetwork) running.container = await serveApp(pod, address, (seen) => this.emit("request", seen));
      return this.#report(running, pod.metadata.annotations?.["sandbox/ready"] !== "false");
    }
    const caddy = await caddyFor(pod, address, await this.#block.freePort(), this.#volumes, this.#functionUrl);
    running.container = { stop: () => Promise.all([caddy.stop(), caddy.table?.stop()]) };
    // A Pod has its address before its program listens.
    await this.#report(running, false);
    running.caddy = await startCaddy(pod, caddy, address, gone.signal, this);
    void probeReadiness(pod, address, gone.signal, (ready) => this.setReady(running, ready));
  }

  async #report(running: Running, ready: boolean) {
    const { pod, address, gone } = running;
    const conditions = [
      { type: "Ready", status: ready ? "True" : "False", lastTransitionTime: new Date().toISOString() },
    ];
    const status = { phase: "Running", podIP: address, podIPs: [{ ip: address }], conditions };
    running.ready = ready;
    while (!gone.signal.aborted) {
      const patched = this.#kube.patch("Pod", pod.metadata.namespace, `${pod.metadata.name}/status`, { status });
      if (
        await patched.then(
          () => true,
          (error) => error.status === 404,
        )
      )
        break;
      await sleep(200);
    }
    if (ready) this.emit("ready", running);
  }

  async #remove(pod) {
    const running = this.running.get(pod.metadata.uid);
    if (!running) return;
    this.running.delete(pod.metadata.uid);
    this.#draining.add(running);
    running.gone.abort();
    await running.started;
    if (running.caddy && this.stopsCaddyGently) await terminate(pod, running.caddy);
    else await sleep(this.drainMs, undefined, { ref: false });
    await running.container?.stop();
    this.#draining.delete(running);
    this.emit("stopped", running);
    if (!pod.spec.hostNetwork) this.#freed.push(running.address);
  }
}
