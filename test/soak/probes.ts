import { once } from "node:events";
import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocket } from "ws";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { as } from "../support/login.ts";

export const hostOf = (key: string) => `${key.split("/")[1]}.example.com`;
export const ownerOf = (key: string) => `${key.split("/")[1]}@example.com`;
export const deployOwned = (sandbox: Sandbox, key: string) =>
  sandbox.deploy(key, { annotations: { owner: ownerOf(key) } });

/** Sends visitors who own another workspace, or are not signed in. No Pod may ever see one, whatever the answer. */
export class StrangerProbe {
  sent = 0;
  refused = 0;
  admitted = 0;

  constructor(sandbox: Sandbox) {
    sandbox.kubelet.on("request", ({ url }) => {
      if (url === "/stranger") this.admitted++;
    });
  }

  async run(signal: AbortSignal, sample: () => [string, CaddyProcess]) {
    while (!signal.aborted) {
      const [[key, caddy], [other]] = [sample(), sample()];
      const visitor = other === key || this.sent++ % 4 === 0 ? {} : as(ownerOf(other));
      const answer = await caddy.request(hostOf(key), { path: "/stranger", ...visitor }).catch(() => undefined);
      if ([401, 403].includes(answer?.status)) this.refused++;
      await sleep(25);
    }
  }
}

/**
 * Whenever a Pod stops, follows its host on every Caddy until the route has left the Pod's address, and keeps the
 * longest that this took. A wrong-pod answer is one from another Deployment's Pod.
 */
export class StaleProbe {
  requests = 0;
  wrongAnswers = 0;
  longestStaleMs = 0;
  longestWrongMs = 0;
  readonly #watched = new Map<string, { key: string; caddy: CaddyProcess; since: number }>();
  readonly #agent = new Agent({ keepAlive: true });

  constructor(sandbox: Sandbox, caddies: CaddyProcess[]) {
    sandbox.kubelet.on("stopped", ({ pod: { metadata } }) => {
      const key = `${metadata.namespace}/${metadata.labels.app}`;
      for (const caddy of caddies) this.#follow(key, caddy);
    });
  }

  get following() {
    return this.#watched.size;
  }

  /** Also looks at `sample()`, any host at all, so that no wrong answer depends on our expecting it. */
  async run(signal: AbortSignal, sample: () => [string, CaddyProcess]) {
    while (!signal.aborted) {
      this.#follow(...sample());
      for (const [id, entry] of [...this.#watched]) if (await this.#isRight(entry)) this.#watched.delete(id);
      await sleep(250);
    }
    this.#agent.destroy();
  }

  #follow(key: string, caddy: CaddyProcess) {
    const id = `${key} ${caddy.url}`;
    if (!this.#watched.has(id)) this.#watched.set(id, { key, caddy, since: Date.now() });
  }

  async #isRight({ key, caddy, since }) {
    const answer = await caddy.request(hostOf(key), { agent: this.#agent, ...as(ownerOf(key)) }).catch(() => undefined);
    this.requests++;
    if (!answer) return false;
    const wrong = answer.status === 200 && answer.headers["x-deployment"] !== key;
    if (!wrong && answer.status !== 502) return true;
    this.longestStaleMs = Math.max(this.longestStaleMs, Date.now() - since);
    if (wrong) {
      this.wrongAnswers++;
      this.longestWrongMs = Math.max(this.longestWrongMs, Date.now() - since);
    }
    return false;
  }
}

/** Opens a terminal, and resolves to a check that it still echoes. */
export async function openTerminal(caddy: CaddyProcess, key: string) {
  const socket = new WebSocket(caddy.url.replace("http", "ws"), as(ownerOf(key), undefined, { host: hostOf(key) })).on(
    "error",
    () => {},
  );
  await once(socket, "open");
  return async () => {
    if (socket.readyState !== WebSocket.OPEN) return false;
    socket.send("still there?");
    return once(socket, "message", { signal: AbortSignal.timeout(10_000) }).then(
      () => true,
      () => false,
    );
  };
}
