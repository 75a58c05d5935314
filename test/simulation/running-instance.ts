import type { Send } from "../../functions/runtime/http.ts";
import { type ProcessName, processAt } from "./fake-caddy.ts";
import type { Instance, StartInstance } from "./instance.ts";
import type { Network } from "./network.ts";
import type { Referee, Sender } from "./referee.ts";

export interface Surroundings {
  environment: Record<string, string>;
  kubernetes: Send;
  network: Network;
  referee: Referee;
  /** Asked between the two writes of one change. If it says so, the second is never sent. */
  crashesBefore(process: ProcessName): boolean;
}

/** An instance on the simulated network, which can crash. */
export class RunningInstance implements Sender {
  readonly version: Sender["version"];
  retired = false;
  crashed = false;

  readonly #surroundings: Surroundings;
  readonly #instance: Instance;
  /** The ETags of its writes that timed out. */
  readonly #unconfirmed = new Set<string>();
  #landed: { revision: string; process: ProcessName } | undefined;

  constructor(version: Sender["version"], start: StartInstance, surroundings: Surroundings) {
    const { environment, kubernetes } = surroundings;
    const whileAlive =
      (send: Send): Send =>
      (request) =>
        this.crashed ? Promise.reject(new Error("crashed")) : send(request);
    this.version = version;
    this.#surroundings = surroundings;
    this.#instance = start(environment, whileAlive(kubernetes), whileAlive(this.#toCaddy));
  }

  async handle(event) {
    return (await this.#instance.handle(event)) && !this.crashed;
  }

  close() {
    return this.#instance.close();
  }

  readonly #toCaddy: Send = async (request) => {
    const { network, referee, crashesBefore } = this.#surroundings;
    const [process, etag] = [processAt(request.path), request.headers["if-match"]];
    const revision = /"revision":"(.*?)"/.exec(String(request.body))?.[1];
    const isSecondWrite = Boolean(revision) && revision === this.#landed?.revision && process !== this.#landed.process;
    if (isSecondWrite && crashesBefore(process)) {
      this.crashed = true;
      void this.close();
      throw new Error("crashed");
    }
    const call = { request, sender: this, isSecondWrite, fences: this.#unconfirmed.has(etag) };
    try {
      const answer = await network.toCaddy(() => referee.answer(call))(request);
      if (revision && answer.statusCode === 200) this.#landed = { revision, process };
      return answer;
    } catch (error) {
      if (etag) this.#unconfirmed.add(etag);
      throw error;
    }
  };
}
