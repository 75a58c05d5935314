import { setTimeout as sleep } from "node:timers/promises";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Random } from "../simulation/random.ts";
import { as } from "../support/login.ts";
import { hostOf, ownerOf } from "./probes.ts";

export interface Unserved {
  key: string;
  caddy: CaddyProcess;
  from: number;
  to: number;
  outcome: string;
}

/** Visits workspaces that sleep, at intervals in which they may or may not have done so. */
export class SleeperProbe {
  sent = 0;
  served = 0;
  /** Answers that came from a new Pod. */
  woken = 0;
  wrong = 0;
  readonly unserved: Unserved[] = [];
  readonly #runs = new Map<string, number>();
  readonly #pods = new Map<string, string>();

  constructor(sandbox: Sandbox) {
    sandbox.kubelet.on("request", ({ url }) => {
      if (url.startsWith("/sleeper/")) this.#runs.set(url, (this.#runs.get(url) ?? 0) + 1);
    });
  }

  get repeated() {
    return [...this.#runs.values()].filter((count) => count > 1).length;
  }

  async run(signal: AbortSignal, key: string, caddies: CaddyProcess[], random: Random) {
    while (!signal.aborted) {
      await this.visit(key, random.pick(caddies));
      await sleep(5_000 + random.below(30_000), undefined, { signal }).catch(() => {});
    }
  }

  /** Resolves to whether its own Pod answered. */
  async visit(key: string, caddy: CaddyProcess) {
    const options = { method: "POST", path: `/sleeper/${this.sent++}`, ...as(ownerOf(key)) };
    const from = Date.now();
    const { status, text, code, headers = {} } = await caddy.request(hostOf(key), options).catch((error) => error);
    if (status !== 200) {
      this.unserved.push({ key, caddy, from, to: Date.now(), outcome: code ?? `${status} ${text.trim()}` });
      return false;
    }
    const isOwn = headers["x-deployment"] === key;
    if (!isOwn) console.log(`${key} was answered by ${headers["x-pod"]}, after ${Date.now() - from} ms`);
    this[isOwn ? "served" : "wrong"]++;
    if (headers["x-pod"] !== (this.#pods.get(key) ?? headers["x-pod"])) this.woken++;
    this.#pods.set(key, headers["x-pod"]);
    return isOwn;
  }
}
