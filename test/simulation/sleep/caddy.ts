import { setTimeout as sleep } from "node:timers/promises";
import { routeId } from "../../../functions/plan/route.ts";
import { CaddyProcess, objectsIn } from "../caddy-process.ts";
import { OPERATOR_ROUTES } from "../fake-caddy.ts";
import { json } from "../response.ts";

export const HOLD_FOR_MS = 60_000;

export interface Visit {
  host: string;
  /** Above zero for a stream. */
  lastsMs: number;
  /** Whether the host's own Pod listens at this address. */
  listens(address: string): boolean;
  /** Called when the request reaches the Pod, and each second that it stays there. */
  onUse(): void;
}

/** The wake call. It resolves to an upstream, to `again` for a 502, or to nothing for any other refusal. */
export type Wake = (call: { token: string; refusedBy: string; arrivedAt: number }) => Promise<string | undefined>;

const bucket = () => `${Math.floor(Date.now() / 10_000) * 10}_10`;

/** A Caddy with the inline map. It follows the rows that it was given, and models what their handlers do for sleep. */
export class HoldingCaddy {
  readonly #process = new CaddyProcess({ srv0: { routes: OPERATOR_ROUTES } });
  /** The names of its upstreams, each with its requests under way. A restart makes a new map. */
  #upstreams = new Map<string, number>();

  restart() {
    this.#process.restart();
    this.#upstreams = new Map();
  }

  /** Caddy drops the name of an upstream that has not been used for an hour. */
  forgetOlderThan(ms: number) {
    for (const name of this.#upstreams.keys())
      if (Number(/_(\d+)_10/.exec(name)?.[1]) * 1000 < Date.now() - ms) this.#upstreams.delete(name);
  }

  /** The readiness probe, which leaves a record once our route is there. */
  probe() {
    const isReady = this.#process.config.apps.http.servers.srv0.routes !== OPERATOR_ROUTES;
    if (isReady) this.#upstreams.set(`0.0.0.0:alive_${bucket()}`, 0);
    return isReady;
  }

  answer(request) {
    if (request.path !== "/reverse_proxy/upstreams") return this.#process.answer(request);
    const listed = Array.from(this.#upstreams, ([address, num_requests]) => ({ address, num_requests }));
    return json(200, listed);
  }

  /** Resolves, once the request has ended, to whether it reached the Pod. */
  async visit({ host, lastsMs, listens, onUse }: Visit, wake: Wake) {
    const [arrivedAt, upstreams] = [performance.now(), this.#upstreams];
    const isOpen = (until: number) => upstreams === this.#upstreams && performance.now() < until;
    let [upstream, token] = this.#rowOf(host);
    while (!listens(upstream.split(":")[0])) {
      const answer = token && (await wake({ token, refusedBy: upstream, arrivedAt }));
      if (!answer || !isOpen(arrivedAt + HOLD_FOR_MS)) return false;
      if (answer === "again") await sleep(500);
      else upstream = answer;
    }
    const [address, port] = upstream.split(":");
    const listedAs = `[::ffff:${address}%stream_${arrivedAt}]:${port}`;
    if (token) upstreams.set(lastsMs ? `${address}:stream_${bucket()}` : `${upstream}{request_${bucket()}}`, 0);
    if (token && lastsMs) upstreams.set(listedAs, 1);
    onUse();
    for (const endsAt = performance.now() + lastsMs; isOpen(endsAt) && listens(address); await sleep(1_000)) onUse();
    upstreams.delete(listedAs);
    return true;
  }

  #rowOf(host: string): [upstream: string, token: string] {
    for (const [{ mappings }] of objectsIn(this.#process.config)) {
      const outputs = mappings?.find(({ input }) => input === host)?.outputs;
      if (!outputs) continue;
      const [, namespace, name, tokenEnd] = outputs[2]?.split("\t") ?? [];
      return [outputs[0], tokenEnd ? routeId({ namespace, name }) + tokenEnd : ""];
    }
    return ["", ""];
  }
}
