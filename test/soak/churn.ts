import { setTimeout as sleep } from "node:timers/promises";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Random } from "../simulation/random.ts";
import { deployOwned } from "./probes.ts";

/** Changes Deployments at random. Most changes free an address, which the next Pod takes. */
export class Churn {
  made = 0;
  readonly #sandbox: Sandbox;
  readonly #random: Random;
  readonly #keys: string[];
  readonly #deleted = new Set<string>();
  readonly #stopped = new Set<string>();

  constructor(sandbox: Sandbox, random: Random, keys: string[]) {
    this.#sandbox = sandbox;
    this.#random = random;
    this.#keys = keys;
  }

  /** A change that fails, as during the API server's restart, does not count. */
  async change() {
    const outcome = await this.#attempt(this.#random.pick(this.#keys)).then(
      () => true,
      () => false,
    );
    if (outcome) this.made++;
    else await sleep(50);
  }

  async #attempt(key: string) {
    const sandbox = this.#sandbox;
    if (this.#deleted.has(key)) return deployOwned(sandbox, key).then(() => this.#deleted.delete(key));
    if (this.#stopped.has(key)) return sandbox.scale(key, 1).then(() => this.#stopped.delete(key));
    const running = sandbox.kubelet.podsOf(key).at(-1);
    const replacePod = () => sandbox.kube.delete("Pod", running.pod.metadata.namespace, running.pod.metadata.name);
    return this.#random.pick([
      replacePod,
      replacePod,
      replacePod,
      () => sandbox.kubelet.setReady(running, !running.ready),
      () => sandbox.rollOut(key),
      () => sandbox.scale(key, 0).then(() => this.#stopped.add(key)),
      () => sandbox.remove(key).then(() => this.#deleted.add(key)),
    ])();
  }
}
